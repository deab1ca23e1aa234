package archive

import (
	"time"

	"github.com/epoq-broker/epoq/operators/backups"
)

// A Listed is a backup as its tenant sees it.
type Listed struct {
	ID       string         `json:"id"`
	Reason   backups.Reason `json:"reason"`
	Started  time.Time      `json:"started_at"`
	Finished time.Time      `json:"finished_at"`
	// Size is that of the data in bytes, before it was compressed.
	Size    int64  `json:"size"`
	Plan    string `json:"plan,omitempty"`
	Version string `json:"version,omitempty"`
}

// ForTenant returns what a tenant may see of some backups. It is never nil.
func ForTenant(own []backups.Backup) []Listed {
	listed := make([]Listed, len(own))
	for n, b := range own {
		listed[n] = Listed{ID: b.ID, Reason: b.Reason, Started: b.Started, Finished: b.Finished, Size: b.Size(), Plan: b.Plan, Version: b.Version}
	}
	return listed
}
