package templates

import (
	"crypto/sha1"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/epoq-broker/epoq/completion"
)

// TestMain fixes the seed; -rapid.seed overrides it.
func TestMain(m *testing.M) {
	for _, setting := range [][2]string{{"rapid.seed", "1"}, {"rapid.nofailfile", "true"}} {
		if err := flag.Set(setting[0], setting[1]); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

const redis = `model: redis
alias: r
maintenance_info: {version: 1.0.0}
catalog:
  id: redis-service
  name: redis
  description: Dedicated Redis
  bindable: false
  plans:
  - {id: small, name: small, description: One node}
  - {id: large, name: large, description: Three nodes}
`

// edit returns the service file above with pairs of old and new text replaced.
func edit(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(redis) }

// onSmall and onCatalog add a key to the small plan and to the catalog.
func onSmall(entry string) string   { return edit("One node}", "One node, "+entry+"}") }
func onCatalog(entry string) string { return redis + "  " + entry + "\n" }

func serviceOf(t testing.TB, text string) *Service {
	t.Helper()
	service, err := parseService("services/redis.yml", []byte(text))
	ok(t, err)
	return service
}

// A tree describes files by path. Content that starts with "-> " is a link,
// content that starts with "#!" is executable, and submodule is one.
type tree map[string]string

const submodule = "(submodule)"

// fs gives each file a content id, as a snapshot of git does.
func (files tree) fs() fstest.MapFS {
	fsys := fstest.MapFS{}
	for path, text := range files {
		file := &fstest.MapFile{Data: []byte(text), Mode: 0o644, Sys: sha1.Sum([]byte(text))}
		switch target, isLink := strings.CutPrefix(text, "-> "); {
		case isLink:
			file.Data, file.Mode = []byte(target), fs.ModeSymlink
		case strings.HasPrefix(text, "#!"):
			file.Mode = 0o755
		case text == submodule:
			file.Mode = fs.ModeIrregular
		}
		fsys[path] = file
	}
	return fsys
}

func (files tree) with(more tree) tree {
	all := maps.Clone(files)
	maps.Copy(all, more)
	return all
}

// under returns the files in a directory, by their paths from there.
func (files tree) under(dir string) tree {
	inner := tree{}
	for path, text := range files {
		if name, found := strings.CutPrefix(path, dir+"/"); found {
			inner[name] = text
		}
	}
	return inner
}

func (files tree) apply(t testing.TB, edits Edits) {
	t.Helper()
	for _, gone := range edits.Remove {
		maps.DeleteFunc(files, func(path, _ string) bool { return path == gone || strings.HasPrefix(path, gone+"/") })
	}
	for path, file := range edits.Write {
		files[path] = string(file.Data)
		if file.Mode == fs.ModeSymlink {
			files[path] = "-> " + files[path]
		}
		if want := (tree{path: files[path]}).fs()[path].Mode; file.Mode != want {
			t.Errorf("%s has mode %s, want %s", path, file.Mode, want)
		}
	}
}

func object(t testing.TB, text string) (value map[string]any) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	ok(t, decoder.Decode(&value))
	return value
}

func jsonOf(t testing.TB, value any) string {
	t.Helper()
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	ok(t, encoder.Encode(value))
	return strings.TrimSpace(text.String())
}

func epoq(text string) completion.Epoq {
	e, err := completion.ParseEpoq(text)
	if err != nil {
		panic(err)
	}
	return e
}

func newRecord(id string) *Record {
	started := time.Unix(1798190000, 0).UTC()
	first := completion.Next(started)
	return &Record{
		InstanceID: id, Deployment: "r_" + id, Service: "redis", ServiceID: "redis-service",
		Desired:    Values{Epoq: first, PlanID: "small"},
		Operations: []Operation{{Kind: Create, Epoq: first, Started: started, Deadline: started.Add(time.Hour)}},
	}
}

func asIs(text string) string { return text }

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.Comparer(func(a, b completion.Epoq) bool { return a == b })); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

// says checks that err contains want, or is nil if want is empty, and that it
// leaves out hunter2, which stands for every secret.
func says(t testing.TB, err error, want string) {
	t.Helper()
	if text := fmt.Sprint(err); (err == nil) != (want == "") || !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
		t.Errorf("got error %.400v\nwant %q", err, want)
	}
}
