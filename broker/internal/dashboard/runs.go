package dashboard

import (
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/runs"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// newsLife is how long the end of a run stays at the top of the page.
const newsLife = time.Hour

// An extensionView is an errand or a proxy, as tenants see it.
type extensionView struct {
	Name, Title, Description string
	Proxy                    bool
	// Runs are the recent ones, newest first. SeenRun is the id of the first.
	Runs    []event
	SeenRun string
	Next    moment
}

// hasData reports whether an instance was ever made.
func (t subject) hasData() bool {
	state := t.State(t.view.Now)
	return state != lifecycle.Creating && state != lifecycle.CreateFailed
}

// visibleRuns returns those of the extensions that tenants may use, newest first, also with an error.
func (t subject) visibleRuns() ([]runs.Run, error) {
	all, err := runs.List(t.view, t.Record.InstanceID)
	offered := t.extensions()
	return slices.DeleteFunc(all, func(run runs.Run) bool {
		return !slices.ContainsFunc(offered, func(e *service.Extension) bool { return e.Name() == run.Extension })
	}), err
}

func latestRunID(all []runs.Run, e *service.Extension) string {
	if n := slices.IndexFunc(all, func(run runs.Run) bool { return run.Extension == e.Name() }); n >= 0 {
		return all[n].ID
	}
	return ""
}

func extensionViews(x visit, t subject, all []runs.Run) (views []extensionView) {
	if t.State(t.view.Now) == lifecycle.CreateFailed {
		return nil
	}
	for _, e := range t.extensions() {
		if e.Transfer != "" {
			continue
		}
		offered := extensionView{
			Name: e.Name(), Title: titleOf(e), Description: e.Description, Proxy: e.Proxy != nil,
			SeenRun: latestRunID(all, e), Next: inUTC(e.NextTick(t.view.Now)),
		}
		for _, run := range all {
			if run.Extension == e.Name() {
				offered.Runs = append(offered.Runs, eventOfRun(x, t, run))
			}
		}
		views = append(views, offered)
	}
	return views
}

// An activity is the run that a page follows.
type activity struct {
	event
	Ended bool
	// Again is the address at which a failed restore is confirmed anew.
	Again string
}

// activityOf returns the latest run while it lasts. A restore, or a run that the visitor asked for, stays until it is old or an operation has followed.
func activityOf(x visit, t subject, all []runs.Run) *activity {
	if len(all) == 0 || !t.hasData() {
		return nil
	}
	run := all[0]
	followed := &activity{event: eventOfRun(x, t, run), Ended: run.Ended()}
	if !run.Ended() {
		return followed
	}
	isVisitors := run.User == x.UserID && run.Reason == ""
	if !isVisitors && run.Transfer != record.Restore {
		return nil
	}
	if t.view.Now.Sub(run.Finished) > newsLife || t.Record.Last().Started.After(run.Requested) {
		return nil
	}
	if run.Transfer == record.Restore && run.State == completion.Failed {
		followed.Again = restorePath(x.id, run.Backup)
	}
	return followed
}
