package work

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// idleRuns identify a state of an instance's runs. One that needs nothing goes
// on needing nothing, since time only ever ends a run.
type idleRuns struct {
	last    completion.Epoq
	reports ContentID
	record  *record.Record
}

// ScanRuns is Scan for runs alone.
func (s *Source) ScanRuns(v repos.View, now time.Time) (needs []Need, _ error) {
	all, err := s.Reader.AllRuns(v.Templates)
	errs := []error{err}
	for _, runs := range all {
		if !s.Reader.Serves(runs.Service) {
			continue
		}
		rec, unreadable := s.Reader.Record(v.Templates, runs.InstanceID) // needsOfRuns names one that cannot be read
		if unreadable == nil && !s.Has(rec) {
			continue
		}
		state := idleRuns{runs.Last, IDOf(v.Secrets, runs.ReportsDir()), rec}
		if known, _ := s.idleRuns.Load(runs.InstanceID); known == state {
			continue
		}
		more, err := s.needsOfRuns(v, runs, now)
		needs = append(needs, more...)
		if err != nil {
			errs = append(errs, fmt.Errorf("instance %s: %w", runs.InstanceID, err))
		} else if len(more) == 0 {
			s.idleRuns.Store(runs.InstanceID, state)
		}
	}
	return byUrgency(needs), errors.Join(errs...)
}

// needsOfRuns looks back as far as the last result, for claims that a worker left open.
func (s *Source) needsOfRuns(v repos.View, runs *record.Runs, now time.Time) (needs []Need, _ error) {
	for _, request := range slices.Backward(runs.Requests) {
		r, err := s.runOf(v, runs, request)
		if err != nil {
			return needs, err
		}
		n := Need{ID: ID{runs.InstanceID, request.ID}, Deployment: r.Deployment(), rank: requested, since: request.Requested}
		n.Transfer, n.Scheduled = r.IsTransfer(), request.Scheduled
		if !r.Ended() {
			n.Goal = r.Asked(now)
		}
		switch report := r.Report(); {
		case Claimed(report):
			n.rank = underWay
		case r.Prunable():
			n.rank = leftOver
			return append(needs, n), nil
		case report.State == completion.Succeeded, report.State == completion.Failed:
			return needs, nil
		case n.Goal.IsZero():
			continue
		case report.State == completion.InProgress:
			n.ClaimedElsewhere = true
		case request.Scheduled:
			n.rank = scheduled
		}
		needs = append(needs, n)
	}
	return needs, nil
}
