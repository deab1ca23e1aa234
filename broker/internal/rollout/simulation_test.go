package rollout

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

var seeds = flag.Uint64("seeds", 1, "how many seeds to simulate")

// A simulation is a rollout among tenants, a pipeline, an operator and two
// replicas. A replica decides on what it reads and pushes later, and as in git
// the push lands only if no other commit has come between.
type simulation struct {
	*lab
	random   *rand.Rand
	commits  int
	looked   int // the last commit at which a replica found nothing to do
	replicas [2]*push
	jobs     []job

	// What the checks go by. None of it comes from the rollout's record.
	zones         map[string]*time.Location
	steps         []string             // instances, in the order in which they were started
	open          map[string]step      // the steps not known to have ended
	passed        int                  // steps that have succeeded
	canariesEnded time.Time            // when enough had
	failed        map[string]time.Time // steps that have failed since the last resume
	happened      map[string]int
}

type push struct {
	proposal
	onto int
}

type step struct {
	epoq     completion.Epoq
	deadline time.Time
}

// A job is the pipeline's work on one operation.
type job struct {
	id    string
	epoq  completion.Epoq
	ends  time.Time
	fails bool
}

var simulated = record.RolloutPolicy{
	Canaries: 3, MaxInFlight: 12, MaxFailures: 8, Soak: record.Duration(90 * time.Minute),
	Window: record.Window{Cron: "CRON_TZ=Europe/Paris 0 1 * * *", Length: record.Duration(4 * time.Hour)},
}

// This takes 1,000 instances through a rollout with the broker's own decisions, among failed and hung deploys,
// busy tenants, restarts and two racing replicas, over a change of the clocks. Each start is checked
// against the limits, the budget and the instance's window. Git and the pipeline are modelled in memory.
//
//	go test -v -run Simulated ./broker/internal/rollout -seeds 20
func TestSimulatedFleetKeepsToItsLimitsAndWindows(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := newSimulation(t, seed)
			for turn := 0; s.rollout.Ended.IsZero(); turn++ {
				if turn > 50_000 {
					t.Fatalf("the rollout never ends: %+v", s.rollout)
				}
				s.turn()
			}
			s.checkEnd()
		})
	}
}

func newSimulation(t *testing.T, seed uint64) *simulation {
	s := &simulation{
		lab: newLab(t), random: rand.New(rand.NewPCG(seed, 0)),
		zones: map[string]*time.Location{}, open: map[string]step{}, failed: map[string]time.Time{}, happened: map[string]int{},
	}
	paris, _ := time.LoadLocation("Europe/Paris")
	tokyo, _ := time.LoadLocation("Asia/Tokyo")
	for n := range 1000 {
		id, parameters := fmt.Sprintf("%08x-%d", s.random.Uint32(), n), map[string]any{}
		s.zones[id] = paris
		if s.chance(15) {
			s.zones[id], parameters["maintenanceWindow"] = tokyo, map[string]any{"cron": "CRON_TZ=Asia/Tokyo 0 1 * * *", "length": "4h"}
		}
		s.create(id, "o", parameters)
	}
	s.start(simulated)
	s.service = serviceAt(t, "2.1.0") // the catalog moves on at once
	return s
}

func (s *simulation) chance(percent int) bool { return s.random.IntN(100) < percent }

func (s *simulation) turn() {
	pause := time.Duration(s.random.IntN(90)) * time.Second
	if len(s.open) == 0 && s.replicas == [2]*push{} {
		pause *= 60
	}
	s.now = s.now.Add(pause)
	s.pipeline()
	if s.chance(15) {
		s.tenant()
	}
	if s.rollout.State == record.RolloutStopped && s.chance(10) {
		s.operator()
	}
	for _, n := range s.random.Perm(2) {
		s.replica(n)
	}
}

func (s *simulation) pipeline() {
	s.jobs = slices.DeleteFunc(s.jobs, func(j job) bool {
		switch {
		case s.now.Before(j.ends):
			return false
		case s.instance(j.id).Record.Last().Epoq != j.epoq:
		case j.fails:
			s.fail(j.id)
		default:
			s.succeed(j.id)
			s.commits++
		}
		return true
	})
	for id, step := range s.open {
		switch actual := s.instance(id).Actual; {
		case actual.Deployed == step.epoq:
			s.passed++
			if s.passed == simulated.Canaries {
				s.canariesEnded = s.now
			}
		case actual.Failed == step.epoq, s.now.After(step.deadline):
			s.failed[id] = s.now
			s.happened["failures"]++
		default:
			continue
		}
		delete(s.open, id)
	}
}

func (s *simulation) queue(id string) {
	j := job{id, s.instance(id).Record.Last().Epoq, s.now.Add(time.Duration(1+s.random.IntN(12)) * time.Minute), s.chance(4)}
	if s.chance(1) {
		j.ends, j.fails = s.now.Add(time.Hour), true // long after its timeout
	}
	s.jobs = append(s.jobs, j)
	s.commits++
}

func (s *simulation) tenant() {
	i := s.fleet[s.random.IntN(len(s.fleet))]
	id := i.Record.InstanceID
	if state := i.State(s.now); state != lifecycle.Ready && state != lifecycle.UpdateFailed {
		return
	}
	switch {
	case s.chance(10):
		s.delete(id)
	case s.chance(20):
		s.patch(id, "2.1.0")
	default:
		s.patch(id, "")
	}
	s.queue(id)
	s.happened["tenants' requests"]++
}

func (s *simulation) operator() {
	s.resume(s.chance(50))
	clear(s.failed)
	s.commits++
	s.happened["resumes"]++
}

// replica reads and decides, or pushes what it has decided, or is restarted.
func (s *simulation) replica(n int) {
	pending := s.replicas[n]
	switch {
	case pending == nil && s.looked == s.commits && len(s.open) > 0 && !s.chance(10):
		return // with no new commit, only its timer wakes it
	case pending == nil:
		p := s.propose(func(string) bool { return s.chance(5) })
		if p.started != nil || len(p.InFlight) != len(s.rollout.InFlight) || p.State != s.rollout.State ||
			p.SoakUntil != s.rollout.SoakUntil || len(p.LeftBehind) != len(s.rollout.LeftBehind) {
			s.replicas[n] = &push{p, s.commits}
		} else {
			s.looked = s.commits
		}
		if s.replicas[n] != nil && s.chance(75) {
			s.replica(n)
		}
		return
	case s.chance(5):
		s.happened["restarts"]++
	case pending.onto != s.commits:
		s.happened["lost races"]++
	default:
		if pending.started != nil {
			s.checkStart(pending.started, pending.at)
		}
		s.commit(pending.proposal)
		s.rollout = s.throughGit(s.rollout)
		s.commits++
		if pending.started != nil {
			s.queue(pending.started.InstanceID)
		}
	}
	s.replicas[n] = nil
}

// throughGit returns what is left of a record once it is written and read.
func (s *simulation) throughGit(r record.Rollout) record.Rollout {
	var edits templates.Edits
	files := fstest.MapFS{}
	err := edits.PutRollout(r)
	for path, file := range edits.Write {
		files[path] = &fstest.MapFile{Data: file.Data}
		s.happened["bytes in the record"] = max(s.happened["bytes in the record"], len(file.Data))
	}
	read, readErr := templates.NewReader("root", nil).Rollout(files, "db")
	if err != nil || readErr != nil {
		s.t.Fatal(err, readErr)
	}
	return *read
}

// checkStart judges an upgrade that was decided at a time, and has landed.
func (s *simulation) checkStart(rec *record.Record, at time.Time) {
	id, before := rec.InstanceID, s.instance(rec.InstanceID)
	local := at.In(s.zones[id])
	opening := time.Date(local.Year(), local.Month(), local.Day(), 1, 0, 0, 0, s.zones[id])
	failures := 0
	for id, when := range s.failed {
		if !when.After(at) && s.instance(id).Record.History.Succeeded().Version == "1.0.0" {
			failures++
		}
	}
	switch state := before.State(at); {
	case len(s.open) >= simulated.MaxInFlight:
		s.t.Fatalf("%s starts with %d in flight", id, len(s.open))
	case s.canariesEnded.IsZero() && s.passed+len(s.open) >= simulated.Canaries:
		s.t.Fatalf("%s starts before the canaries have passed", id)
	case s.canariesEnded.IsZero() && failures > 0:
		s.t.Fatalf("%s starts after a canary has failed", id)
	case at.Before(s.canariesEnded.Add(time.Duration(simulated.Soak))):
		s.t.Fatalf("%s starts during the soak", id)
	case failures > simulated.MaxFailures:
		s.t.Fatalf("%s starts after %d failures", id, failures)
	case at.Before(opening) || at.Sub(opening) >= 4*time.Hour:
		s.t.Fatalf("%s starts at %s, outside its window", id, local)
	case state != lifecycle.Ready && state != lifecycle.UpdateFailed, before.Running(at).Version != "1.0.0":
		s.t.Fatalf("%s starts while it is %s at %s", id, state, before.Running(at).Version)
	case rec.Desired.Version != "2.0.0" || rec.Desired.Frozen != "db/2.0.0":
		s.t.Fatalf("%s moves to %+v", id, rec.Desired)
	}
	s.steps = append(s.steps, id)
	s.open[id] = step{rec.Last().Epoq, at.Add(30 * time.Minute)}
	s.happened["most in flight"] = max(s.happened["most in flight"], len(s.open))
}

func (s *simulation) checkEnd() {
	named := fmt.Sprint(s.rollout.Failed, s.rollout.LeftBehind)
	for _, i := range s.fleet {
		if i.State(s.now) != lifecycle.Deleted && i.Running(s.now).Version == "1.0.0" && !strings.Contains(named, i.Record.InstanceID) {
			s.t.Errorf("%s is neither upgraded, deleted nor named", i.Record.InstanceID)
		}
	}
	// A run in which these never happened would prove little.
	for what, least := range map[string]int{"most in flight": simulated.MaxInFlight, "failures": 20, "resumes": 1, "restarts": 20, "lost races": 100, "tenants' requests": 100} {
		if s.happened[what] < least {
			s.t.Errorf("%s: %d, want at least %d", what, s.happened[what], least)
		}
	}
	s.t.Logf("%d upgrades in %s, %d instances deleted; %v", len(s.steps), s.now.Sub(s.rollout.Started),
		s.rollout.Skipped, s.happened)
}
