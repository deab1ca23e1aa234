// Package background has what the broker's loops share: their pace, their
// retries, and keeping a fault in one piece of work from ending the process.
package background

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/jpillora/backoff"

	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates/repos"
)

// Tick is how often a loop looks for deadlines and retries that have come due. Only the
// simulation changes it, before any loop runs: on virtual time idle looks are most of the work.
var Tick = 250 * time.Millisecond

const (
	// StepTimeout bounds one piece of work.
	StepTimeout = 45 * time.Second
	// LongestRetry is the usual limit of Backoff.
	LongestRetry = 10 * time.Second
)

// Backoff returns how long to wait after a number of failed tries, which is at least 1.
func Backoff(tries int, limit time.Duration) time.Duration {
	return (&backoff.Backoff{Min: 200 * time.Millisecond, Max: limit}).ForAttempt(float64(tries - 1))
}

// RetryAfter is Backoff for work that commits. What git declines waits longer, since
// each try holds up the other commits of its batch.
func RetryAfter(tries int, err error) time.Duration {
	if errors.Is(err, gitstore.ErrDeclined) {
		return Backoff(tries, 2*time.Minute)
	}
	return Backoff(tries, LongestRetry)
}

// Rest returns how long a loop pauses after a scan that began at start, so that
// scanning takes a twentieth of one core however fast commits come.
func Rest(start time.Time) time.Duration { return 19 * time.Since(start) }

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Watch calls scan until ctx ends: after each commit, each signal on wake, and each
// Tick. scan returns how long to rest first, which is cut to two seconds.
func Watch(ctx context.Context, stores repos.Stores, wake <-chan struct{}, scan func() (rest time.Duration)) {
	for ctx.Err() == nil {
		templates, secrets, models := stores.Templates.Changed(), stores.Secrets.Changed(), stores.Models.Changed()
		Sleep(ctx, min(scan(), 2*time.Second))
		select {
		case <-ctx.Done():
		case <-templates:
		case <-secrets:
		case <-models:
		case <-wake:
		case <-time.After(Tick):
		}
	}
}

// Recover returns a panic in work as an error.
func Recover(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return work()
}

// Unreadable remembers which files a loop has logged as unreadable. The zero value is ready.
type Unreadable struct{ logged map[string]bool }

// Log logs the problems that the last call did not have. It skips nil.
func (u *Unreadable) Log(log *slog.Logger, problems ...error) {
	current := map[string]bool{}
	for _, problem := range problems {
		if problem == nil {
			continue
		}
		current[problem.Error()] = true
		if !u.logged[problem.Error()] {
			log.Error("a file in git cannot be read; `epoq doctor` says what to do", "error", problem)
		}
	}
	u.logged = current
}
