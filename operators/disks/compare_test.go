package disks

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func groups(text string) []byte { return []byte("instance_groups: [" + text + "]") }

func kinds(lost Losses) (all []Kind) {
	for _, l := range lost {
		all = append(all, l.Kind)
	}
	return all
}

func expect(t *testing.T, name string, lost Losses, want ...Kind) {
	t.Helper()
	if !slices.Equal(kinds(lost), want) {
		t.Errorf("%s: got %q (%s), want %q", name, kinds(lost), lost, want)
	}
}

func TestCompare(t *testing.T) {
	const db = "{name: db, instances: 3, azs: [z1, z2], persistent_disk: 100}"
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(db) }
	const named, zoneless = "{name: db, persistent_disks: [{name: data, type: 5GB}]}", "{name: db, persistent_disk: 100}"
	withIPs := func(ips string) string { return edit("100", "100, networks: [{name: a, static_ips: ["+ips+"]}]") }
	for _, c := range []struct {
		name, before, after string
		want                []Kind
	}{
		{"nothing changes", db, db, nil},
		{"all grows", db, "{name: db, instances: 5, azs: [z2, z1, z3], persistent_disk: 200}", nil},
		{"a group with no disk", "{name: proxy, instances: 2, azs: ((/zones))}", "", nil},
		{"a group with no instances", edit("3", "0"), "", nil},
		{"a first disk", "{name: db}", zoneless, nil},

		{"a smaller disk", db, edit("100", "10"), []Kind{Smaller}},
		{"no disk", db, edit("100", "0"), []Kind{Emptied}},
		{"a null disk", db, edit("100", "null"), []Kind{Emptied}},
		{"a negative disk", db, edit("100", "-5"), []Kind{Emptied}},
		{"a larger type", "{name: db, persistent_disk_type: 500GB}", "{name: db, persistent_disk_type: 1TB}", nil},
		{"a smaller type", "{name: db, persistent_disk: 10240}", "{name: db, persistent_disk_type: 5GB}", []Kind{Smaller}},
		{"types of unknown size", "{name: db, persistent_disk_type: fast}", "{name: db, persistent_disk_type: cheap}", []Kind{UnknownSize}},
		{"a larger type, by the cloud config", "{name: db, persistent_disk_type: small}", "{name: db, persistent_disk_type: large}", nil},
		{"a type that belies its name", "{name: db, persistent_disk_type: large}", "{name: db, persistent_disk_type: 9TB}", []Kind{Smaller}},

		{"a named disk grows", named, strings.Replace(named, "5GB", "50GB", 1), []Kind{Emptied}},
		{"a named disk is renamed", named, strings.Replace(named, "data", "store", 1), []Kind{Emptied}},
		{"a named disk is added", named, strings.Replace(named, "}]", "}, {name: wal, type: a}]", 1), nil},
		{"the usual disk becomes a named one", zoneless, named, []Kind{Emptied}},
		{"a named disk becomes the usual one", named, "{name: db, persistent_disk_type: 5GB}", []Kind{Emptied}},

		{"fewer instances", db, edit("3", "1"), []Kind{FewerNodes}},
		{"no instances", db, edit("3", "0"), []Kind{Emptied}},
		{"renamed", db, edit("db", "pg"), []Kind{Emptied}},
		{"migrated", db, edit("db", "pg, migrated_from: [{name: db}]"), nil},
		{
			"merged into too few", "{name: a, instances: 1, persistent_disk: 1}, {name: b, instances: 1}",
			"{name: c, migrated_from: [{name: a}, {name: b}], instances: 1, persistent_disk: 1}", []Kind{Emptied},
		},

		{"a zone less", db, edit(", z2", ""), []Kind{Emptied}},
		{"another zone", db, edit("z2", "z3"), []Kind{Emptied}},
		{"no zones", db, edit("azs: [z1, z2], ", ""), []Kind{Emptied}},
		{"a zone goes, perhaps with all instances", db, edit(", z2", "", "3", "1"), []Kind{FewerNodes, UnknownZones}},
		{"the zone that goes has no instance", edit("db", "skewed"), edit("db", "skewed", "z1, ", "", "3", "1"), []Kind{FewerNodes, FewerNodes}},
		{"the zone that goes may have two of three", db, edit(", z2", "", "3", "2"), []Kind{FewerNodes, Emptied}},
		{"fewer instances in a new zone", db, edit("z1, z2", "z9", "3", "1"), []Kind{FewerNodes, Emptied}},
		{"all instances are in the zone that goes", edit("db", "skewed"), edit("db", "skewed", ", z2", "", "3", "1"), []Kind{FewerNodes, Emptied}},
		{"a dry run has given it a zone", "{name: skewed, persistent_disk: 1}", "{name: skewed, persistent_disk: 1}", []Kind{Emptied}},
		{"the first zones", zoneless, "{name: db, azs: [z1], persistent_disk: 100}", []Kind{Emptied}},
		{"the first zones, migrated", zoneless, "{name: db, azs: [z1], migrated_from: [{name: db, az: z1}], persistent_disk: 100}", nil},
		{"the first zones, migrated elsewhere", zoneless, "{name: db, azs: [z1], migrated_from: [{name: db, az: z2}], persistent_disk: 100}", []Kind{Emptied}},

		{"one more static IP", withIPs("a, b"), withIPs("a, b, c"), nil},
		{"another static IP", withIPs("a, b"), withIPs("a, c"), []Kind{Unknown}},
		{"the first static IPs", db, withIPs("a, b"), []Kind{Unknown}},

		{"zones that are a variable hide nothing else", edit("[z1, z2]", "((/zones))"), edit("[z1, z2]", "((/zones))", "100", "10"), []Kind{Smaller, Unresolved}},
		{"a zone that is a variable", edit("z2", "((/zone))"), edit("z2", "((/zone))"), []Kind{Unresolved}},
		{"a count that is a variable", db, edit("3", "((n))"), []Kind{Unresolved}},
		{"a name that is a variable", db, edit("db", "((name))"), []Kind{Unresolved}},
		{"a group that is a variable", "((group))", db, []Kind{Unresolved}},
		{"zones of the wrong shape", db, edit("[z1, z2]", "z1"), []Kind{Unknown}},
		{"a size of the wrong shape", db, edit("100", "[100]"), []Kind{Unknown}},
		{"a group of the wrong shape", db, "7", []Kind{Unknown}},
		{"a group that is null", db, "null, " + db, []Kind{Unknown}},
		{"not YAML", db, "{", []Kind{Unknown}},
	} {
		facts := Facts{Sizes: map[string]int64{"small": 10, "large": 100, "9TB": 50}, Zones: map[string][]string{"skewed": {"z2", "z2", "z2"}}}
		expect(t, c.name, Compare(groups(c.before), groups(c.after), facts), c.want...)
	}
	expect(t, "no manifest to compare with", Compare(nil, groups(db), Facts{}), Unknown)
}

func TestOnlyAReleaseUnderADiskMustNotGoDown(t *testing.T) {
	manifest := func(db, proxy string) []byte {
		return fmt.Appendf(nil, `releases: [{name: db, version: %s}, {name: proxy, version: %s}]
instance_groups: [{name: db, persistent_disk: 1, jobs: [{release: db}]}, {name: proxy, jobs: [{release: proxy}]}]`, db, proxy)
	}
	expect(t, "beside the disk", Compare(manifest("1", "3"), manifest("1", "2"), Facts{}))
	for change, older := range map[[2]string]bool{
		{"'3.0'", "'2.0'"}: true, {"'9.6'", "'10'"}: false, {"1.2.10", "1.2.9"}: true, {"3", "3+dev.1"}: false, {"3", "3-rc.1"}: true,
		{"3", "latest"}: false, {"latest", "3"}: true, {"latest", "3.latest"}: true, {"'3.2'", "3.latest"}: false, {"'4.0'", "3.latest"}: true,
		{"3.latest", "'3.5'"}: true, {"3.latest", "'4.0'"}: false, {"3.1.latest", "3.latest"}: false, {"3", "'!'"}: true,
	} {
		if lost := Compare(manifest(change[0], "1"), manifest(change[1], "1"), Facts{}); lost.Has(OlderRelease) != older {
			t.Errorf("from %s to %s: got %q", change[0], change[1], lost)
		}
	}
}

func TestCompareResolved(t *testing.T) {
	known := map[string][]string{ // those in use, and then the next
		"/zones": {`["z1"]`, `["z1","z2"]`}, "/zone": {`"secret-a"`, `"secret-b"`}, "disk": {`{"mb":10}`, `{"mb":30}`, `{"mb":20}`}, "new": {`50`},
		"group": {`{"name":"db","persistent_disk":5}`, `{"name":"db"}`},
	}
	lookup := func(name string) (v Values, _ error) {
		for _, text := range known[name] {
			if v.Next != nil {
				v.InUse = append(v.InUse, v.Next)
			}
			v.Next = json.RawMessage(text)
		}
		if v.Next == nil {
			return v, errors.New("CredHub is down")
		}
		return v, nil
	}
	for _, c := range []struct {
		name, before, after string
		want                []Kind
	}{
		{"a zone is added", "{name: db, azs: ((/zones)), persistent_disk: 1}", "", nil},
		{"a zone changes", "{name: db, azs: [((/zone))], persistent_disk: 1}", "", []Kind{Emptied}},
		{"one of the sizes in use is larger", "{name: db, persistent_disk: ((disk.mb))}", "", []Kind{Smaller}},
		{"a variable that is new", "{name: db, persistent_disk: 10}", "{name: db, persistent_disk: ((new))}", nil},
		{"no value is known to be in use", "{name: db, persistent_disk: ((new))}", "", []Kind{Unknown}},
		{"a key that the value lacks", "{name: db, persistent_disk: ((disk.gb))}", "", []Kind{Unknown}},
		{"no answer", "{name: db, instances: ((n)), persistent_disk: 1}", "", []Kind{Unknown}},
		{"a whole group", "((group))", "", []Kind{Emptied}},
		{"a password is never asked for", "{name: db, persistent_disk: 1, jobs: [{properties: {a: ((password))}}]}", "", nil},
	} {
		if c.after == "" {
			c.after = c.before
		}
		lost := CompareResolved(groups(c.before), groups(c.after), Facts{}, lookup)
		expect(t, c.name, lost, c.want...)
		if strings.Contains(lost.String(), "secret") {
			t.Errorf("%s: %q quotes a value", c.name, lost)
		}
	}
}

func TestEditsOfTheCloudConfig(t *testing.T) {
	const usual, named = "{name: db, persistent_disk_type: a}", "{name: db, persistent_disks: [{name: data, type: a}]}"
	expect(t, "the usual disk grows", OfEdits(groups(usual), []TypeEdit{{"a", 1, 2}}))
	expect(t, "the usual disk shrinks", OfEdits(groups(usual), []TypeEdit{{"a", 2, 1}}), Smaller)
	expect(t, "a named disk grows", OfEdits(groups(named), []TypeEdit{{"a", 1, 2}}), Emptied)
	expect(t, "a named disk's properties", OfEdits(groups(named), []TypeEdit{{Name: "a"}}), Emptied)
	expect(t, "another type", OfEdits(groups(named), []TypeEdit{{"b", 2, 1}}))
	expect(t, "a type that is a variable", OfEdits(groups("{name: db, persistent_disks: [{name: data, type: ((t))}]}"), []TypeEdit{{Name: "b"}}), Emptied)
}

func TestVariablesInDiskTypes(t *testing.T) {
	lookup := func(name string) (Values, error) {
		if name == "/lost" {
			return Values{}, errors.New("CredHub is down")
		}
		return Values{InUse: []json.RawMessage{[]byte(`"/same"`)}, Next: fmt.Appendf(nil, "%q", name)}, nil
	}
	const usual, named = "{name: db, persistent_disk_type: a}", "{name: db, persistent_disks: [{name: data, type: a}]}"
	of := func(group, definition string) Losses {
		return OfTypeVariables(groups(group), map[string][]byte{"a": []byte(definition), "unused": []byte("disk_size: ((/lost))")}, lookup)
	}
	expect(t, "the same value", of(named, "cloud_properties: {key: ((/same))}"))
	expect(t, "a new value under a named disk", of(named, "cloud_properties: {key: ((/new))}"), Emptied)
	expect(t, "a new value under the usual disk", of(usual, "cloud_properties: {key: ((/new))}"))
	expect(t, "a new size", of(usual, "disk_size: ((/new))"), Smaller)
	expect(t, "no answer", of(named, "disk_size: ((/lost))"), Unknown)
}

func TestWording(t *testing.T) {
	lost := Compare(groups("{name: db, azs: ((/zones)), persistent_disk: 100}"), groups("{name: db, azs: ((/zones)), persistent_disk: 10}"), Facts{})
	const want = "the instance group db shrinks its persistent disk (from 100 to 10); the instance group db has zones that depend on ((/zones))"
	if lost.String() != want {
		t.Errorf("got %q", lost)
	}
}
