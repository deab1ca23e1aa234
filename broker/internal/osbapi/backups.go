package osbapi

import (
	"bytes"
	"encoding/json"
	"net/http"

	"github.com/epoq-broker/epoq/broker/internal/archive"
	"github.com/epoq-broker/epoq/broker/internal/extension"
	"github.com/epoq-broker/epoq/broker/internal/runs"
	"github.com/epoq-broker/epoq/broker/lifecycle"
)

func (a *API) serveBackups(w http.ResponseWriter, r *http.Request, t extension.Target) error {
	if r.Method != http.MethodGet {
		return wrongMethod
	}
	own, err := a.Runs.Archive.List(r.Context(), t.Record)
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, struct {
		Backups []archive.Listed `json:"backups"`
	}{archive.ForTenant(own)})
	return nil
}

// restoreIn reads the body of a request for a restore. It must name a backup, since nobody is asked to confirm.
func restoreIn(t extension.Target, body []byte) (restore runs.Restore, _ error) {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if decoder.Decode(&restore) != nil || decoder.More() || restore.Backup == "" {
		return restore, lifecycle.Refuse(lifecycle.InvalidRequest,
			`A restore replaces the instance's data. Send {"backup": ID} or {"backup": "latest"}, and "skip_backup": true to take no backup first.`)
	}
	return restore, t.View.RefuseMixedBackups(t.Service)
}
