package health

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// outageTries is how often in a row the director must fail before git is told.
const outageTries = 3

// A round is one pass over a director's deployments, as far as it has come.
type round struct {
	began time.Time
	size  int
	todo  []subject
	// took leaves out the looks that failed. A director that hangs would otherwise
	// stretch the interval, and so put off the alarm that it should raise.
	took time.Duration
	// missed has why a deployment was not looked at. One that was busy gets a second try at the end.
	missed map[string]record.MissReason
	// outages counts the tries in a row at which the director answered nothing, and downSince is the time of the first.
	outages   int
	downSince time.Time
}

// newRound returns nil if there is nothing to look at, and no look to remove.
func (w *Watcher) newRound(v repos.View) *round {
	subjects := w.subjects(v)
	if len(subjects) == 0 && len(w.leftOver(v, nil)) == 0 {
		return nil
	}
	clear(w.latest)
	clear(w.failedLooks)
	return &round{began: w.now(), size: len(subjects), todo: subjects, missed: map[string]record.MissReason{}}
}

func (w *Watcher) beginRound(v repos.View) (idle bool) {
	if w.round = w.newRound(v); w.round == nil {
		w.emptyUntil = w.now().Add(w.pace())
		return true
	}
	w.followUps = nil
	return false
}

// continueRound makes the round's next commit, or else its next look.
func (w *Watcher) continueRound(ctx context.Context, v repos.View, claim *record.Round) error {
	r := w.round
	if len(r.todo) == 0 {
		return w.endRound(ctx, v, claim)
	}
	if message := w.whyCommit(claim); message != "" {
		return w.update(ctx, message, nil, func(claim record.Round) *record.Round {
			claim.DirectorDown = r.directorDown(claim)
			return w.underWay(claim, r)
		})
	}
	s, start := r.todo[0], time.Now()
	w.giveWay(ctx)
	_, err := w.see(ctx, v, s)
	if outage := w.outageBehind(ctx, err); outage != nil {
		if r.outages++; r.outages == 1 {
			r.downSince = w.now()
		}
		return outage
	}
	r.todo, r.outages = r.todo[1:], 0
	if err == nil {
		r.took += time.Since(start)
		return nil
	}
	why := w.reasonFor(s, err)
	if why == record.MissedBusy && r.missed[s.deployment] == "" {
		r.todo = append(r.todo, s)
	}
	r.missed[s.deployment] = why
	return nil
}

// directorDown returns what the claim should say of an outage. One that it has lasts until the director answers.
func (r *round) directorDown(claim record.Round) time.Time {
	hasAnswered := r.outages == 0 && (r.took > 0 || len(r.missed) > 0)
	switch {
	case hasAnswered:
		return time.Time{}
	case claim.DirectorDown.IsZero() && r.outages >= outageTries:
		return r.downSince
	}
	return claim.DirectorDown
}

// whyCommit returns the message of a commit that cannot wait for the round's end, or "".
func (w *Watcher) whyCommit(claim *record.Round) string {
	down := w.round.directorDown(*claim)
	switch {
	case !down.IsZero() && claim.DirectorDown.IsZero():
		return fmt.Sprintf("Note that the director %s does not answer", w.name)
	case down.IsZero() && !claim.DirectorDown.IsZero():
		return fmt.Sprintf("Note that the director %s answers again", w.name)
	case w.newsIsDue():
		return w.newsMessage()
	case w.expiry(claim).Sub(w.now()) < w.grace(claim)/4:
		return "Renew the claim on the health checks of the director " + w.name
	}
	return ""
}

// outageBehind returns an error if a look has failed because the director answers nothing.
func (w *Watcher) outageBehind(ctx context.Context, err error) error {
	if !errors.Is(err, director.ErrUnavailable) && !errors.Is(err, director.ErrUnauthorized) {
		return nil
	}
	_, err = w.director.Has(ctx, "epoq-probe") // which needs a login, and costs the director little
	if errors.As(err, new(*director.ScopeError)) {
		return nil
	}
	return err
}

// endRound vouches only for the deployments that were seen as git has them, or will by the same commit.
func (w *Watcher) endRound(ctx context.Context, v repos.View, claim *record.Round) error {
	r, subjects, missed := w.round, w.subjects(v), map[string]record.Miss{}
	for _, s := range subjects {
		look := w.latest[s.deployment]
		if look == nil || !w.isCurrent(v, look) {
			missed[s.deployment] = r.missOf(s, claim)
		} else if w.isNews(v, look) { // also if a restore has taken its commit
			w.news[s.deployment] = look
		}
	}
	message := fmt.Sprintf("Check the health of %d of %d deployments on the director %s", len(subjects)-len(missed), len(subjects), w.name)
	err := w.update(ctx, message, w.leftOver(v, subjects), func(next record.Round) *record.Round {
		next.Written, next.UnderWay, next.DirectorDown = w.now(), false, time.Time{}
		next.Seen, next.Missed = r.began, missed
		next.Took, next.Interval = record.Duration(r.took.Round(time.Millisecond)), record.Duration(w.stretched(r.took))
		if w.isInFuture(next.Since) {
			next.Since = r.began
		}
		return &next
	})
	if err != nil {
		return err
	}
	w.round = nil
	if interval := w.stretched(r.took); interval > w.interval {
		w.source.Log.Info("a round of health checks is too long for health.interval, so that is stretched", "took", r.took.Round(time.Second), "interval", interval.Round(time.Second))
	}
	return nil
}

func (r *round) missOf(s subject, before *record.Round) record.Miss {
	miss, wasMissed := before.Missed[s.deployment]
	if !wasMissed {
		miss.Seen = before.Seen
	}
	if miss.Why = r.missed[s.deployment]; miss.Why == "" { // it has been deployed since
		miss.Why = record.MissedBusy
	}
	return miss
}

// leftOver returns the paths of this watcher's looks whose deployments are not among its subjects.
func (w *Watcher) leftOver(v repos.View, subjects []subject) (paths []string) {
	deployments := make([]string, len(subjects))
	for n, s := range subjects {
		deployments[n] = s.deployment
	}
	looks, _ := w.source.Reader.LooksBeside(v.Secrets, deployments) // a snapshot is in memory
	for _, look := range looks {
		if look.Director == w.name && w.source.Reader.Serves(look.Service) {
			paths = append(paths, templates.LookPath(look.Deployment))
		}
	}
	return paths
}
