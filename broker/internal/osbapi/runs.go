package osbapi

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/extension"
	"github.com/epoq-broker/epoq/broker/internal/openapi"
	"github.com/epoq-broker/epoq/broker/internal/runs"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

func (a *API) serveRuns(w http.ResponseWriter, r *http.Request, t extension.Target, request openapi.Request) error {
	id, name, steps := t.Record.InstanceID, t.Extension.Name(), request.Steps
	if t.Extension.Transfer != "" && slices.Equal(steps, []string{"backups"}) {
		return a.serveBackups(w, r, t)
	}
	if len(steps) == 0 || len(steps) > 2 || steps[0] != "runs" {
		return lifecycle.Refuse(lifecycle.NotFound, "The extension has no such route.")
	}
	var run runs.Run
	var err error
	switch all := len(steps) == 1; {
	case all && r.Method == http.MethodPost:
		return a.servePostRun(w, r, t, request.Body)
	case all && r.Method == http.MethodGet:
		var body struct {
			Runs []runs.Run `json:"runs"`
		}
		if body.Runs, err = runs.List(t.View, id); err == nil {
			body.Runs = slices.DeleteFunc(body.Runs, func(run runs.Run) bool { return run.Extension != name })
			writeJSON(w, http.StatusOK, body)
		}
		return err
	case !all && r.Method == http.MethodGet:
		run, err = runs.Fetch(t, steps[1])
	case !all && r.Method == http.MethodDelete:
		run, err = a.Runs.Cancel(r.Context(), t, steps[1])
	default:
		return wrongMethod
	}
	if err == nil {
		writeJSON(w, http.StatusOK, run)
	}
	return err
}

func refuseArguments(body []byte) error {
	var arguments map[string]json.RawMessage
	if len(bytes.TrimSpace(body)) > 0 && (json.Unmarshal(body, &arguments) != nil || len(arguments) > 0) {
		return lifecycle.Refuse(lifecycle.InvalidRequest, "This extension takes no arguments: send no body, or {}.")
	}
	return nil
}

func (a *API) servePostRun(w http.ResponseWriter, r *http.Request, t extension.Target, body []byte) (err error) {
	o := runs.Order{InstanceID: t.Record.InstanceID, Extension: t.Extension.Name()}
	if t.Extension.Transfer == record.Restore {
		o.Restore, err = restoreIn(t, body)
	} else {
		err = refuseArguments(body)
	}
	if err != nil {
		return err
	}
	_, o.User = originator(r.Header.Get(identityHeader))
	run, err := a.Runs.Start(r.Context(), o)
	if err == nil {
		w.Header().Set("Location", "/v2/service_instances/"+o.InstanceID+"/extensions/"+o.Extension+"/runs/"+run.ID)
		writeJSON(w, http.StatusAccepted, run)
	}
	return err
}
