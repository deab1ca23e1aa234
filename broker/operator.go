package broker

import (
	"context"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
)

// AsOperator returns a context in which every change is recorded as an operator's.
// The requests that a Broker serves and the loops that it runs name their own callers.
func AsOperator(ctx context.Context, name string) context.Context {
	return fleet.As(ctx, fleet.Caller{Operator: name})
}
