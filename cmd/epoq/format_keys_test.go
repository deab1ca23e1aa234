package main

import (
	"bufio"
	"crypto/sha256"
	"encoding"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestTheFixturesAreFrozen(t *testing.T) {
	for name, want := range map[string]string{
		"format-1/secrets":   "baaade609b7dbdf1386d763be90b3996dfd634c4564f73c39a5b1562936f32cc",
		"format-1/templates": "fecf36061424773d9d755e74939f6c9a9cf556c6f5e33aea976c94f557e49efe",
		"format-2/secrets":   "1598343d69b82aa7baeee08eb93d1aaa7973dbe07007ab35af5973fad1447f66",
		"format-2/templates": "f039850f545412f2d2b65e8a83fdbe644cba3d362edd32213fb447dd5847b737",
		"format-3/secrets":   "c8e2f6978b32bac5599890ab409f9c1f5b4376bae027ae89c471f112aca94217",
		"format-3/templates": "9e4de5ec406465408c3139df0892a8853230154a79ac198bbbc9e3d8c984ccb4",
	} {
		data, err := os.ReadFile("testdata/" + name + ".bundle")
		if got := fmt.Sprintf("%x", sha256.Sum256(data)); err != nil || got != want {
			t.Errorf("%s.bundle stands for what a release has stored, and must never change: its sum is %s (%v)", name, got, err)
		}
	}
}

type storedFile interface{ Encode() ([]byte, error) }

// A storedKind is one kind of JSON file, and its directory under .epoq.
type storedKind struct {
	dir   string
	typ   reflect.Type
	parse func(name string, data []byte) (storedFile, error)
}

func kindIn[T storedFile](dir string, parse func([]byte) (T, error)) storedKind {
	return storedKind{dir, reflect.TypeFor[T](), func(_ string, data []byte) (storedFile, error) { return parse(data) }}
}

var storedKinds = []storedKind{
	kindIn("instances/", record.Parse),
	kindIn("bindings/", record.ParseBinding),
	kindIn("models/", record.ParseFrozenModel),
	kindIn("runs/", record.ParseRuns),
	kindIn("actions/", record.ParseActions),
	kindIn("lost/", record.ParseLoss),
	kindIn("logouts.json", record.ParseLogouts),
	kindIn("traces/", record.ParseTrace),
	kindIn("health/looks/", record.ParseLook),
	kindIn("health/rounds/", record.ParseRound),
	kindIn("reports/", completion.ParseReport),
	kindIn("run-reports/", completion.ParseRunReport),
	{"rollouts/", reflect.TypeFor[*record.Rollout](), func(name string, data []byte) (storedFile, error) {
		return record.ParseRollout(data, strings.TrimSuffix(path.Base(name), ".json"))
	}},
}

// Many keys are stored only while something is under way, so this reads every version of every file.
func TestFormat3LosesNothingAndHasEveryKey(t *testing.T) {
	in := openFixture(t, "format-3")
	stored := map[string]bool{}
	for _, repository := range []string{"templates", "secrets"} {
		in.eachStoredVersion(repository, func(name string, data []byte) {
			n := slices.IndexFunc(storedKinds, func(k storedKind) bool { return strings.HasPrefix(name, ".epoq/"+k.dir) })
			if n < 0 {
				t.Fatalf("%s is of no known kind", name)
			}
			file, err := storedKinds[n].parse(name, data)
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			again, err := file.Encode()
			in.must(err)
			if string(again) != string(data) {
				t.Fatalf("%s is written back differently:\n%s", name, cmp.Diff(string(data), string(again)))
			}
			noteStoredKeys(reflect.ValueOf(file), stored)
		})
	}

	known, tips := map[string]bool{}, in.files("templates")+in.files("secrets")
	for _, kind := range storedKinds {
		if !strings.Contains(tips, ".epoq/"+kind.dir) {
			t.Errorf("the fixture's last commits have no .epoq/%s", kind.dir)
		}
		noteKnownKeys(kind.typ, known)
	}
	for _, key := range slices.Sorted(maps.Keys(known)) {
		if !stored[key] {
			t.Errorf("the fixture lacks %s: have a scene of TestMakeFixture store it, in a new format if this one is released", key)
		}
	}
}

// eachStoredVersion calls visit with each JSON file that a repository has ever had under .epoq.
func (in *installation) eachStoredVersion(repository string, visit func(name string, data []byte)) {
	var wanted strings.Builder
	for line := range strings.Lines(in.git(repository+".git", "rev-list", "--objects", "main")) {
		if strings.Contains(line, " .epoq/") && strings.HasSuffix(line, ".json\n") {
			wanted.WriteString(line)
		}
	}
	command := in.command("git", "-C", repository+".git", "cat-file", "--batch=%(objectsize) %(rest)")
	command.Stdin = strings.NewReader(wanted.String())
	out, err := command.Output()
	in.must(err)
	objects := bufio.NewReader(strings.NewReader(string(out)))
	for range strings.Lines(wanted.String()) {
		var size int
		var name string
		_, err := fmt.Fscanln(objects, &size, &name)
		in.must(err)
		data := make([]byte, size+len("\n"))
		_, err = io.ReadFull(objects, data)
		in.must(err)
		visit(name, data[:size])
	}
}

// jsonFields returns the fields that a type stores, by names such as "Hold.reason". So a
// type that is stored in several places needs each of its keys in only one of them.
func jsonFields(t reflect.Type) map[string]reflect.StructField {
	if t.Kind() != reflect.Struct || t.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		return nil
	}
	fields := map[string]reflect.StructField{}
	for field := range t.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if key == "" {
			key = field.Name
		}
		if field.IsExported() && key != "-" {
			fields[t.Name()+"."+key] = field
		}
	}
	return fields
}

func noteKnownKeys(t reflect.Type, keys map[string]bool) {
	if slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, t.Kind()) {
		noteKnownKeys(t.Elem(), keys)
	}
	for key, field := range jsonFields(t) {
		keys[key] = true
		noteKnownKeys(field.Type, keys)
	}
}

func noteStoredKeys(v reflect.Value, keys map[string]bool) {
	switch v.Kind() {
	case reflect.Pointer:
		noteStoredKeys(v.Elem(), keys)
	case reflect.Slice, reflect.Map:
		for _, item := range v.Seq2() {
			noteStoredKeys(item, keys)
		}
	case reflect.Struct:
		for key, field := range jsonFields(v.Type()) {
			value := v.FieldByIndex(field.Index)
			if !value.IsZero() || !strings.Contains(field.Tag.Get("json"), ",omit") {
				keys[key] = true
				noteStoredKeys(value, keys)
			}
		}
	}
}
