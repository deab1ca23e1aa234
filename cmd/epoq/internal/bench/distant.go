package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// distance is the length of a round trip to a git host that is not next door.
const distance = 20 * time.Millisecond

// measureDistant is measurePut at the medium fleet, with each round trip to git delayed
// for both sides. There is no TLS, and no limit on bandwidth. It has no target.
func (l *lab) measureDistant(ctx context.Context) ([]row, error) {
	l.distant.Store(true)
	defer l.distant.Store(false)
	ours, theirs, err := l.samplePuts(ctx, l.medium, 3*l.samples)
	if err != nil {
		return nil, err
	}
	l.say("Epoq %s, baseline %s", ours.span(duration), theirs.span(duration))
	return []row{{
		measure: fmt.Sprintf("PUT until both repositories have it, at %s, with git %d ms away", thousands(l.medium), distance.Milliseconds()),
		epoq:    duration(ours.median()),
		against: duration(theirs.median()) + ", COAB's method",
		verdict: verdict{ratio: roundedDown(theirs.median() / ours.median())},
	}}, nil
}

// connectionUsed is the key, in a request's context, of whether its connection has had a request.
type connectionUsed struct{}

func withConnection(ctx context.Context, _ net.Conn) context.Context {
	return context.WithValue(ctx, connectionUsed{}, new(atomic.Bool))
}

// roundTrips counts one for a request, and one more for TCP's handshake if it is its connection's first.
func roundTrips(r *http.Request) int {
	if r.Context().Value(connectionUsed{}).(*atomic.Bool).Swap(true) {
		return 1
	}
	return 2
}
