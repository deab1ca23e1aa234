package templates

import (
	"io/fs"
	"slices"

	"github.com/epoq-broker/epoq/templates/internal/repofs"
	"github.com/epoq-broker/epoq/templates/record"
)

// LossPath returns the place of the note that an instance's record has vanished or gone back.
func LossPath(id string) string { return lossesDir + "/" + repofs.FileName(id) + ".json" }

// PutLoss writes the note of a loss.
func (e *Edits) PutLoss(loss *record.Loss) error {
	return e.put(LossPath(loss.InstanceID), loss.Encode)
}

// Loss returns the note of an instance's loss, or nil when there is none.
func (r *Reader) Loss(templates fs.FS, id string) (*record.Loss, error) {
	loss, _, err := r.losses.Parse(templates, LossPath(id), record.ParseLoss)
	return loss, err
}

// StandingLoss is Loss, if the instance's record, which may be nil, is still as the loss left it.
func (r *Reader) StandingLoss(templates fs.FS, id string, rec *record.Record) (*record.Loss, error) {
	loss, err := r.Loss(templates, id)
	if loss == nil || !loss.Stands(rec) {
		return nil, err
	}
	return loss, err
}

// Losses returns the notes about the reader's services. Those that cannot be
// read are left out and named in the error, so use the result in any case.
func (r *Reader) Losses(templates fs.FS) ([]*record.Loss, error) {
	losses, err := repofs.ReadAll(templates, lossesDir, func(path string) (*record.Loss, error) {
		loss, _, err := r.losses.Parse(templates, path, record.ParseLoss)
		return loss, err
	})
	return slices.DeleteFunc(losses, func(loss *record.Loss) bool { return !r.Serves(loss.Service) }), err
}
