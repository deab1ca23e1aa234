package backups

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
)

var dump = bytes.Repeat([]byte("INSERT INTO orders VALUES ('confidential');\n"), 1000)

func TestABackupExistsOnceCommittedAndReadsBack(t *testing.T) {
	onBothStores(t, func(f *fixture) {
		ctx := f.Context()
		older := f.take("i1", night.Add(-day), dump)
		contents := map[string][]byte{"dump": dump, "several chunks": noise(2*testChunk + 1), "one byte": {0}}
		upload := f.Begin(backupOf("i1", night))
		var puts errgroup.Group
		for name, data := range contents {
			puts.Go(func() error { return upload.Put(ctx, Part{Name: name}, writing(data)) })
		}
		must(f.T, puts.Wait())
		f.wantListed(older)
		_, err := f.Get(ctx, "i1", upload.backup.ID)
		wantKind(f.T, err, ErrNotFound)

		b, err := upload.Commit(ctx, night.Add(time.Hour))
		must(f.T, err)
		listed, err := f.withKeys(f.options.Keys...).List(ctx, "i1")
		must(f.T, err)
		if diff := cmp.Diff([]Backup{b, older}, listed); diff != "" {
			f.Error(diff)
		}
		if want := int64(len(dump) + 2*testChunk + 2); b.Size() != want || older.StoredSize() > older.Size()/10 {
			f.Errorf("got the size %d, want %d; and %d bytes of text are stored in %d", b.Size(), want, older.Size(), older.StoredSize())
		}
		for _, part := range b.Parts {
			if got, err := f.data(b, part); err != nil || !bytes.Equal(got, contents[part.Name]) {
				f.Errorf("%s: read %d other bytes, %v", part.Name, len(got), err)
			}
		}

		must(f.T, f.Delete(ctx, b))
		f.wantListed(older)
		must(f.T, errors.Join(f.Delete(ctx, older), f.Delete(ctx, older)))
		f.wantNothingIn("i1/")
		_, err = f.Latest(ctx, "i1")
		wantKind(f.T, err, ErrNotFound)
	})
}

func TestAnInstancesIDStaysText(t *testing.T) {
	onBothStores(t, func(f *fixture) {
		names := []string{"a", "ab", "a/b", "a%2Fb", "..", "../a", ".probes", "a b+c?d#e&f", "Ünï\n\x00", `a\b`}
		for _, id := range names {
			f.take(id, night, []byte(id))
		}
		f.replace("lost+found/file", []byte("not ours"))
		f.replace("a/notes/file", []byte("not ours"))
		got, err := f.Instances(f.Context())
		if slices.Sort(names); err != nil || !slices.Equal(got, names) {
			f.Errorf("got the instances %q, %v", got, err)
		}
		for _, id := range names {
			listed, err := f.List(f.Context(), id)
			if err != nil || len(listed) != 1 {
				f.Fatalf("%q has %v, %v", id, listed, err)
			}
			if data, err := f.data(listed[0], listed[0].Parts[0]); err != nil || string(data) != id {
				f.Errorf("%q has the data %q, %v", id, data, err)
			}
		}
		if halves, err := f.Abandoned(f.Context(), "a"); err != nil || len(halves) > 0 {
			f.Errorf("a stranger's file counts as a half upload: %v, %v", halves, err)
		}
		for _, backupID := range []string{"", "..", "notes", "../ab/" + NewID(night, "ab")} {
			_, err := f.Get(f.Context(), "a", backupID)
			wantKind(f.T, err, ErrNotFound)
			wantKind(f.T, f.Discard(f.Context(), "a", backupID), ErrNotFound)
		}
		_, err = f.List(f.Context(), "")
		wantKind(f.T, err, ErrNotFound)
	})
}

func TestAFailedPartLeavesNothingAndCannotBeCommitted(t *testing.T) {
	onBothStores(t, func(f *fixture) {
		ctx, cancel := context.WithCancel(f.Context())
		defer cancel()
		died := errors.New("pg_dump: exit 1")
		half := func(size int, end func() error) func(io.Writer) error {
			return func(w io.Writer) error { return errors.Join(writing(noise(size))(w), end()) }
		}
		upload := f.Begin(backupOf("i1", night))
		_, err := upload.Commit(ctx, night)
		wantKind(f.T, err, ErrEmpty)
		wantKind(f.T, upload.Put(ctx, Part{Name: "dump"}, writing(nil)), ErrEmpty)
		wantKind(f.T, upload.Put(ctx, Part{Name: "dump"}, half(100, func() error { return died })), died)
		wantKind(f.T, upload.Put(ctx, Part{Name: "dump"}, half(testChunk+1<<20, func() error { return died })), died)
		wantKind(f.T, upload.Put(ctx, Part{Name: "dump"}, half(testChunk+1<<20, func() error { cancel(); return nil })), context.Canceled)
		f.wantNothingIn("i1/")

		ctx = f.Context()
		must(f.T, upload.Put(ctx, Part{Name: "roles"}, writing(dump)))
		if _, err := upload.Commit(ctx, night); err == nil {
			f.Error("committed without the part that failed")
		}
		f.wantListed()
		must(f.T, upload.Put(ctx, Part{Name: "dump"}, writing(dump)))
		b, err := upload.Commit(ctx, night)
		must(f.T, errors.Join(err, f.Verify(ctx, b)))
	})
}

func TestAPartNeedsAFileNameOfItsOwn(t *testing.T) {
	t.Parallel()
	f := newDirectory(t)
	for _, name := range []string{"", "..", "../dump", "a/b", "dump"} {
		upload := f.begin(backupOf("i1", night), dump)
		if err := upload.Put(t.Context(), Part{Name: name}, writing(dump)); err == nil {
			t.Errorf("took the name %q", name)
		}
		if _, err := upload.Commit(t.Context(), night); err == nil {
			t.Errorf("committed without the part %q", name)
		}
	}
}

func TestAnotherWorkerDiscardsAHalfUpload(t *testing.T) {
	onBothStores(t, func(f *fixture) {
		ctx := f.Context()
		whole, half := f.take("i1", night.Add(-day), dump), backupOf("i1", night)
		upload, next := f.begin(half, dump), f.withKeys(newKey(f.T))
		err := upload.Put(ctx, Part{Name: "long"}, func(w io.Writer) error {
			must(f.T, writing(noise(testChunk+1<<20))(w))
			// To the next worker, this one is dead from here on.
			unfinished, err := f.store.unfinished(ctx, "i1/")
			if err != nil || len(unfinished) != 1 {
				f.Errorf("got the unfinished objects %v, %v", unfinished, err)
			}
			halves, err := next.Abandoned(ctx, "i1")
			if err != nil || len(halves) != 1 || halves[0] != half.ID {
				f.Errorf("got the half uploads %v, %v", halves, err)
			}
			must(f.T, errors.Join(next.Discard(ctx, "i1", half.ID), next.Discard(ctx, "i1", whole.ID)))
			return nil
		})
		if _, commitErr := upload.Commit(ctx, night); commitErr == nil {
			f.Errorf("what was discarded is committed, after a put that gave %v", err)
		}
		must(f.T, next.Discard(ctx, "i1", half.ID))
		f.wantNothingIn(keyOf(half, ""))
		f.wantListed(whole)
		must(f.T, f.Verify(ctx, whole))
	})
}

func TestOfTwoUploadsWithOneIDTheFirstCommitStays(t *testing.T) {
	onBothStores(t, func(f *fixture) {
		ctx := f.Context()
		first := f.begin(backupOf("i1", night), dump)
		b, err := first.Commit(ctx, night)
		must(f.T, err)
		_, err = f.begin(backupOf("i1", night), []byte("late")).Commit(ctx, night)
		wantKind(f.T, err, ErrExists)
		again, err := first.Commit(ctx, night.Add(time.Minute))
		if err != nil || !cmp.Equal(again, b) {
			f.Errorf("a repeated commit gives %v, %v", again, err)
		}
		must(f.T, errors.Join(f.Verify(ctx, b), f.Delete(ctx, b)))
		f.wantNothingIn("i1/")
	})
}

// hooked runs something before each put and remove.
type hooked struct {
	store
	before func(key string) error
}

func (h hooked) put(ctx context.Context, key string, write func(io.Writer) error) error {
	if err := h.before(key); err != nil {
		return err
	}
	return h.store.put(ctx, key, write)
}

func (h hooked) remove(ctx context.Context, o object) error {
	if err := h.before(o.key); err != nil {
		return err
	}
	return h.store.remove(ctx, o)
}

func TestACommitAndADiscardThatCrossListNothing(t *testing.T) {
	onBothStores(t, func(f *fixture) {
		ctx, b, other := f.Context(), backupOf("i1", night), f.withKeys(f.options.Keys...)
		plain := f.store

		upload := f.begin(b, dump)
		must(f.T, other.Discard(ctx, "i1", b.ID))
		_, err := upload.Commit(ctx, night)
		wantKind(f.T, err, ErrDamaged)
		f.wantNothingIn("i1/")

		upload = f.begin(b, dump)
		f.store = hooked{plain, func(string) error { return other.Discard(ctx, "i1", b.ID) }}
		_, err = upload.Commit(ctx, night)
		wantKind(f.T, err, ErrDamaged)
		f.wantNothingIn("i1/")

		f.store = plain
		upload = f.begin(b, dump)
		other.store = hooked{plain, func(key string) (err error) {
			if strings.HasSuffix(key, partSuffix) {
				_, err = upload.Commit(ctx, night)
			}
			return err
		}}
		wantKind(f.T, other.Discard(ctx, "i1", b.ID), ErrDamaged)
		f.wantNothingIn("i1/")
	})
}

func TestADeleteThatIsCutShortLeavesAHalfUpload(t *testing.T) {
	t.Parallel()
	f := newDirectory(t)
	b := f.take("i1", night, dump)
	f.store = hooked{f.store, func(key string) error {
		if strings.HasSuffix(key, partSuffix) {
			return ErrUnreachable
		}
		return nil
	}}
	wantKind(t, f.Delete(t.Context(), b), ErrUnreachable)
	f.wantListed()
	if halves, err := f.Abandoned(t.Context(), "i1"); err != nil || len(halves) != 1 {
		t.Errorf("got the half uploads %v, %v", halves, err)
	}
}

func TestTheFirstKeyEncryptsAndAnyDecrypts(t *testing.T) {
	onBothStores(t, func(f *fixture) {
		ctx, oldKey, key := f.Context(), f.options.Keys[0], newKey(f.T)
		old := f.take("i1", night.Add(-day), dump)
		f.Catalog = f.withKeys(key, oldKey)
		recent := f.take("i1", night, dump)
		f.wantListed(recent, old)
		must(f.T, errors.Join(f.Verify(ctx, old), f.Verify(ctx, recent)))

		listed, err := f.withKeys(key).List(ctx, "i1")
		wantIDs(f.T, listed, recent)
		wantKind(f.T, err, ErrWrongKey)
		if latest, err := f.withKeys(key).Latest(ctx, "i1"); err != nil || latest.ID != recent.ID {
			f.Errorf("the latest is %q, %v", latest.ID, err)
		}
		_, err = f.withKeys(oldKey).Latest(ctx, "i1")
		wantKind(f.T, err, ErrWrongKey)
	})
}

func TestDamageIsAnErrorAndNeverTheEnd(t *testing.T) {
	onBothStores(t, func(f *fixture) {
		data := noise(200_000)
		b, twin, stranger := f.take("i1", night, data), f.take("i1", night.Add(-day), data), f.take("i2", night, dump)
		part := b.Parts[0]
		key := keyOf(b, part.Object)
		good := f.object(key)
		flipped := func(at int) []byte { return slices.Concat(good[:at], []byte{good[at] ^ 1}, good[at+1:]) }
		for name, damaged := range map[string][]byte{
			"a bit in the header":     flipped(40),
			"a bit in the middle":     flipped(len(good) / 2),
			"the last bit":            flipped(len(good) - 1),
			"cut in the header":       good[:30],
			"cut in half":             good[:len(good)/2],
			"one byte short":          good[:len(good)-1],
			"one byte long":           append(slices.Clone(good), 0),
			"empty":                   nil,
			"plain text":              dump,
			"another instance's part": f.object(keyOf(stranger, stranger.Parts[0].Object)),
			"an equal part":           f.object(keyOf(twin, twin.Parts[0].Object)),
			"the description":         f.object(keyOf(b, descriptionName)),
		} {
			f.Run(name, func(t *testing.T) {
				f.replace(key, damaged)
				_, err := f.data(b, part)
				wantKind(t, err, ErrDamaged)
				wantKind(t, f.Verify(t.Context(), b), ErrDamaged)
				if strings.Contains(fmt.Sprint(err), "confidential") {
					t.Errorf("the error shows data: %v", err)
				}
			})
		}
		must(f.T, f.store.remove(f.Context(), object{key: key}))
		wantKind(f.T, f.Verify(f.Context(), b), ErrDamaged)
	})
}

func TestADescriptionCountsOnlyInItsOwnPlace(t *testing.T) {
	onBothStores(t, func(f *fixture) {
		ctx := f.Context()
		b, older := f.take("i1", night, dump), f.take("i1", night.Add(-day), dump)
		f.wantListed(b, older) // so that they are cached
		text := f.object(keyOf(b, descriptionName))

		f.replace("i2/"+b.ID+"/"+descriptionName, text)
		listed, err := f.List(ctx, "i2")
		wantIDs(f.T, listed)
		wantKind(f.T, err, ErrDamaged)

		f.replace(keyOf(older, descriptionName), text)
		_, err = f.Get(ctx, "i1", older.ID)
		wantKind(f.T, err, ErrDamaged)

		f.replace(keyOf(older, descriptionName), text[:len(text)-1])
		listed, err = f.List(ctx, "i1")
		wantIDs(f.T, listed, b)
		wantKind(f.T, err, ErrDamaged)

		must(f.T, f.putText(ctx, keyOf(older, descriptionName), []byte(`{"format": 2, "parts": "elsewhere"}`)))
		_, err = f.Get(ctx, "i1", older.ID)
		wantKind(f.T, err, ErrNewerFormat)
	})
}

func TestTheCacheIsBoundedAndHandsOutCopies(t *testing.T) {
	t.Parallel()
	var cache descriptionCache
	cache.put(object{key: "a"}, Backup{Parts: []Part{{Name: "dump"}}})
	b, _ := cache.get(object{key: "a"})
	b.Parts[0].Name = "changed"
	if b, ok := cache.get(object{key: "a"}); !ok || b.Parts[0].Name != "dump" {
		t.Errorf("got %v, %v", b, ok)
	}
	for n := range 10 {
		cache.put(object{size: int64(n)}, Backup{Parts: make([]Part, maxCachedParts/3)})
	}
	if len(cache.backups) < 2 || len(cache.backups) > 3 {
		t.Errorf("%d descriptions are cached, and three fit", len(cache.backups))
	}
}

func TestCheckLeavesNothing(t *testing.T) {
	onBothStores(t, func(f *fixture) {
		must(f.T, f.Check(f.Context()))
		f.wantNothingIn(probeFolder)
		if ids, err := f.Instances(f.Context()); err != nil || len(ids) > 0 {
			f.Errorf("got the instances %q, %v", ids, err)
		}
	})
}

// The commands are those of docs/reference/backups.md.
func TestAgeAndZstdAloneOpenABackup(t *testing.T) {
	t.Parallel()
	needs(t, "age", "age-keygen", "zstd")
	f := newDirectory(t)
	shell := func(dir, script string) []byte {
		command := exec.Command("bash", "-eo", "pipefail", "-c", script)
		command.Dir, command.Stderr = dir, t.Output()
		out, err := command.Output()
		must(t, err)
		return out
	}
	key := shell("", "age-keygen")
	f.Catalog = f.withKeys(string(key))
	b := f.take("i1", night, dump)
	dir := f.store.(directory).path(keyOf(b, ""))
	for _, name := range []string{descriptionName, b.Parts[0].Object} {
		info, err := os.Stat(filepath.Join(dir, name))
		if err != nil || info.Mode() != 0o600 || bytes.Contains(f.object(keyOf(b, name)), []byte("postgres")) {
			t.Errorf("%s is not private: %v, %v", name, info, err)
		}
	}
	must(t, os.WriteFile(filepath.Join(dir, "key.txt"), key, 0o600))

	var described description
	must(t, json.Unmarshal(shell(dir, "age -d -i key.txt description.json.age"), &described))
	if diff := cmp.Diff(description{1, b}, described); diff != "" {
		t.Error(diff)
	}
	if got := shell(dir, "age -d -i key.txt dump.*.zst.age | zstd -d"); !bytes.Equal(got, dump) {
		t.Errorf("got %d other bytes", len(got))
	}
}

func TestNewID(t *testing.T) {
	t.Parallel()
	id := NewID(night.In(time.FixedZone("east", 3600)), "run")
	if id != NewID(night, "run") || id == NewID(night, "another") || !IsID(id) || !strings.HasPrefix(id, "20270101T030000Z-") {
		t.Errorf("got %s", id)
	}
}
