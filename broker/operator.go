package broker

import (
	"context"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/gitstore"
)

// AsOperator returns a context in which every change is recorded as an operator's.
// The requests that a Broker serves and the loops that it runs name their own callers.
func AsOperator(ctx context.Context, name string) context.Context {
	return fleet.As(ctx, fleet.Caller{Operator: name})
}

// SignReport makes the commit of `epoq report` name its instance and the context's caller, for the log.
func SignReport(ctx context.Context, id string, change gitstore.Change) gitstore.Change {
	fleet.ReportTrailer.AddTo(&change, id)
	return fleet.CallerOf(ctx).Signed(change)
}
