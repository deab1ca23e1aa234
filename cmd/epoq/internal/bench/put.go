package main

import (
	"context"
	"errors"
	"fmt"
)

// warmUps are the first samples of the broker and of the baseline, which do not count.
const warmUps = 2

// measurePut times creates by the broker and by the baseline, in turn. Both branches' tips are read
// when an answer arrives, and must hold every file of the instance.
func (l *lab) measurePut(ctx context.Context) (rows []row, err error) {
	for _, fleet := range []struct {
		size, samples int
		target        float64
	}{{l.small, 3 * l.samples, 4}, {l.medium, 3 * l.samples, 8}, {l.large, l.samples, 12}} {
		ours, theirs, err := l.samplePuts(ctx, fleet.size, fleet.samples)
		if err != nil {
			return nil, fmt.Errorf("at %d instances: %w", fleet.size, err)
		}
		l.say("at %s: Epoq %s, baseline %s", thousands(fleet.size), ours.span(duration), theirs.span(duration))
		rows = append(rows, row{
			measure: "PUT until both repositories have it, at " + thousands(fleet.size),
			epoq:    duration(ours.median()),
			against: duration(theirs.median()) + ", COAB's method",
			verdict: atLeast(theirs.median()/ours.median(), fleet.target),
		})
	}
	return rows, nil
}

// samplePuts has the broker and the baseline create the same instances, in turn.
func (l *lab) samplePuts(ctx context.Context, size, count int) (ours, theirs samples, err error) {
	ourSite, err := l.fleet(ctx, size, "put")
	if err != nil {
		return nil, nil, err
	}
	theirSite, err := l.fleet(ctx, size, "baseline")
	if err != nil {
		return nil, nil, err
	}
	coab, err := newBaseline(ctx, theirSite)
	if err != nil {
		return nil, nil, err
	}
	l.settleDisk()
	accepted := l.seedSnapshot.accepted
	var ourReceipts, theirReceipts []receipt
	err = l.withBroker(ctx, ourSite, func(b *broker) error {
		for n := range warmUps + count {
			i := instance(size + n)
			took, got, err := timedPut(ctx, b, ourSite, i)
			if err != nil {
				return err
			}
			ours, ourReceipts = append(ours, took), append(ourReceipts, got)

			same := contents{accepted.templates.of(i), accepted.secrets.of(i)}
			if took, err = timed(func() error { return coab.create(ctx, same) }); err != nil {
				return err
			}
			if got, err = theirSite.receipt(i); err != nil {
				return err
			}
			theirs, theirReceipts = append(theirs, took), append(theirReceipts, got)
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	err = errors.Join(ourSite.verify(ctx, accepted, ourReceipts), theirSite.verify(ctx, accepted, theirReceipts))
	if err == nil && !l.keep {
		err = coab.remove()
		l.settleDisk()
	}
	return ours[warmUps:], theirs[warmUps:], err
}

func timedPut(ctx context.Context, b *broker, s site, i instance) (seconds float64, r receipt, err error) {
	seconds, err = timed(func() error {
		_, err := b.create(ctx, i)
		return err
	})
	if err == nil {
		r, err = s.receipt(i)
	}
	return seconds, r, err
}
