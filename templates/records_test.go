package templates

import (
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/epoq-broker/epoq/templates/internal/fixture"
	"github.com/epoq-broker/epoq/templates/record"
)

func stored(t testing.TB, records ...*record.Record) fixture.Tree {
	t.Helper()
	files, edits := fixture.Tree{}, Edits{}
	for _, rec := range records {
		fixture.OK(t, edits.PutRecord(rec))
	}
	apply(t, files, edits)
	return files
}

func TestRecordFormat(t *testing.T) {
	want := fixture.Updated(t)
	want.Context = fixture.Object(t, `{"big":18446744073709551615,"text":"<&>"}`)
	want.Desired.Frozen, want.Desired.Given = "redis/1.1.0", map[string]any{}
	want.Settings = record.ServiceSettings{Timeout: record.Duration(30 * time.Minute), NestedBroker: record.NestedBroker{URL: "https://((deployment_name))"}}
	text := stored(t, want)[recordPath(want.InstanceID)]
	fixture.Equal(t, fixture.Golden(t, "record.json"), text)
	for _, text := range []string{text, "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n")} {
		got, err := record.Parse([]byte(text))
		fixture.OK(t, err)
		fixture.Equal(t, want, got)
	}
}

func TestAnUnreadableRecordAffectsOneInstance(t *testing.T) {
	foreign := fixture.NewRecord("c")
	foreign.Service = "mysql"
	files := stored(t, fixture.NewRecord("a"), fixture.NewRecord("b"), foreign).With(fixture.Tree{".epoq/instances/README": "", ".epoq/instances/ca/.keep": ""})
	path := recordPath("a")
	damaged := func(from, to string) string { return strings.ReplaceAll(files[path], from, to) }
	for text, want := range map[string]string{
		"":                                             "not valid JSON",
		files[path] + "{}":                             "not valid JSON",
		fixture.Submodule:                              "is a directory or a submodule",
		files[recordPath("b")]:                         "belongs at " + recordPath("b"),
		damaged(`"format": 3`, `"format": 4`):          "needs a newer Epoq",
		damaged(`"a"`, `"a/b"`):                        "instance_id",
		damaged(`"r_a"`, `"../redis"`):                 "deployment_name",
		damaged("1.1798190000", ""):                    "desired.epoq is missing",
		damaged("operations", "ops"):                   "operations is empty",
		damaged("create", "copy"):                      "unknown kind",
		damaged(`"kind"`, `"outcome": "done", "kind"`): "unknown outcome",
	} {
		reader, fsys := NewReader("d", []string{"redis"}), files.With(fixture.Tree{path: text}).FS()
		_, err := reader.Record(fsys, "a")
		fixture.Says(t, err, want)
		records, err := reader.Records(fsys)
		fixture.Says(t, err, path)
		fixture.Equal(t, []*record.Record{fixture.NewRecord("b")}, records)
	}
	if rec, err := NewReader("d", nil).Record(files.FS(), "absent"); rec != nil || err != nil {
		t.Errorf("an absent record gives %v, %v", rec, err)
	}
}

func TestRecordsAreParsedOnceForEachVersion(t *testing.T) {
	reader := NewReader("d", nil)
	read := func(shardID byte, records ...*record.Record) []*record.Record {
		fsys := stored(t, records...).FS()
		fsys[".epoq/instances/ca"] = &fstest.MapFile{Mode: fs.ModeDir, Sys: [20]byte{shardID}}
		got, err := reader.Records(fsys)
		fixture.OK(t, err)
		fixture.Equal(t, records, got)
		return got
	}
	changed := fixture.NewRecord("a")
	changed.Space = "moved"
	first := read(1, fixture.NewRecord("a"))[0]
	if read(1, fixture.NewRecord("a"))[0] != first || read(2, fixture.NewRecord("a"))[0] != first {
		t.Error("an unchanged record was parsed again")
	}
	read(3, changed)
	read(4)
	if reader.records.Last(recordPath("a")) != nil {
		t.Error("a removed record stays in memory")
	}
}

func TestBindingsGoWithTheirInstance(t *testing.T) {
	reader, files := NewReader("d", nil), fixture.Tree{}
	change := func(do func(*Edits)) {
		var edits Edits
		do(&edits)
		apply(t, files, edits)
	}
	binding := func(instance, id string) *record.Binding {
		return &record.Binding{InstanceID: instance, BindingID: id, Request: "digest"}
	}
	for _, b := range []*record.Binding{binding("a", "B"), binding("a", "b"), binding("z", "b")} {
		change(func(e *Edits) { fixture.OK(t, e.PutBinding(b)) })
	}
	expect := func(instance, id string, want *record.Binding) {
		t.Helper()
		got, err := reader.Binding(files.FS(), instance, id)
		fixture.OK(t, err)
		fixture.Equal(t, want, got)
	}
	change(func(e *Edits) { e.RemoveBinding("a", "b") })
	expect("a", "b", nil)
	expect("a", "B", binding("a", "B"))
	change(func(e *Edits) { e.Forget("a") })
	expect("a", "B", nil)
	expect("z", "b", binding("z", "b"))
	_, err := reader.Binding(fixture.Tree{bindingPath("a", "b"): "{"}.FS(), "a", "b")
	fixture.Says(t, err, bindingPath("a", "b")+": not valid JSON")
}

// FuzzRecord checks that a record that is accepted can be written and read again.
func FuzzRecord(f *testing.F) {
	f.Add([]byte(fixture.Golden(f, "record.json")))
	f.Add([]byte(`{"format":1,"instance_id":"a","deployment_name":"a","desired":{"epoq":"1.1"},"operations":[{"kind":"delete","epoq":"1.1"}],"deletion":{"cleared":true}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		rec, err := record.Parse(data)
		var edits Edits
		if err != nil || edits.PutRecord(rec) != nil { // Go reads a few time zones that it does not write
			return
		}
		again, err := record.Parse(edits.Write[recordPath(rec.InstanceID)].Data)
		fixture.OK(t, err)
		fixture.Equal(t, fixture.JSON(t, rec), fixture.JSON(t, again))
	})
}

func TestAnUnreadableRolloutIsAnErrorAndHidesNoOther(t *testing.T) {
	const good = `{"format":1,"service":"a","id":"1.1","state":"paused","policy":{"max_in_flight":1}}`
	for bad, want := range map[string]string{
		"{":             "not valid JSON",
		`{"format": 4}`: "newer Epoq",
		good:            "service is not the file's name",
		`{"format":1,"service":"b","id":"1.1","state":"running"}`: "max_in_flight",
	} {
		files := fstest.MapFS{rolloutPath("a"): {Data: []byte(good)}, rolloutPath("b"): {Data: []byte(bad)}}
		rollouts, err := NewReader("root", nil).Rollouts(files)
		if len(rollouts) != 1 || err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), rolloutPath("b")) {
			t.Errorf("%s: got %d rollouts and %v", bad, len(rollouts), err)
		}
	}
}

func FuzzCOABVars(f *testing.F) {
	f.Add("---\ninstance_id: \"a\"\nplan_id: p\nparameters: {n: 1.0, list: [x, null]}\n")
	f.Add("a: &a [*a]\nparameters: {1: 2}\n")
	f.Fuzz(func(t *testing.T, text string) {
		vars, err := record.ParseCOABVars([]byte(text))
		if err != nil || vars == nil {
			return
		}
		var edits Edits
		if err := edits.PutRecord(&record.Record{InstanceID: "a", Desired: vars.Values}); err != nil || vars.Values.COAB == "" {
			t.Errorf("what was read cannot be recorded: %+v, %v", vars, err)
		}
	})
}
