package outbound

import "sync"

// maxServerCalls is how many requests may wait for one server. Each holds one of
// the replica's places for requests, which a server that hangs must not use up.
const maxServerCalls = 128

// Calls counts those under way. The zero value is ready.
type Calls struct {
	mu   sync.Mutex
	open map[callee]int
}

// A callee is an instance at a server, or with no id the whole server.
type callee struct{ server, instanceID string }

// Begin counts a call until end is called, unless the server has too many, or the instance has its most.
func (c *Calls) Begin(server, instanceID string, most int) (end func(), ok bool) {
	instance, whole := callee{server, instanceID}, callee{server: server}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open[instance] >= most || c.open[whole] >= maxServerCalls {
		return nil, false
	}
	if c.open == nil {
		c.open = map[callee]int{}
	}
	c.open[instance]++
	c.open[whole]++
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, key := range []callee{instance, whole} {
			if c.open[key]--; c.open[key] == 0 {
				delete(c.open, key)
			}
		}
	}, true
}
