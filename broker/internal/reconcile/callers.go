package reconcile

import (
	"crypto/rand"
	"maps"
	"sync"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
)

// A caller is what this replica remembers of its requests to the nested broker of one instance.
type caller struct {
	lifecycle.Caller
	// first says that no request can have made the instance there yet. Only then
	// does a 409 show that the broker has something else under its id.
	first bool
	used  time.Time
}

// callers outlive a step, so that a replica need not wait out its own claim when the next operation begins.
type callers struct {
	mu   sync.Mutex
	byID map[string]caller
}

// take removes an instance's caller, or makes one. Two steps at once thus never share a claim.
func (c *callers) take(id string) caller {
	c.mu.Lock()
	defer c.mu.Unlock()
	known, found := c.byID[id]
	delete(c.byID, id)
	if !found {
		known.Claim = rand.Text()
	}
	return known
}

// keep stores a caller, and forgets those whose claims have long run out.
func (c *callers) keep(id string, kept caller, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byID == nil {
		c.byID = map[string]caller{}
	}
	maps.DeleteFunc(c.byID, func(_ string, old caller) bool { return now.Sub(old.used) > 2*lifecycle.LateCall })
	kept.used = now
	c.byID[id] = kept
}
