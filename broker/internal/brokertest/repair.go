package brokertest

import (
	"github.com/epoq-broker/epoq/broker"
)

// RefusesRollback checks that a rollback fails for the given reason, and changes nothing.
func (r *Replica) RefusesRollback(id, why string) {
	r.T.Helper()
	before := r.Tips()
	_, err := r.Broker.Instances.Rollback(r.T.Context(), id, broker.RepairOptions{})
	r.FailsWith(err, why)
	if r.Tips() != before {
		r.T.Fatal("a refusal wrote to git")
	}
}
