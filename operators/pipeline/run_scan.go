package pipeline

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
)

// quietRuns identify a state of an instance's runs. One that needs nothing goes
// on needing nothing, since time only ever ends a run.
type quietRuns struct {
	last    completion.Epoq
	reports contentID
	record  *templates.Record
}

func (p *Pipeline) scanRuns(v view, now time.Time) (needs []need, _ error) {
	all, err := p.runs.List(v.templates)
	errs := []error{err}
	for _, runs := range all {
		if !p.reader.Serves(runs.Service) {
			continue
		}
		record, _ := p.reader.Record(v.templates, runs.InstanceID) // needsOfRuns names one that cannot be read
		state := quietRuns{runs.Last, idOf(v.secrets, runs.ReportsDir()), record}
		if known, _ := p.quiet.Load(runs.InstanceID); known == state {
			continue
		}
		more, err := p.needsOfRuns(v, runs, now)
		if needs = append(needs, more...); err != nil {
			errs = append(errs, fmt.Errorf("instance %s: %w", runs.InstanceID, err))
		} else if len(more) == 0 {
			p.quiet.Store(runs.InstanceID, state)
		}
	}
	return needs, errors.Join(errs...)
}

// needsOfRuns looks back as far as the last result, for claims that a worker left open.
func (p *Pipeline) needsOfRuns(v view, runs *templates.Runs, now time.Time) (needs []need, _ error) {
	for _, request := range slices.Backward(runs.Requests) {
		i, err := p.runOf(v, runs, request)
		if err != nil {
			return needs, err
		}
		n := need{subject: subject{runs.InstanceID, request.ID}, record: i.record, rank: requested, since: request.Requested}
		report, g := i.run.report, i.asked(now)
		if g != (goal{}) && !report.Final() {
			n.work = i.work(g)
		}
		switch {
		case i.claimed():
			n.rank = underWay
		case i.run.gone && idOf(v.secrets, runs.ReportsDir()) != contentID{}:
			n.rank = leftOver
			return append(needs, n), nil
		case report.State == completion.Succeeded, report.State == completion.Failed:
			return needs, nil
		case n.work.Action == "":
			continue
		case report.State == completion.InProgress:
			n.theirs = true
		case request.Scheduled:
			n.rank = scheduled
		}
		needs = append(needs, n)
	}
	return needs, nil
}
