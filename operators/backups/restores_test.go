package backups

import (
	"os"
	"testing"
	"time"
)

func (f *fixture) wantStage(instanceID, runID string, want RestoreStage) {
	f.Helper()
	got, err := f.RestoreStageOf(f.Context(), instanceID, runID)
	if err != nil || got != want {
		f.Fatalf("the run %s of %s is at %q, want %q: %v", runID, instanceID, got, want, err)
	}
}

func TestARestoreIsNoted(t *testing.T) {
	onBothStores(t, func(f *fixture) {
		f.wantStage("a", "1.2", RestoreNotBegun)
		for _, stage := range []RestoreStage{RestoreBegun, RestoreDone} {
			must(f.T, f.NoteRestore(f.Context(), "a", "1.2", stage))
			f.wantStage("a", "1.2", stage)
		}
		f.wantStage("b", "1.2", RestoreNotBegun)
		if ids, err := f.Instances(f.Context()); err != nil || len(ids) > 0 {
			f.Fatalf("the notes count as the instances %v: %v", ids, err)
		}
	})
}

func TestOldNotesOfRestoresGo(t *testing.T) {
	f := newDirectory(t)
	for _, run := range []string{"1.1", "2.1"} {
		must(t, f.NoteRestore(t.Context(), "a", run, RestoreDone))
	}
	longAgo := time.Now().Add(-notesKeptFor - time.Hour)
	must(t, os.Chtimes(f.store.(directory).path(noteKey("a", "1.1", RestoreDone)), longAgo, longAgo))
	must(t, f.NoteRestore(t.Context(), "b", "1.1", RestoreBegun))
	f.wantStage("a", "1.1", RestoreNotBegun)
	f.wantStage("a", "2.1", RestoreDone)
}
