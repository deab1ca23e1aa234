package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
)

// waitTimeout is how long anything may take before the run fails.
const waitTimeout = 2 * time.Minute

// await returns once done says so. It asks at intervals of a hundredth of the
// time waited, which keeps both the error of a timing and the cost of asking small.
func await(ctx context.Context, what string, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	for began := time.Now(); ; {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, ctx.Err())
		case <-time.After(max(time.Millisecond, time.Since(began)/100)):
		}
	}
}

// atOnce makes n calls concurrently, waits for them all, and returns one of their errors.
func atOnce(n int, call func(int) error) error {
	var group errgroup.Group
	for i := range n {
		group.Go(func() error { return call(i) })
	}
	return group.Wait()
}

func both(first, second func() error) error {
	return atOnce(2, func(i int) error { return []func() error{first, second}[i]() })
}

// timed returns the seconds that a call takes.
func timed(call func() error) (float64, error) {
	began := time.Now()
	err := call()
	return time.Since(began).Seconds(), err
}
