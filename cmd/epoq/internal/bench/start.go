package main

import (
	"context"
	"fmt"
)

// measureStart times starts of the process until /readyz says yes, in turn with bare clones of depth 1
// of both repositories.
func (l *lab) measureStart(ctx context.Context) ([]row, error) {
	s, err := l.fleet(ctx, l.large, "start")
	if err != nil {
		return nil, err
	}
	var ours, theirs samples
	for n := range l.samples {
		err := l.withBroker(ctx, s, func(b *broker) error {
			ours = append(ours, b.startup)
			return b.pollEach(ctx, l.operations(1))
		})
		if err != nil {
			return nil, err
		}
		cloning := func(r repository) func() error {
			return func() error {
				_, err := git(ctx, "", "clone", "--quiet", "--template=", "--bare", "--depth=1", r.url, fmt.Sprint(r.dir, "-clone-", n))
				return err
			}
		}
		// At once, because that is how the broker fetches them.
		took, err := timed(func() error { return both(cloning(s.templates), cloning(s.secrets)) })
		if err != nil {
			return nil, err
		}
		theirs = append(theirs, took)
	}
	l.say("Epoq %s, git clone %s", ours.span(duration), theirs.span(duration))
	return []row{{
		measure: "Start until `/readyz`, at " + thousands(l.large),
		epoq:    duration(ours.median()),
		against: duration(theirs.median()) + ", shallow clones of both",
		verdict: atMost(ours.median()/theirs.median(), 3),
	}}, nil
}
