package secret

import (
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// CanMove reports whether a record has a secret in clear, which its next deploy would move to CredHub.
func (vs *Vaults) CanMove(rec *record.Record, svc *service.Service) bool {
	if v, err := vs.Of(rec); err != nil || v.CredHub == nil {
		return false
	}
	var trial Sealer
	trial.Instance(lifecycle.Instance{Record: rec}, svc)
	return len(trial.drafts) > 0
}
