package templates

import (
	"io/fs"

	"github.com/epoq-broker/epoq/templates/internal/repofs"
	"github.com/epoq-broker/epoq/templates/record"
)

func actionsOf(instanceID string) string {
	return ".epoq/actions/" + repofs.ShardedName(instanceID) + ".json"
}

// Actions returns what tenants did on an instance's dashboard. It is never nil, and the caller may change it.
func (r *Reader) Actions(templates fs.FS, instanceID string) (*record.Actions, error) {
	actions, _, err := repofs.Parse(templates, actionsOf(instanceID), record.ParseActions)
	if actions == nil {
		actions = &record.Actions{}
	}
	actions.InstanceID = instanceID
	return actions, err
}

// PutActions writes an instance's actions.
func (e *Edits) PutActions(actions *record.Actions) error {
	return e.put(actionsOf(actions.InstanceID), actions.Encode)
}
