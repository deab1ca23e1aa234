package pipeline

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

// rewindSecrets takes the secrets repository back by some commits.
func (s *site) rewindSecrets(revision string) {
	s.git("secrets.git", "update-ref", "refs/heads/main", strings.TrimSpace(s.git("secrets.git", "rev-parse", revision)))
}

func TestADeleteRunsItsErrandsThoughARestoreHasTakenTheFirstDeploy(t *testing.T) {
	s := newSite(t)
	s.deployed("a", func(r *record.Record) { r.Settings.Errands.PreDelete = []string{"backup"} })
	s.rewindSecrets("main~2")
	s.amend("a", func(r *record.Record) { r.History = nil })
	s.delete("a")
	s.must(s.once())
	s.wantTasks("deploy done", "errand backup done", "delete done")
	s.equal("present", s.actual("a").Present(), false)
}

func TestACreateWhoseSuccessARestoreHasTakenSucceedsAgain(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]func(*site) error{
		"stopped": func(s *site) error { return s.sim.Stop("r_a", "redis", true) },
		"stopped, and the loss noted": func(s *site) error {
			s.noteLoss(record.Update, s.record("a").Last().Epoq)
			return s.sim.Stop("r_a", "redis", true)
		},
		"changed by hand": func(s *site) error {
			return s.sim.SetManifest("r_a", strings.Replace(s.sim.Manifest("r_a"), "instances: 1", "instances: 2", 1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			epoq := s.create("a", withErrands)
			before := s.git("secrets.git", "rev-parse", "main")
			s.must(s.once())
			tasks := s.tasks()
			s.rewindSecrets(strings.TrimSpace(before))
			s.must(meanwhile(s))
			s.must(s.once())
			s.equal("succeeded", s.actual("a").Report.Says(epoq, completion.Succeeded), true)
			s.wantTasks(tasks...)
		})
	}
}

func TestADeploymentThatIsLostAfterItsFirstTaskIsAFinding(t *testing.T) {
	s := newSite(t)
	s.deployed("a")
	s.rewindSecrets("main~1")
	s.must(s.sim.Remove("r_a"))
	s.contains("error", s.once(), "cannot be found")
	s.equal("obstacle", s.actual("a").Report.Obstacle, completion.MissingDeployment)
}

func TestADeployThatARestoreHasTakenIsNotCalledHarmless(t *testing.T) {
	for name, meanwhile := range map[string]func(*site){
		"its task is found again": func(*site) {},
		"the check now refuses":   func(s *site) { s.must(s.sim.Stop("r_a", "redis", true)) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.deployed("a")
			s.update("a")
			s.sim.Inject(simulator.Fault{At: simulator.Deploy, Reason: "no disk"})
			before := s.git("secrets.git", "rev-parse", "main")
			s.contains("error", s.once(), "failed")
			s.rewindSecrets(strings.TrimSpace(before))
			meanwhile(s)
			s.contains("error", s.once(), "failed")
			s.wantTasks("deploy done", "deploy error")
			s.equal("extent", s.actual("a").Report.Extent, completion.Partial)
		})
	}
}

func TestNothingIsDeletedOnARecordThatHasGoneBack(t *testing.T) {
	s := newSite(t)
	s.deployed("a")
	epoq := s.delete("a")
	var note templates.Edits
	s.must(note.PutLoss(&record.Loss{InstanceID: "a", Kind: record.Update, Epoq: completion.Next(time.Now(), epoq), Left: epoq}))
	s.commit(s.templates, note)
	s.must(s.once())
	s.wantTasks("deploy done")

	s.commit(s.templates, templates.Edits{Remove: []string{templates.LossPath("a")}})
	s.must(s.once())
	s.wantTasks("deploy done", "delete done")
}

func TestATaskWhoseClaimARestoreTakesIsNotRepeatedByALoserOfThatClaim(t *testing.T) {
	s := newSite(t)
	s.deployed("a")
	s.request("a", "smoke", time.Hour)
	var raced atomic.Bool
	s.onRequest.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "receive-pack") && raced.CompareAndSwap(false, true) {
			before := s.git("secrets.git", "rev-parse", "main")
			if err := s.once(); err != nil {
				t.Error(err)
			}
			s.rewindSecrets(strings.TrimSpace(before))
		}
		return false
	}))
	s.must(s.once())
	s.wantTasks("deploy done", "errand smoke done")
}

// failAndForget has an update fail at a point, and restores both repositories to before it.
func (s *site) failAndForget(at simulator.Point) {
	templatesBefore, secretsBefore := s.git("templates.git", "rev-parse", "main"), s.git("secrets.git", "rev-parse", "main")
	s.update("a", func(r *record.Record) { r.Desired.Name = "lost" })
	s.sim.Inject(simulator.Fault{At: at, Times: 1, Reason: "no disk"})
	s.failsWith("")
	s.git("templates.git", "update-ref", "refs/heads/main", strings.TrimSpace(templatesBefore))
	s.rewindSecrets(strings.TrimSpace(secretsBefore))
}

// failByHand has an operator's own deploy fail at a point.
func (s *site) failByHand(at simulator.Point) {
	s.sim.Inject(simulator.Fault{At: at, Times: 1, Reason: "no disk"})
	client := s.worker().director
	manifest := s.sim.Manifest("r_a")
	task, err := client.Recreate(context.Background(), "by-hand", []byte(manifest))
	s.must(err)
	s.await("the task has failed", func() bool {
		t, err := client.Task(context.Background(), task)
		return err == nil && t.State.Finished()
	})
}

func (s *site) overwriteDrift() {
	s.update("a")
	s.amend("a", func(r *record.Record) { r.Operations[len(r.Operations)-1].Allow.Drift = true })
}

func TestAHalfAppliedDeployThatOnlyTheDirectorKnowsStopsTheNext(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*site){
		"a restore has taken it": func(s *site) { s.failAndForget(simulator.Deploy) },
		"it was by hand":         func(s *site) { s.failByHand(simulator.Deploy) },
		"only the secrets have it": func(s *site) {
			before := s.git("templates.git", "rev-parse", "main")
			s.update("a")
			s.sim.Inject(simulator.Fault{At: simulator.Deploy, Times: 1, Reason: "no disk"})
			s.failsWith("")
			lost := s.actual("a").Failed
			s.git("templates.git", "update-ref", "refs/heads/main", strings.TrimSpace(before))
			s.amend("a", func(r *record.Record) { // as the broker would, whose next epoq is above all that it sees
				r.Operations = append(r.Operations, record.Operation{Kind: record.Update, Epoq: completion.Next(time.Now(), lost), Outcome: completion.Failed})
			})
		},
		"git has another failure": func(s *site) {
			s.failAndForget(simulator.Deploy)
			s.write(s.templates, modelPath, "{")
			s.update("a")
			s.failsWith("")
			s.write(s.templates, modelPath, model)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.deployed("a")
			fail(s)
			for range 2 {
				s.update("a")
				s.failsWith(completion.Drift, "cannot tell how far", "--overwrite-drift")
			}
			s.wantTasks("deploy done", "deploy error")
			s.overwriteDrift()
			s.must(s.once())
			s.wantTasks("deploy done", "deploy error", "deploy done")
		})
	}
}

func TestAHalfAppliedDeployThatGitKnowsStopsNothing(t *testing.T) {
	s := newSite(t)
	s.deployed("a")
	s.sim.Inject(simulator.Fault{At: simulator.Deploy, Times: 1, Reason: "no disk"})
	s.update("a")
	s.failsWith("")
	s.must(s.sim.Stop("r_a", "redis", true))
	s.update("a") // its report replaces the one that names the task
	s.failsWith(completion.StoppedInstances)
	s.must(s.sim.Stop("r_a", "redis", false))
	s.update("a")
	s.must(s.once())
	s.wantTasks("deploy done", "deploy error", "deploy done")
	s.equal("failed task", s.actual("a").Report.FailedTask, 0)
}

func TestAFailureByHandThatLeavesNoDoubtIsNoDrift(t *testing.T) {
	t.Parallel()
	for _, at := range []simulator.Point{simulator.Compile, simulator.PostDeploy} {
		t.Run(string(at), func(t *testing.T) {
			s := newSite(t)
			s.deployed("a")
			s.failByHand(at)
			s.write(s.templates, modelPath, model+"  persistent_disk: 100\n")
			s.update("a")
			s.must(s.once())
			s.wantTasks("deploy done", "deploy error", "deploy done")
		})
	}
}

func TestScriptsThatFailedStillCountThoughGitKnowsNothingOfThem(t *testing.T) {
	s := newSite(t)
	s.deployed("a")
	s.failByHand(simulator.PostDeploy)
	s.update("a")
	s.failsWith("", "bosh -d r_a restart")
}

func TestDoctorFindsAForgottenDeployBehindAnotherObstacle(t *testing.T) {
	s := newSite(t)
	s.create("a")
	before := strings.TrimSpace(s.git("secrets.git", "rev-parse", "main"))
	s.must(s.once())
	s.update("a")
	s.sim.Inject(simulator.Fault{At: simulator.Deploy, Reason: "no disk"})
	s.contains("error", s.once(), "a")
	s.rewindSecrets(before) // and with them the report that names the director
	s.must(s.sim.Stop("r_a", "redis", true))
	s.update("a")
	s.contains("error", s.once(), "a")

	p := s.worker()
	p.checks.Deployer = lifecycle.Builtin
	findings, err := p.checks.Compare(t.Context())
	s.must(err)
	s.contains("findings", fmt.Sprint(findings), "failed among the machines")
}

func TestACreateThatABrokerHasSeenSucceedIsNotBuiltAnew(t *testing.T) {
	for _, lost := range []record.Kind{record.Create, record.Update} {
		t.Run(string(lost), func(t *testing.T) {
			s := newSite(t)
			epoq := s.create("a")
			s.noteLoss(lost, epoq)
			s.failsWith(completion.MissingDeployment)
			s.equal("tasks", len(s.tasks()), 0)
		})
	}
}

// noteLoss notes that a restore has left the instance with its create, and taken its success or a later update.
func (s *site) noteLoss(lost record.Kind, create completion.Epoq) {
	loss := &record.Loss{InstanceID: "a", Kind: lost, Epoq: create, Left: create}
	if lost != record.Create {
		loss.Epoq = completion.Next(time.Now(), create)
	}
	var note templates.Edits
	s.must(note.PutLoss(loss))
	s.commit(s.templates, note)
}
