package broker

import (
	"context"

	"github.com/epoq-broker/epoq/broker/internal/journal"
)

// Of Broker.Log.
type (
	// A LogQuery selects what was asked for, by time and instance.
	LogQuery = journal.Query
	// A Log says who asked for what, and how it ended. It holds no parameter.
	Log = journal.Log
)

// Log reads git's history.
func (b *Broker) Log(ctx context.Context, q LogQuery) (Log, error) {
	return journal.Read(ctx, b.fleet, q)
}
