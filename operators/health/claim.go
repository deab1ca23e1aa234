package health

import (
	"context"
	"errors"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// usualLook is how long a look takes on a real director. It stands in until a round has been timed.
const usualLook = 500 * time.Millisecond

var errClaimLost = errors.New("another replica has the round")

// claimIn returns the director's round, or nil if there is none that makes sense. Such a one is
// replaced, unless a newer Epoq wrote it.
func (w *Watcher) claimIn(v repos.View) (*record.Round, error) {
	claim, err := w.source.Reader.Round(v.Secrets, w.name)
	if errors.Is(err, completion.ErrNewerFormat) {
		return nil, err
	}
	return claim, nil
}

// stretched returns the interval for rounds that take a time. It leaves the director's worker
// free for half of the time, and lets another replica finish a round before anything is unseen.
func (w *Watcher) stretched(took time.Duration) time.Duration {
	return max(w.interval, 2*took.Round(time.Millisecond))
}

// due returns when the next round begins. It has come if the last one's time is from a wrong clock.
func (w *Watcher) due(claim *record.Round) time.Time {
	if w.isInFuture(claim.Seen) {
		return time.Time{}
	}
	return claim.Seen.Add(w.stretched(time.Duration(claim.Took)))
}

func (w *Watcher) isInFuture(t time.Time) bool { return t.Sub(w.now()) > lifecycle.SkewTolerance }

// grace is how long after a round is due the others wait for its end.
func (w *Watcher) grace(claim *record.Round) time.Duration {
	const (
		slack = time.Minute
		least = 5 * time.Second // for git
	)
	took := time.Duration(claim.Took)
	return max(min(3*took+slack, w.stretched(took)), least)
}

// expiry returns when another replica may take over. Clocks that differ
// only make two replicas look at once, or a round late.
func (w *Watcher) expiry(claim *record.Round) time.Time {
	switch {
	case w.isInFuture(claim.Written):
		return time.Time{}
	case claim.UnderWay:
		return claim.Written.Add(max(time.Duration(claim.Interval), w.grace(claim)))
	}
	return w.due(claim).Add(w.grace(claim))
}

func (w *Watcher) isFree(claim *record.Round) bool {
	return claim == nil || w.now().After(w.expiry(claim))
}

// takeOver claims the round if nobody holds it, and there is something to look at.
func (w *Watcher) takeOver(ctx context.Context, v repos.View, claim *record.Round) (idle bool, _ error) {
	w.round, w.followUps = nil, nil
	if !w.isFree(claim) || w.now().Before(w.nextSearch) {
		return true, nil
	}
	w.nextSearch = w.now().Add(w.pace())
	r := w.newRound(v)
	if r == nil {
		return true, nil
	}
	err := w.commit(ctx, "Claim the health checks of the director "+w.name, nil, func(claim *record.Round) (*record.Round, error) {
		if !w.isFree(claim) && claim.Holder != w.token { // the answer to a push may have been lost
			return nil, errClaimLost
		}
		next := record.Round{Since: r.began}
		if claim != nil && !w.isInFuture(claim.Written) {
			next = *claim
		}
		return w.underWay(next, r), nil
	})
	if errors.Is(err, errClaimLost) {
		return true, nil
	}
	if err == nil {
		w.round = r
	}
	return false, err
}

// underWay returns a claim for a round that has not ended.
func (w *Watcher) underWay(claim record.Round, r *round) *record.Round {
	expected := max(time.Duration(claim.Took), r.took)
	if claim.Seen.IsZero() {
		expected = max(expected, time.Duration(r.size)*usualLook)
	}
	claim.Services, claim.Holder, claim.Written, claim.UnderWay = w.source.Reader.Services(), w.token, w.now(), true
	claim.Interval = record.Duration(w.stretched(expected))
	return &claim
}

// update commits the news, with a change to the round that this replica holds.
func (w *Watcher) update(ctx context.Context, message string, remove []string, change func(record.Round) *record.Round) error {
	err := w.commit(ctx, message, remove, func(claim *record.Round) (*record.Round, error) {
		if claim == nil || claim.Holder != w.token {
			return nil, errClaimLost
		}
		return change(*claim), nil
	})
	if errors.Is(err, errClaimLost) { // the next step sees that
		return nil
	}
	return err
}
