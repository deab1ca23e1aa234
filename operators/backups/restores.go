package backups

import (
	"context"
	"errors"
	"slices"
	"time"
)

// A restore leaves notes in the store, since git may be taken back to before it. Without
// them it would be done again, over all that has been written since.

const (
	restoresFolder = ".restores/"
	// notesKeptFor is far beyond any timeout, after which no run starts.
	notesKeptFor = 30 * 24 * time.Hour
)

// A RestoreStage is how far a restore has got.
type RestoreStage string

// The stages.
const (
	RestoreNotBegun RestoreStage = ""
	RestoreBegun    RestoreStage = "begun" // to change the data
	RestoreDone     RestoreStage = "done"
)

func noteKey(instanceID, runID string, stage RestoreStage) string {
	return restoresFolder + escape(instanceID) + "." + escape(runID) + "." + string(stage) + ".age"
}

// NoteRestore notes that a run has reached a stage, and removes old notes.
func (c *Catalog) NoteRestore(ctx context.Context, instanceID, runID string, stage RestoreStage) error {
	key := noteKey(instanceID, runID, stage)
	if err := c.putText(ctx, key, []byte(stage)); err != nil {
		return err
	}
	notes, err := c.store.list(ctx, restoresFolder)
	own := slices.IndexFunc(notes, func(o object) bool { return o.key == key })
	if own < 0 {
		return err
	}
	for _, note := range notes {
		if notes[own].modified.Sub(note.modified) > notesKeptFor {
			err = errors.Join(err, c.store.remove(ctx, note))
		}
	}
	return err
}

// RestoreStageOf returns the last stage that has been noted of a run.
func (c *Catalog) RestoreStageOf(ctx context.Context, instanceID, runID string) (RestoreStage, error) {
	for _, stage := range []RestoreStage{RestoreDone, RestoreBegun} {
		note, err := c.store.get(ctx, noteKey(instanceID, runID, stage))
		if err == nil {
			return stage, note.Close()
		}
		if !errors.Is(err, errNoObject) {
			return RestoreNotBegun, err
		}
	}
	return RestoreNotBegun, nil
}
