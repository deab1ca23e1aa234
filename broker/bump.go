package broker

import (
	"io/fs"

	"github.com/epoq-broker/epoq/broker/internal/bump"
)

// Of PlanBump.
type (
	// A BumpOrder says which stemcells and releases to move, and in which services.
	BumpOrder = bump.Order
	// A BumpTarget is one of those, with its new version.
	BumpTarget = bump.Target
	// A Bump is the edits of a working copy that an order needs. Its method Write saves them.
	Bump = bump.Result
)

// PlanBump works out and proves the edits, and changes nothing. It needs no Broker.
func PlanBump(checkout fs.FS, order BumpOrder) (Bump, error) { return bump.Plan(checkout, order) }
