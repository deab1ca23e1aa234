package work

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// A Need is a subject that a worker has to look at.
type Need struct {
	ID
	Deployment string
	// Record changes with each request about the instance. It is nil for a run.
	Record *record.Record
	// Goal is zero when there is only a claim to close or a report to prune.
	Goal Goal
	// ClaimedElsewhere says that another CI has claimed the run, so it is only listed.
	ClaimedElsewhere bool
	// Transfer says that the run is a backup or a restore, and Scheduled that nobody waits for it.
	Transfer, Scheduled bool

	rank  rank
	since time.Time // when it was asked for
}

// A rank orders needs, so that a fleet's redeploy never keeps a tenant waiting.
type rank int

const (
	underWay rank = iota
	requested
	scheduled
	leftOver
	modelChanged
)

// Scan returns the needs of a view, most urgent first. The error names the instances that it could
// not judge. It renders no linked instance after renderUntil, unless that is zero, and is then not complete.
func (s *Source) Scan(v repos.View, now, renderUntil time.Time) (_ []Need, complete bool, _ error) {
	runs, runsErr := s.ScanRuns(v, now)
	links := &linkCheck{source: s, until: renderUntil}
	instances, err := s.scanInstances(v, links, now)
	return byUrgency(append(runs, instances...)), !links.unfinished, errors.Join(err, runsErr)
}

func byUrgency(needs []Need) []Need {
	slices.SortStableFunc(needs, func(a, b Need) int { return cmp.Or(cmp.Compare(a.rank, b.rank), a.since.Compare(b.since)) })
	return needs
}

func (s *Source) scanInstances(v repos.View, links *linkCheck, now time.Time) ([]Need, error) {
	records, err := s.Records(v)
	errs := []error{err}
	var needs []Need
	for _, rec := range records {
		if rec.Hosted() || s.upToDate(v, rec) {
			continue
		}
		i, err := s.InstanceOf(v, rec)
		if err != nil {
			errs = append(errs, fmt.Errorf("instance %s: %w", rec.InstanceID, err))
			continue
		}
		g, redeploy := links.pending(i, now)
		n := Need{ID: ID{Instance: rec.InstanceID}, Deployment: rec.Deployment, Record: rec, Goal: g, rank: requested, since: rec.Last().Started}
		switch {
		case Claimed(i.Actual.Report):
			n.rank = underWay
		case redeploy:
			n.rank = modelChanged
		case i.Prunable():
			n.rank = leftOver
		case g.IsZero():
			continue
		}
		needs = append(needs, n)
	}
	return needs, errors.Join(errs...)
}

// upToDate reports, without parsing a manifest, that an instance needs nothing.
// Most of a fleet is pinned, with a report of success that seldom changes.
func (s *Source) upToDate(v repos.View, rec *record.Record) bool {
	if rec.Desired.Linked != "" || rec.Last().Kind == record.Delete {
		return false
	}
	paths := s.Reader.Paths(rec.Deployment)
	seen := success{rec.Desired.Epoq, IDOf(v.Secrets, paths.Report)}
	if known, _ := s.successes.Load(rec.InstanceID); known != seen {
		data, err := fs.ReadFile(v.Secrets, paths.Report)
		if err != nil {
			return false
		}
		if report, err := completion.ParseReport(data); err != nil || !report.Says(seen.epoq, completion.Succeeded) {
			return false
		}
		s.successes.Store(rec.InstanceID, seen)
	}
	return Exists(v.Secrets, paths.Manifest)
}

// A success is a report file that is known to say that an epoq succeeded.
type success struct {
	epoq   completion.Epoq
	report ContentID
}
