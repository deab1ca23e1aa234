package databases

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	maxConnections = 4
	idleTime       = 3 * time.Second
)

// Pool keeps a few connections to each server, for a few idle seconds. A server that hangs holds
// up no other. The zero value is ready to use.
//
// The drivers' own pools cannot do this job: a connection to PostgreSQL is to one database, and
// the limit is for all the databases of a server together.
type Pool struct {
	mu      sync.Mutex
	servers map[Server]*connections
}

// connections are those to one server.
type connections struct {
	turns   chan struct{} // holds a token for each caller that may use a connection
	callers int           // those that have a turn, or wait for one
	idle    []*connection // the oldest first
}

// take waits for a turn at a server, which the caller must end with giveBack.
// It returns an idle connection to the database, or nil if the caller is to open one.
func (p *Pool) take(ctx context.Context, s Server, database string) (*connection, error) {
	server := p.join(s)
	select {
	case server.turns <- struct{}{}:
	case <-ctx.Done():
		p.leave(s)
		return nil, ctx.Err()
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	for i, conn := range slices.Backward(server.idle) {
		if conn.database == database {
			return server.takeIdle(i), nil
		}
	}
	if len(server.idle)+len(server.turns) > maxConnections {
		go server.takeIdle(0).close()
	}
	return nil, nil
}

// giveBack ends a turn, and keeps the connection unless it is nil.
func (p *Pool) giveBack(s Server, conn *connection) {
	p.mu.Lock()
	server := p.servers[s]
	if conn != nil {
		server.idle = append(server.idle, conn)
		conn.expiry = time.AfterFunc(idleTime, func() { p.expire(s, conn) })
	}
	<-server.turns
	p.mu.Unlock()
	p.leave(s)
}

func (p *Pool) expire(s Server, conn *connection) {
	server := p.join(s)
	defer p.leave(s)
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(server.idle, conn); i >= 0 {
		go server.takeIdle(i).close()
	}
}

func (p *Pool) join(s Server) *connections {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.servers == nil {
		p.servers = map[Server]*connections{}
	}
	if p.servers[s] == nil {
		p.servers[s] = &connections{turns: make(chan struct{}, maxConnections)}
	}
	p.servers[s].callers++
	return p.servers[s]
}

// leave forgets a server, and its password, once nothing needs it.
func (p *Pool) leave(s Server) {
	p.mu.Lock()
	defer p.mu.Unlock()
	server := p.servers[s]
	server.callers--
	if server.callers == 0 && len(server.idle) == 0 {
		delete(p.servers, s)
	}
}

func (c *connections) takeIdle(i int) *connection {
	conn := c.idle[i]
	conn.expiry.Stop()
	c.idle = slices.Delete(c.idle, i, i+1)
	return conn
}
