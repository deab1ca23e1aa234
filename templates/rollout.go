package templates

import (
	"io/fs"
	"path"
	"strings"

	"github.com/epoq-broker/epoq/templates/internal/repofs"
	"github.com/epoq-broker/epoq/templates/record"
)

const rolloutsDir = ".epoq/rollouts"

func rolloutPath(svc string) string { return rolloutsDir + "/" + svc + ".json" }

// PutRollout writes a rollout's record.
func (e *Edits) PutRollout(r record.Rollout) error {
	return e.put(rolloutPath(r.Service), r.Encode)
}

// Rollout returns the record of a service's latest rollout, or nil when there has been none.
func (r *Reader) Rollout(templates fs.FS, svc string) (*record.Rollout, error) {
	if !r.Serves(svc) {
		return nil, nil
	}
	return readRollout(templates, svc)
}

// StartedWith returns the other rollouts that were started together with one and
// have not been replaced, even those that another broker serves.
func (r *Reader) StartedWith(templates fs.FS, one record.Rollout) (others []*record.Rollout, _ error) {
	for _, svc := range one.Together {
		if svc == one.Service {
			continue
		}
		other, err := readRollout(templates, svc)
		if err != nil {
			return nil, err
		}
		if other != nil && other.Started.Equal(one.Started) {
			others = append(others, other)
		}
	}
	return others, nil
}

func readRollout(templates fs.FS, svc string) (*record.Rollout, error) {
	if !repofs.PlainName.MatchString(svc) {
		return nil, nil
	}
	rollout, _, err := repofs.Parse(templates, rolloutPath(svc), func(data []byte) (*record.Rollout, error) { return record.ParseRollout(data, svc) })
	return rollout, err
}

// Rollouts returns the latest rollout of each of the reader's services. Those
// that cannot be read are left out and named in the error, so use the result in any case.
func (r *Reader) Rollouts(templates fs.FS) ([]*record.Rollout, error) {
	return repofs.ReadAll(templates, rolloutsDir, func(file string) (*record.Rollout, error) {
		return r.Rollout(templates, strings.TrimSuffix(path.Base(file), ".json"))
	})
}
