package templates

import (
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/epoq-broker/epoq/completion"
)

func stored(t testing.TB, records ...*Record) tree {
	t.Helper()
	files, edits := tree{}, Edits{}
	for _, record := range records {
		ok(t, edits.PutRecord(record))
	}
	files.apply(t, edits)
	return files
}

func TestRecordFormat(t *testing.T) {
	want := updated(t)
	want.Context = object(t, `{"big":18446744073709551615,"text":"<&>"}`)
	want.Desired.Frozen, want.Desired.Given = "redis/1.1.0", map[string]any{}
	want.Terms = Terms{Timeout: Duration(30 * time.Minute), NestedBroker: NestedBroker{URL: "https://((deployment_name))"}}
	text := stored(t, want)[recordPath(want.InstanceID)]
	equal(t, golden(t, "record.json"), text)
	for _, text := range []string{text, "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n")} {
		got, err := parseRecord([]byte(text))
		ok(t, err)
		equal(t, want, got)
	}
}

func TestAnUnreadableRecordAffectsOneInstance(t *testing.T) {
	foreign := newRecord("c")
	foreign.Service = "mysql"
	files := stored(t, newRecord("a"), newRecord("b"), foreign).with(tree{".epoq/instances/README": "", ".epoq/instances/ca/.keep": ""})
	path := recordPath("a")
	damaged := func(from, to string) string { return strings.ReplaceAll(files[path], from, to) }
	for text, want := range map[string]string{
		"":                                    "not valid JSON",
		files[path] + "{}":                    "not valid JSON",
		submodule:                             "is a directory or a submodule",
		files[recordPath("b")]:                "belongs at " + recordPath("b"),
		damaged(`"format": 1`, `"format": 2`): "needs a newer Epoq",
		damaged(`"a"`, `"a/b"`):               "instance_id",
		damaged(`"r_a"`, `"../redis"`):        "deployment_name",
		damaged("1.1798190000", ""):           "desired.epoq is missing",
		damaged("operations", "ops"):          "operations is empty",
		damaged("create", "copy"):             "unknown kind",
		damaged(`"kind"`, `"outcome": "done", "kind"`): "unknown outcome",
	} {
		reader, fsys := NewReader("d", []string{"redis"}), files.with(tree{path: text}).fs()
		_, err := reader.Record(fsys, "a")
		says(t, err, want)
		records, err := reader.Records(fsys)
		says(t, err, path)
		equal(t, []*Record{newRecord("b")}, records)
	}
	if record, err := NewReader("d", nil).Record(files.fs(), "absent"); record != nil || err != nil {
		t.Errorf("an absent record gives %v, %v", record, err)
	}
}

func TestRecordsAreParsedOnceForEachVersion(t *testing.T) {
	reader := NewReader("d", nil)
	read := func(shardID byte, records ...*Record) []*Record {
		fsys := stored(t, records...).fs()
		fsys[".epoq/instances/ca"] = &fstest.MapFile{Mode: fs.ModeDir, Sys: contentID{shardID}}
		got, err := reader.Records(fsys)
		ok(t, err)
		equal(t, records, got)
		return got
	}
	changed := newRecord("a")
	changed.Space = "moved"
	first := read(1, newRecord("a"))[0]
	if read(1, newRecord("a"))[0] != first || read(2, newRecord("a"))[0] != first {
		t.Error("an unchanged record was parsed again")
	}
	read(3, changed)
	read(4)
	if reader.records.last(recordPath("a")) != nil {
		t.Error("a removed record stays in memory")
	}
}

func TestBindingsGoWithTheirInstance(t *testing.T) {
	reader, files := NewReader("d", nil), tree{}
	change := func(do func(*Edits)) {
		var edits Edits
		do(&edits)
		files.apply(t, edits)
	}
	binding := func(instance, id string) *Binding {
		return &Binding{InstanceID: instance, BindingID: id, Request: "digest"}
	}
	for _, b := range []*Binding{binding("a", "B"), binding("a", "b"), binding("z", "b")} {
		change(func(e *Edits) { ok(t, e.PutBinding(b)) })
	}
	expect := func(instance, id string, want *Binding) {
		t.Helper()
		got, err := reader.Binding(files.fs(), instance, id)
		ok(t, err)
		equal(t, want, got)
	}
	change(func(e *Edits) { e.RemoveBinding("a", "b") })
	expect("a", "b", nil)
	expect("a", "B", binding("a", "B"))
	change(func(e *Edits) { e.Forget("a") })
	expect("a", "B", nil)
	expect("z", "b", binding("z", "b"))
	_, err := reader.Binding(tree{bindingPath("a", "b"): "{"}.fs(), "a", "b")
	says(t, err, bindingPath("a", "b")+": not valid JSON")
}

func TestDoomed(t *testing.T) {
	now, cleared := time.Unix(100, 0), Deletion{Cleared: true}
	for name, c := range map[string]struct {
		last     Operation
		deletion Deletion
		want     bool
	}{
		"running":         {Operation{Kind: Delete, Deadline: now}, cleared, true},
		"succeeded early": {Operation{Kind: Delete, Outcome: completion.Succeeded}, cleared, true},
		"not cleared":     {Operation{Kind: Delete, Deadline: now}, Deletion{Dismantled: true}, false},
		"timed out":       {Operation{Kind: Delete, Deadline: now.Add(-1)}, cleared, false},
		"failed":          {Operation{Kind: Delete, Deadline: now, Outcome: completion.Failed}, cleared, false},
		"gone":            {Operation{Kind: Delete, Deadline: now}, Deletion{Cleared: true, Gone: now}, false},
		"updated since":   {Operation{Kind: Update, Deadline: now}, cleared, false},
	} {
		if got := (&Record{Operations: []Operation{c.last}, Deletion: c.deletion}).Doomed(now); got != c.want {
			t.Errorf("%s: Doomed = %t", name, got)
		}
	}
}

func TestActual(t *testing.T) {
	reader := NewReader("d", nil)
	a, b := reader.Paths("r_a"), reader.Paths("r_b")
	secrets := tree{
		a.Enable:   "---\n",
		a.Manifest: "coab_completion_marker: {epoq: '1.1'}",
		a.Failure:  "coab_completion_marker: {epoq: '2.2'}",
		a.Report:   `{"format":1,"epoq":"2.2","action":"deploy","state":"failed"}`,
	}
	want := completion.Actual{
		Enabled: true, HasManifest: true, Deployed: epoq("1.1"), HasFailure: true, Failed: epoq("2.2"),
		Report: completion.Report{Epoq: epoq("2.2"), Action: completion.Deploy, State: completion.Failed},
	}
	for _, path := range []string{b.Manifest, b.Failure, b.Report} {
		for _, damage := range []tree{{path: "a: *hunter2"}, {path: submodule}, {path + "/file": ""}} {
			fsys := secrets.with(damage).fs()
			got, err := reader.Actual(fsys, "r_a")
			ok(t, err)
			equal(t, want, got)
			got, err = reader.Actual(fsys, "r_b")
			ok(t, err)
			says(t, got.Unreadable, path)
		}
	}
}

func TestOccupied(t *testing.T) {
	reader := NewReader("d", nil)
	for _, c := range []struct {
		templates, secrets tree
		want               bool
	}{
		{tree{"d/r_ab/x": ""}, tree{"d/r_a/r_a-fingerprints.json": ""}, false},
		{tree{"d/r_a/x": ""}, nil, true},
		{nil, tree{"d/r_a/enable-deployment.yml": ""}, true},
		{nil, tree{"d/r_a/r_a.yml": "name: r_a"}, true},
	} {
		if got, err := reader.Occupied(c.templates.fs(), c.secrets.fs(), "r_a"); got != c.want || err != nil {
			t.Errorf("%v and %v: got %t, %v", c.templates, c.secrets, got, err)
		}
	}
}

// FuzzRecord checks that a record that is accepted can be written and read again.
func FuzzRecord(f *testing.F) {
	f.Add([]byte(golden(f, "record.json")))
	f.Add([]byte(`{"format":1,"instance_id":"a","deployment_name":"a","desired":{"epoq":"1.1"},"operations":[{"kind":"delete","epoq":"1.1"}],"deletion":{"cleared":true}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		record, err := parseRecord(data)
		var edits Edits
		if err != nil || edits.PutRecord(record) != nil { // Go reads a few time zones that it does not write
			return
		}
		again, err := parseRecord(edits.Write[recordPath(record.InstanceID)].Data)
		ok(t, err)
		equal(t, jsonOf(t, record), jsonOf(t, again))
	})
}
