package record

import (
	"time"

	"github.com/epoq-broker/epoq/completion"
)

// A NestedCall is what git knows of the requests that change an instance at its nested broker.
// It is zero once all of them are known to have ended.
type NestedCall struct {
	// Epoq is the operation for which they were sent.
	Epoq completion.Epoq `json:"epoq"`
	// Claim is a random token of the replica that may send them, and Claimed is when it last said so.
	Claim   string    `json:"claim,omitempty"`
	Claimed time.Time `json:"claimed,omitzero"`
	// Accepted says that the broker has answered 202, with Operation as the thing to poll.
	Accepted  bool   `json:"accepted,omitempty"`
	Operation string `json:"operation,omitempty"`
	// LandsBy is until when a request that got no answer may still take effect.
	LandsBy time.Time `json:"lands_by,omitzero"`
}
