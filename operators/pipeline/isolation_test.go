package pipeline

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestTasksThatHangGiveUpTheirPlaces(t *testing.T) {
	t.Parallel()
	for name, stall := range map[string]time.Duration{"past their timeout": time.Hour, "with no progress": 200 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			for _, id := range []string{"a", "b", "c"} {
				s.sim.Inject(simulator.Fault{At: simulator.Deploy, Deployment: "r_" + id, Hold: true})
				if s.create(id); stall == time.Hour {
					s.amend(id, overdue)
				}
			}
			p := s.worker()
			p.timing.stall = stall
			s.run(p)
			s.await("every place to be taken", func() bool { return slices.Equal(s.tasks(), slices.Repeat([]string{"deploy processing"}, 3)) })
			s.awaitReport("d", s.create("d"), completion.Succeeded)
		})
	}
}

func TestARunKeepsItsPlaceUntilItHasTakenHalfItsTime(t *testing.T) {
	t.Parallel()
	for timeout, want := range map[time.Duration]int{time.Hour: 3, time.Second: 4} {
		t.Run(timeout.String(), func(t *testing.T) {
			s := newSite(t)
			ids := []string{"a", "b", "c", "d"}
			for _, id := range ids {
				s.deployed(id)
			}
			s.sim.Inject(simulator.Fault{At: simulator.Errand, Hold: true})
			for _, id := range ids {
				s.request(id, "backup", time.Hour) // so that none is cancelled
				runs := s.runs(id)
				runs.Requests[0].Requested = runs.Requests[0].Deadline.Add(-timeout)
				s.putRuns(runs)
			}
			p := s.worker()
			p.timing.stall = 0
			s.run(p)
			backups := func() int { return strings.Count(strings.Join(s.tasks(), " "), "backup") }
			s.await("the backups to start", func() bool { return backups() >= want })
			for _, id := range []string{"e", "f", "g"} { // time in which another could start
				s.awaitReport(id, s.create(id), completion.Succeeded)
			}
			s.equal("backups", backups(), want)
		})
	}
}

func TestAResultThatAHookRefusesBlocksNothing(t *testing.T) {
	s := newSiteOnRealGit(t)
	s.deployed("a")
	hook := "#!/bin/sh\nread -r _ new _\n! git grep -q AKIA-KEY $new || { echo 'found a key'; exit 1; }\n"
	s.host.PreReceive("secrets.git", hook)
	s.run(s.worker())
	for _, errands := range []edit{func(*record.Record) {}, withErrands} {
		epoq := s.update("a", errands, withParameters(map[string]any{"key": "AKIA-KEY"}))
		actual := s.awaitReport("a", epoq, completion.Failed)
		s.contains("report", actual.Report.Reason+actual.Report.Detail, "storage refused", "secrets repository refused")
		s.equal("extent", actual.ExtentOf(epoq), completion.Applied)
	}
	s.contains("log", s.log.String(), "found a key")
	s.awaitReport("a", s.update("a", withParameters(map[string]any{"key": "other"})), completion.Succeeded)
	s.awaitReport("a", s.delete("a"), completion.Succeeded)
}

func TestADirectorThatIsDownGetsOneProbeAndOneLine(t *testing.T) {
	s := newSite(t)
	var records []*record.Record
	for n := range 30 {
		records = append(records, newRecord(fmt.Sprint("i", n)))
	}
	s.place(records...)
	lift := s.sim.Inject(simulator.Fault{At: simulator.DirectorRequest, Status: 503})
	p := s.worker()
	s.run(p)
	s.await("several probes", func() bool {
		p.outage.mu.Lock()
		defer p.outage.mu.Unlock()
		return p.outage.probes >= 5
	})
	requests, lines := len(s.sim.Requests(simulator.DirectorRequest)), strings.Count(s.log.String(), "level=WARN")
	if requests >= len(records) || lines != 1 {
		t.Errorf("%d requests and %d warnings for %d instances", requests, lines, len(records))
	}
	lift()
	s.awaitReport("i29", records[29].Desired.Epoq, completion.Succeeded)
}
