package main

import (
	"context"
	"fmt"
)

// putsPerClient keeps the broker's queue full for several batches, while the
// fleet grows by no more than about a quarter.
const putsPerClient = 4

// measureBurst takes each sample on new copies of the fleet. Every client sends putsPerClient distinct
// PUTs, which are checked as in measurePut. Then git pushes prepared commits of the same files to the
// templates repository, one at a time. Its rate comes from the median push.
func (l *lab) measureBurst(ctx context.Context) ([]row, error) {
	prepared, commits, err := l.prepareCommits(ctx)
	if err != nil {
		return nil, err
	}
	var ours, theirs samples
	for range l.samples {
		rate, err := l.sampleBurst(ctx)
		if err != nil {
			return nil, err
		}
		ours = append(ours, rate)
		if rate, err = l.samplePushes(ctx, prepared, commits); err != nil {
			return nil, err
		}
		theirs = append(theirs, rate)
	}
	l.say("Epoq %s, git push %s", ours.span(perSecond), theirs.span(perSecond))
	return []row{{
		measure: fmt.Sprintf("%d concurrent PUTs, at %s", l.clients, thousands(l.medium)),
		epoq:    perSecond(ours.median()) + ", none refused",
		against: perSecond(theirs.median()) + ", serial `git push`",
		verdict: atLeast(ours.median()/theirs.median(), 12),
	}}, nil
}

// sampleBurst returns the PUTs per second of a new broker on a new copy of the fleet.
func (l *lab) sampleBurst(ctx context.Context) (rate float64, err error) {
	s, err := l.fleet(ctx, l.medium, "burst")
	if err != nil {
		return 0, err
	}
	receipts := make([]receipt, l.clients*putsPerClient)
	err = l.withBroker(ctx, s, func(b *broker) error {
		if _, err := b.create(ctx, instance(l.medium+len(receipts))); err != nil { // to warm up
			return err
		}
		took, err := timed(func() error {
			return atOnce(l.clients, func(client int) (err error) {
				for n := client; n < len(receipts) && err == nil; n += l.clients {
					_, receipts[n], err = timedPut(ctx, b, s, instance(l.medium+n))
				}
				return err
			})
		})
		rate = float64(len(receipts)) / took
		return err
	})
	if err != nil {
		return 0, err
	}
	return rate, s.verify(ctx, l.seedSnapshot.accepted, receipts)
}

// prepareCommits makes the templates commits of some new instances, and pushes none.
func (l *lab) prepareCommits(ctx context.Context) (c clone, commits []string, err error) {
	s, err := l.fleet(ctx, l.medium, "prepared")
	if err != nil {
		return "", nil, err
	}
	if c, err = newClone(ctx, s.templates); err != nil {
		return "", nil, err
	}
	l.settleDisk()
	for n := range 2 * l.samples {
		if err := c.commit(ctx, l.seedSnapshot.accepted.templates.of(instance(l.medium+n))); err != nil {
			return "", nil, err
		}
		id, err := git(ctx, string(c), "rev-parse", "HEAD")
		if err != nil {
			return "", nil, err
		}
		commits = append(commits, id)
	}
	return c, commits, nil
}

// samplePushes returns the rate at which git pushes commits, one at a time, to
// a new copy of the fleet.
func (l *lab) samplePushes(ctx context.Context, c clone, commits []string) (rate float64, err error) {
	s, err := l.fleet(ctx, l.medium, "push")
	if err != nil {
		return 0, err
	}
	var pushes samples
	for _, id := range commits {
		took, err := timed(func() error {
			return c.run(ctx, []string{"push", "--quiet", s.templates.url, id + ":refs/heads/main"})
		})
		if err != nil {
			return 0, err
		}
		if tip, err := s.templates.tip(); err != nil {
			return 0, err
		} else if tip != id {
			return 0, fmt.Errorf("git pushed %s, but the branch is at %s", id, tip)
		}
		pushes = append(pushes, took)
	}
	return 1 / pushes.median(), nil
}
