package lifecycle

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/completion"
)

// An OnDemandToken is what matters of the JSON that the on-demand broker gave as an operation.
type OnDemandToken struct {
	Task int    `json:"BoshTaskID"`
	Type string `json:"OperationType"`
	// ContextID labels all its tasks, if it has errands.
	ContextID string `json:"BoshContextID"`
	Errands   []struct{ Name string }
}

// ParseOnDemandToken reports false for anything else.
func ParseOnDemandToken(text string) (token OnDemandToken, ok bool) {
	if !strings.HasPrefix(text, "{") || json.Unmarshal([]byte(text), &token) != nil {
		return OnDemandToken{}, false
	}
	return token, token.Task > 0 && token.Type != ""
}

// Deletes reports whether the operation is a delete.
func (t OnDemandToken) Deletes() bool { return t.Type == "delete" || t.Type == "force-delete" }

// Status judges the operation by the states of its tasks, on a deployment that the director has. That broker
// started each task when a poll saw the one before it done, so a task that has not begun never will.
func (t OnDemandToken) Status(tasks []completion.State) completion.Status {
	failed := func(why string) completion.Status {
		return completion.Status{State: completion.Failed, Description: "The service's earlier broker began this operation, " + why}
	}
	expected := 1
	if t.ContextID != "" {
		expected += max(len(t.Errands), 1) // its oldest versions name their one errand otherwise
	}
	switch {
	case slices.Contains(tasks, completion.InProgress):
		return completion.Status{State: completion.InProgress, Description: "Waiting for a task of the service's earlier broker."}
	case t.Deletes():
		return failed("and the instance is still there. Delete it again once the service's operator has moved it to this broker.")
	case len(tasks) == 0:
		return failed("and how it ended is no longer known. Ask the service's operator.")
	case slices.Contains(tasks, completion.Failed):
		return failed(fmt.Sprintf("and it failed. The service's operator can look at task %d.", t.Task))
	case len(tasks) < expected:
		return failed("and it was deployed, but not all of its errands were run. Ask the service's operator.")
	}
	return completion.Status{State: completion.Succeeded, Description: "The instance is ready."}
}
