package work

import (
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// A transfer holds no lock of the director's. The broker keeps requests away from it, but an edit of a linked
// model is no request, and for the broker a run is over at its deadline. So pipelines also go by each other's
// claims. Those are all in the secrets repository, where one commit excludes the other.

// livelyFor is how long after its last renewal the claim of a transfer is taken to have a worker.
const livelyFor = 2 * time.Minute

// An openTransfer is a backup or a restore that a worker has claimed.
type openTransfer struct {
	lively bool
	// resumable says that a scan finds it, so that a worker will end it even if its own is dead.
	resumable bool
}

// AwaitsTransfer reports whether a pipeline that does transfers itself must wait for another one
// before it claims a subject. The wait ends when that transfer's commands have, and its locks are released.
func (s *Source) AwaitsTransfer(subject Subject) bool {
	return slices.ContainsFunc(s.transfersAround(subject), func(t openTransfer) bool { return t.lively || t.resumable })
}

// AwaitsLiveTransfer is AwaitsTransfer for another CI, which cannot end a transfer whose worker is dead.
func (s *Source) AwaitsLiveTransfer(subject Subject) bool {
	return slices.ContainsFunc(s.transfersAround(subject), func(t openTransfer) bool { return t.lively })
}

// AwaitsTask reports whether a run must wait because a worker has claimed a step of its deployment.
func (s *Source) AwaitsTask(r Run) bool {
	host, err := s.Instance(r.View, r.HostID())
	return err == nil && Claimed(host.Report()) // no worker claims what it cannot read
}

// transfersAround returns the instance's other transfers and, before a task, those of the children that live on it.
func (s *Source) transfersAround(subject Subject) (open []openTransfer) {
	switch subject := subject.(type) {
	case Run:
		return s.openTransfers(subject.View, subject.InstanceID(), subject.runs.Deployment, subject.ID)
	case Instance:
		children, _ := s.Reader.Children(subject.Templates, subject.Record.InstanceID) // no worker claims what it cannot read
		guests := slices.DeleteFunc(children, func(child *record.Record) bool { return !child.Hosted() })
		for _, rec := range append(guests, subject.Record) {
			open = append(open, s.openTransfers(subject.View, rec.InstanceID, rec.Deployment, completion.Epoq{})...)
		}
	}
	return open
}

// openTransfers goes by the reports, since the view's templates may be too old to have a request.
func (s *Source) openTransfers(v repos.View, id, deployment string, except completion.Epoq) (open []openTransfer) {
	reports := record.Runs{Deployment: deployment}
	files, _ := fs.ReadDir(v.Secrets, reports.ReportsDir()) // it is missing until the first report
	for _, file := range files {
		run, err := completion.ParseEpoq(strings.TrimSuffix(file.Name(), ".json"))
		if err != nil || run == except {
			continue
		}
		report, err := reports.Report(v.Secrets, run)
		if err != nil || !report.Step.IsTransfer() || !Claimed(report.Report) { // no worker can renew a claim that it cannot read
			continue
		}
		open = append(open, openTransfer{lively: s.Now().Sub(report.At).Abs() < livelyFor, resumable: s.scanFinds(v, ID{id, run})})
	}
	return open
}

func (s *Source) scanFinds(v repos.View, id ID) bool {
	runs, err := s.Reader.Runs(v.Templates, id.Instance)
	if err != nil {
		return false
	}
	needs, _ := s.needsOfRuns(v, runs, s.Now()) // a scan has the same ones with an error
	return slices.ContainsFunc(needs, func(n Need) bool { return n.ID == id })
}
