package instances

import (
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
)

// RefusesDelete reports whether an operator's delete would be refused, as for an instance's children.
// That the director's clock has not been read is no refusal: the command reads it first.
func (c *Controller) RefusesDelete(v fleet.View, i lifecycle.Instance, skip lifecycle.Skips) bool {
	_, err := c.decideOperatorDelete(v, i, i.Record.InstanceID, skip)
	return err != nil && !lifecycle.Is(err, lifecycle.Unavailable)
}
