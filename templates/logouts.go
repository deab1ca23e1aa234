package templates

import (
	"io/fs"

	"github.com/epoq-broker/epoq/templates/internal/repofs"
	"github.com/epoq-broker/epoq/templates/record"
)

const logoutsPath = ".epoq/logouts.json"

// Logouts returns the recent logouts from the dashboards. The caller may change them.
func (r *Reader) Logouts(templates fs.FS) ([]record.Logout, error) {
	logouts, _, err := repofs.Parse(templates, logoutsPath, record.ParseLogouts)
	if logouts == nil {
		return nil, err
	}
	return logouts.List, err
}

// PutLogouts writes the recent logouts.
func (e *Edits) PutLogouts(list []record.Logout) error {
	return e.put(logoutsPath, (&record.Logouts{List: list}).Encode)
}
