package simulation

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/ci"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/templates/record"
)

// startOtherCI starts a CI that has `epoq pending`, `render` and `report`, and keeps to docs/reference/ci-contract.md.
func (w *world) startOtherCI() {
	k := w.newWorker("the CI")
	w.worker = k
	w.spawn(&w.others, func() {
		for w.sleep(look) {
			var pending []ci.Work
			w.outside(func() { pending, _ = k.ci.Pending(k.alive) }) // what it lists is good, whatever it could not read
			for _, work := range pending {
				if !work.Claimed {
					job := &ciJob{worker: k, Work: work, in: w.instanceWithID(work.InstanceID), dice: w.dice(work.Deployment, int64(w.now()))}
					k.start(work.Deployment, job.do)
				}
			}
		}
	})
}

// A ciJob is one piece of pending work.
type ciJob struct {
	worker
	ci.Work
	dice
	in       *instance
	deployed []byte // the director's manifest
}

func (j *ciJob) do() {
	if !j.stillPending() || !j.inspect() {
		return
	}
	switch j.Action {
	case completion.Deploy:
		j.deploy()
	case completion.Delete:
		j.delete()
	case completion.Run:
		j.run()
	}
}

func (j *ciJob) stillPending() bool {
	pending, _ := j.ci.Pending(j.alive)
	return slices.ContainsFunc(pending, func(w ci.Work) bool {
		return w.InstanceID == j.InstanceID && w.Epoq == j.Epoq && w.Run == j.Run
	})
}

// inspect reads the director's manifest, and fails the work if that is of a later request.
func (j *ciJob) inspect() bool {
	var err error
	if j.deployed, err = j.held(j.Deployment); err != nil {
		return false
	}
	if j.Action != completion.Run && epoqOf(j.deployed).Supersedes(j.Epoq) {
		j.refuse("a later request is deployed.")
		return false
	}
	return true
}

func epoqOf(manifest []byte) completion.Epoq {
	marker, _ := record.ParseMarker(manifest) // none has no epoq
	return marker.Epoq
}

// report tries for as long as git is away.
func (j *ciJob) report(outcome ci.Outcome) {
	err := j.untilGitAnswers(func() error { return j.ci.Report(j.alive, j.InstanceID, j.Epoq, outcome) })
	j.note(func() {
		what := fmt.Sprintf("%s as failed", j.Action)
		if outcome.Failed == "" {
			what = fmt.Sprintf("%s as done", j.Action)
		}
		j.w.counts["other CI: reports a "+what]++
		j.w.tell(j.in, "the CI reports the %s, epoq %s %s: %s", what, j.Epoq, outcome.Failed, said(err))
		if err == nil {
			j.in.reports = append(j.in.reports, report{j.Epoq, outcome.Failed == "", j.w.now()})
		}
		if err == nil && len(outcome.Manifest) > 0 {
			j.w.spawn(&j.w.others, func() { j.w.judgeLateSuccess(j.in, j.Epoq) })
		}
	})
}

func (k worker) untilGitAnswers(command func() error) error {
	err := command()
	for errors.Is(err, gitstore.ErrUnavailable) && wait(k.alive, look) {
		err = command()
	}
	return err
}

// refuse fails work that has not begun.
func (j *ciJob) refuse(reason string) {
	outcome := ci.Outcome{Failed: reason}
	if j.Action == completion.Deploy {
		outcome.Applied, outcome.Unchanged = j.deployed, epoqOf(j.deployed) != j.Epoq
	}
	j.report(outcome)
}

// fail fails a deploy that has begun.
func (j *ciJob) fail(reason string) {
	held, _ := j.held(j.Deployment) // without it the report says less
	j.report(ci.Outcome{Failed: reason, Applied: held})
}

// render returns nil if there is nothing to deploy, or a newer request has come in.
func (j *ciJob) render() []byte {
	manifest, err := j.ci.RenderOver(j.alive, j.InstanceID, j.deployed)
	for errors.Is(err, gitstore.ErrUnavailable) && wait(j.alive, look) {
		if !j.inspect() { // the director's manifest may have changed meanwhile
			return nil
		}
		manifest, err = j.ci.RenderOver(j.alive, j.InstanceID, j.deployed)
	}
	if err != nil {
		j.note(func() {
			j.in.notRendered = j.w.now()
			if strings.Contains(err.Error(), "The next starts from what the director has") {
				j.in.undoStopped = j.w.now()
			}
			j.w.tell(j.in, "epoq render: %v", err)
		})
		j.refuse("it cannot be rendered over the deployment.")
		return nil
	}
	if epoqOf(manifest) != j.Epoq {
		return nil
	}
	return manifest
}

// reachable reports whether a deploy would reach every machine.
func (j *ciJob) reachable() bool {
	if len(j.deployed) == 0 {
		return true
	}
	machines, err := j.director.Instances(j.alive, j.Deployment)
	if slices.ContainsFunc(machines, func(m director.Instance) bool { return m.Stopped }) {
		j.refuse("a machine is stopped.")
		return false
	}
	return err == nil
}

func (j *ciJob) deploy() {
	manifest := j.render()
	if manifest == nil || !j.reachable() {
		return
	}
	if j.PreUpgrade != nil && len(j.deployed) > 0 && epoqOf(j.deployed) != j.Epoq {
		if !j.errandsPass(j.PreUpgrade.Errands) {
			j.refuse("a pre_upgrade errand failed.")
			return
		}
		if !j.inspect() {
			return
		}
		if manifest = j.render(); manifest == nil {
			return
		}
	}
	submit := j.director.Deploy
	if j.Recreate {
		submit = j.director.Recreate
	}
	id, passed := j.task(func(contextID string) (int, error) { return submit(j.alive, contextID, manifest) })
	if id != 0 && j.losesTouch() {
		j.report(ci.Outcome{Failed: "the job lost touch with the director."})
		wait(j.alive, 2*pollInterval) // until someone runs it again
	}
	switch {
	case !passed:
		j.fail("bosh deploy failed.")
	case !j.errandsPass(j.Errands):
		j.fail("a post_deploy errand failed.")
	default:
		j.report(ci.Outcome{Manifest: manifest})
	}
}

// losesTouch decides whether the job takes its deploy for failed, and finds out better later.
func (j *ciJob) losesTouch() (loses bool) {
	j.note(func() {
		chance := 0.1
		if last := j.in.lastAsked(is(update)); last != nil && last.settings["plan"] != "" { // the platform remembers no other value
			chance = 0.6
		}
		if loses = j.w.inTurmoil() && j.chance(chance); loses {
			j.w.counts["fault: another CI loses touch with a deploy"]++
		}
	})
	return loses
}

// errand returns an errand's result, or false if it did not run to its end.
func (j *ciJob) errand(name string) (director.ErrandResult, bool) {
	id, passed := j.task(func(contextID string) (int, error) {
		return j.director.RunErrand(j.alive, contextID, j.Deployment, name)
	})
	if !passed {
		return director.ErrandResult{}, false
	}
	results, err := j.director.ErrandResults(j.alive, id)
	if err != nil || len(results) == 0 {
		return director.ErrandResult{}, false
	}
	return slices.MaxFunc(results, func(a, b director.ErrandResult) int { return a.ExitCode - b.ExitCode }), true
}

func (j *ciJob) errandsPass(names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool {
		result, ran := j.errand(name)
		return !ran || result.ExitCode != 0
	})
}

func (j *ciJob) delete() {
	switch {
	case len(j.deployed) == 0 && j.MustExist:
		j.refuse("the deployment cannot be found.")
	case len(j.deployed) > 0 && !j.errandsPass(j.Errands):
		j.refuse("a pre_delete errand failed.")
	case !j.stillPending():
	case j.Deprovision && j.ci.ErrandsPassed(j.alive, j.InstanceID, j.Epoq) != nil:
	case !j.deleteDeployment(j.Deployment):
		j.refuse("bosh delete-deployment failed.")
	default:
		j.report(ci.Outcome{Deleted: true})
	}
}

func (j *ciJob) run() {
	if j.ci.ClaimRun(j.alive, j.InstanceID, j.Run) != nil {
		return
	}
	outcome := ci.RunOutcome{Failed: "the errand did not run to its end."}
	if result, ran := j.errand(j.Errands[0]); ran {
		outcome = ci.RunOutcome{ExitCode: &result.ExitCode, Output: result.Stdout + result.Stderr}
	}
	err := j.untilGitAnswers(func() error { return j.ci.ReportRun(j.alive, j.InstanceID, j.Run, outcome) })
	j.note(func() {
		j.w.counts["other CI: reports a run"]++
		j.w.tell(j.in, "the CI reports the run %s: %s", j.Run, said(err))
	})
}

// A report is a result that another deployer has committed.
type report struct {
	epoq   completion.Epoq
	passed bool
	at     time.Duration
}
