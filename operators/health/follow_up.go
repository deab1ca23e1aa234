package health

import (
	"context"
	"errors"

	"github.com/epoq-broker/epoq/templates/repos"
)

// rechecks is how many times in an interval a deployment in trouble is looked at, so that its repair shows soon.
const rechecks = 6

// followUp makes the next look between two rounds, or commits what those have found.
func (w *Watcher) followUp(ctx context.Context, v repos.View) (idle bool, _ error) {
	if len(w.news) > 0 && (len(w.followUps) == 0 || w.newsIsDue()) {
		return false, w.commitNews(ctx)
	}
	if len(w.followUps) == 0 && w.now().After(w.nextSearch) {
		w.followUps, w.nextSearch = w.needingLook(v), w.now().Add(w.pace())
	}
	if len(w.followUps) == 0 {
		return true, nil
	}
	s := w.followUps[0]
	w.followUps = w.followUps[1:]
	w.giveWay(ctx)
	_, err := w.see(ctx, v, s)
	if err != nil && !errors.Is(err, errBusy) {
		w.failedLooks[s.deployment] = w.now()
	}
	outage := w.outageBehind(ctx, err)
	if outage != nil { // the next round tells git
		w.followUps = nil
	}
	return false, outage
}

// needingLook returns the deployments that should not wait for the next round: those that
// have not been seen since their latest deploy, and those in trouble.
func (w *Watcher) needingLook(v repos.View) (subjects []subject) {
	recently := w.now().Add(-w.interval / rechecks)
	for _, s := range w.subjects(v) {
		if w.failedLooks[s.deployment].After(recently) {
			continue
		}
		inGit, err := w.source.Reader.Look(v.Secrets, s.deployment)
		if err != nil || inGit == nil || !w.isCurrent(v, inGit) {
			subjects = append(subjects, s)
			continue
		}
		last := w.latest[s.deployment]
		if (inGit.Down() || inGit.Drift) && (last == nil || !last.At.After(recently)) {
			subjects = append(subjects, s)
		}
	}
	return subjects
}
