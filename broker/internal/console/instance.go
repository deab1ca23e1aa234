package console

import (
	"net/http"
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/archive"
	"github.com/epoq-broker/epoq/broker/internal/doctor"
	"github.com/epoq-broker/epoq/broker/internal/runs"
	"github.com/epoq-broker/epoq/broker/lifecycle"
)

// An instance is one's detail, with what the store has of it.
type instance struct {
	doctor.Detail
	// Backups is nil if its service takes none.
	Backups *storedBackups `json:"backups,omitempty"`
}

type storedBackups struct {
	// List is newest first. It says nothing while Late, and may lack some with a Problem.
	List    []archive.Listed `json:"list"`
	Late    bool             `json:"late,omitempty"`
	Problem string           `json:"problem,omitempty"`
}

func (c *console) instanceOf(latest *reading, r *http.Request) (instance, error) {
	detail, err := latest.Show(r.PathValue("ref"))
	if err != nil {
		return instance{}, err
	}
	shown := instance{Detail: detail}
	if preview, has := latest.Backups(r.Context(), c.doctor.Backups, detail.InstanceID); has {
		shown.Backups = &storedBackups{List: archive.ForTenant(preview.Backups), Late: preview.Late}
		if preview.Err != nil {
			shown.Backups.Problem = lifecycle.Explain(preview.Err).Error()
		}
	}
	return shown, nil
}

func (b storedBackups) Newest() []archive.Listed { return b.List[:min(len(b.List), shown)] }
func (b storedBackups) Older() []archive.Listed  { return b.List[len(b.Newest()):] }

func (i instance) busy() bool {
	if i.InProgress() || i.Backups != nil && i.Backups.Late {
		return true
	}
	return slices.ContainsFunc(i.Runs, func(run runs.Summary) bool { return run.Finished.IsZero() })
}
