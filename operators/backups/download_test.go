package backups

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// tarOf is as `tar -C dir -c .` makes it, with zeros after the end.
func tarOf(t *testing.T, name string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	must(t, errors.Join(w.WriteHeader(&tar.Header{Name: "./", Typeflag: tar.TypeDir}), w.WriteHeader(&tar.Header{Name: name, Size: 3})))
	must(t, errors.Join(writing([]byte("abc"))(w), w.Close()))
	return append(out.Bytes(), make([]byte, 10240-out.Len())...)
}

func (f *fixture) takeWithBBR() Backup {
	b := backupOf("i1", night)
	b.Method = BBR
	upload := f.Begin(b)
	for _, part := range []Part{JobPart("db", 0, "postgres"), JobPart("db", 0, "no"), JobPart("db", 2, "postgres"), ArtifactPart("shared")} {
		must(f.T, upload.Put(f.Context(), part, writing(tarOf(f.T, "./a dump.sql"))))
	}
	b, err := upload.Commit(f.Context(), night.Add(day))
	must(f.T, err)
	return b
}

func namesIn(t *testing.T, dir string) (names []string) {
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestDownloadGivesTheDirectoryThatBBRRestores(t *testing.T) {
	t.Parallel()
	f := newDirectory(t)
	dir := filepath.Join(t.TempDir(), "new", "out")
	names, err := f.Download(t.Context(), f.takeWithBBR(), dir)
	must(t, err)
	want := []string{"db-0-no.tar", "db-0-postgres.tar", "db-2-postgres.tar", "metadata", "shared.tar"}
	if slices.Sort(names); !slices.Equal(names, want) || !slices.Equal(namesIn(t, dir), want) {
		t.Fatalf("got %v, and the directory has %v", names, namesIn(t, dir))
	}
	for _, name := range append(names, ".") {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Mode()&0o077 != 0 {
			t.Errorf("%s is not private: %v, %v", name, info, err)
		}
	}
	if got, err := os.ReadFile(filepath.Join(dir, "shared.tar")); err != nil || !bytes.Equal(got, tarOf(t, "./a dump.sql")) {
		t.Errorf("the tar has %d other bytes, %v", len(got), err)
	}
	metadata, err := os.ReadFile(filepath.Join(dir, "metadata"))
	must(t, err)
	const sum = "./a dump.sql: ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
	if diff := cmp.Diff(strings.ReplaceAll(`instances:
    - name: db
      index: "0"
      artifacts:
        - name: "no"
          checksums:
            SUM
        - name: postgres
          checksums:
            SUM
    - name: db
      index: "2"
      artifacts:
        - name: postgres
          checksums:
            SUM
custom_artifacts:
    - name: shared
      checksums:
        SUM
backup_activity:
    start_time: 2027/01/01 03:00:00 UTC
    finish_time: 2027/01/02 03:00:00 UTC
`, "SUM", sum), string(metadata)); diff != "" {
		t.Error(diff)
	}
}

func TestADownloadThatFailsLeavesAndReplacesNothing(t *testing.T) {
	t.Parallel()
	f := newDirectory(t)
	b, dir := f.takeWithBBR(), t.TempDir()
	mine := filepath.Join(dir, "metadata")
	must(t, os.WriteFile(mine, []byte("mine"), 0o600))
	if _, err := f.Download(t.Context(), b, dir); err == nil || !slices.Equal(namesIn(t, dir), []string{"metadata"}) {
		t.Errorf("got %v, and the directory has %v", err, namesIn(t, dir))
	}
	must(t, os.Remove(mine))

	// Only the very end of the last part shows this.
	f.replace(keyOf(b, b.Parts[3].Object), f.object(keyOf(b, b.Parts[0].Object)))
	for _, b.Method = range []Method{BBR, Commands} {
		_, err := f.Download(t.Context(), b, dir)
		wantKind(t, err, ErrDamaged)
		if left := namesIn(t, dir); len(left) > 0 {
			t.Errorf("left %v", left)
		}
	}
}
