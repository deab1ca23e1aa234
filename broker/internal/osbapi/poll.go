package osbapi

import (
	"context"
	"errors"
	"net/http"

	"github.com/go-chi/chi/v5"
	"github.com/pivotal-cf/brokerapi/v11/domain"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

type pollResponse struct {
	State            completion.State `json:"state"`
	Description      string           `json:"description,omitempty"`
	InstanceUsable   *bool            `json:"instance_usable,omitempty"`
	UpdateRepeatable *bool            `json:"update_repeatable,omitempty"`
}

// servePoll answers an instance's last_operation.
func (a *API) servePoll(w http.ResponseWriter, r *http.Request) {
	i, found, err := a.Instances.Poll(r.Context(), chi.URLParam(r, "instance_id"), r.URL.Query().Get("operation"))
	if err != nil {
		if answer := stateOf(r.Context()).answerTo(err); answer.status == http.StatusGone {
			writeJSON(w, answer.status, struct{}{})
		} else {
			answer.write(w)
		}
		return
	}
	response := pollResponse{State: found.State, Description: found.Description}
	switch failed := found.State == completion.Failed; {
	case found.State == completion.InProgress:
		w.Header().Set("Retry-After", retryAfter)
	case failed && found.Token.Kind == record.Update:
		response.InstanceUsable, response.UpdateRepeatable = new(true), new(true)
	case failed && found.Token.Kind == record.Delete:
		response.InstanceUsable = new(i.Record.Nested != record.Deprovisioned)
	}
	writeJSON(w, http.StatusOK, response)
}

// LastOperation completes the library's interface. Its route goes to servePoll.
func (osb) LastOperation(context.Context, string, domain.PollDetails) (domain.LastOperation, error) {
	return domain.LastOperation{}, errors.ErrUnsupported
}
