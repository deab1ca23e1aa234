package assess

import (
	"io/fs"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates"
)

// Files are one state of the repositories, in memory.
type Files struct {
	Reader             *templates.Reader
	Templates, Secrets fs.FS
	// Models may be nil. Then an instance has no overrides.
	Models fs.FS
}

// WithValues adds what an instance's record does not know of the values that it runs
// with: those of the director's marker, that a restore has taken later ones, and its overrides.
func (f Files) WithValues(i lifecycle.Instance) (_ lifecycle.Instance, err error) {
	rec := i.Record
	if i.NeedsMarked() {
		if i.Marked, err = f.Reader.Marked(f.Secrets, rec.Deployment, rec.Desired); err != nil {
			return i, err
		}
	}
	if f.Models != nil {
		i.Overrides, i.OverridesErr = f.Reader.Overrides(f.Models, rec.InstanceID)
	}
	loss, err := f.Reader.LossOf(f.Templates, f.Secrets, rec.InstanceID, rec)
	if loss != nil {
		i.Loss = loss
	}
	return i, err
}
