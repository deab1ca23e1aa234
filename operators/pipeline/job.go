package pipeline

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/steps"
	"github.com/epoq-broker/epoq/operators/work"
)

var (
	// errOvertaken says that git no longer shows what a decision rested on.
	errOvertaken = errors.New("the instance has changed meanwhile")
	errLocked    = errors.New("another task holds the lock")
)

// A job works on one subject until that needs nothing more. Every move starts
// from git and the director, so losing a job loses only time.
type job struct {
	p          *Pipeline
	id         work.ID
	deployment string
	steps      *steps.Runner
	log        *slog.Logger
	// stepAside gives the job's place to another for the rest of its turn.
	stepAside func()

	// What the last turn came to.
	finished bool
	failure  error // the failed result with which it finished
	trouble  error // what stopped it, short of a result
	wake     time.Time

	troubles int // turns in a row that ended in trouble
	troubled time.Time

	// unusedClaims are the tokens of this job's claims under which it has submitted nothing.
	unusedClaims map[string]bool
	// watched is the last claim that was seen to have no task, and since when.
	watched      completion.Report
	watchedSince time.Time
	// wasted counts the claims in a row that came to nothing, of which last is the
	// latest. Each costs a commit, so the next waits until reclaim.
	wasted  int
	last    completion.Report
	reclaim time.Time

	// gitDown is since when git has held the work up. The next commit says so.
	gitDown time.Time
	// refusals counts the commits in a row that the secrets repository has refused.
	refusals int
	// harmless is the token of the last claim whose task is known to have changed nothing.
	harmless string
	// uncancelled is why the director refused to cancel the task of the open claim.
	uncancelled error
	// ended is nil unless the job has done a transfer.
	ended *endedTransfer
}

// A pause is the error of a move that can only wait, with nothing amiss.
type pause time.Duration

func (p pause) Error() string { return "waiting for " + time.Duration(p).String() }

func (p *Pipeline) newJob(n work.Need) *job {
	log := p.log.With("instance", n.Instance, "deployment", n.Deployment)
	if n.IsRun() {
		log = log.With("run", n.Run)
	}
	return &job{
		p: p, id: n.ID, deployment: n.Deployment, steps: steps.NewRunner(p.checks, p.uploads, p.backups, log),
		log: log, stepAside: func() {}, unusedClaims: map[string]bool{},
	}
}

// turn makes moves until the job has finished or has to wait.
// Trouble is no failure: a director or a git remote that is down, a rejected login and somebody
// else's task are waited out, with a wait that doubles from timing.backoff.
func (j *job) turn(ctx context.Context) {
	defer j.steps.ReleaseUpload()
	err := j.p.outage.check(ctx, j.p)
	for !j.finished && err == nil {
		began := time.Now()
		err = j.safeMove(ctx)
		if errors.As(err, new(*director.ScopeError)) {
			err = j.failForScope(ctx, err)
		}
		j.noteGit(began, err)
		j.p.outage.note(ctx, j.p, err)
	}
	j.trouble = nil
	if wait, ok := errors.AsType[pause](err); ok {
		j.wake = time.Now().Add(time.Duration(wait))
	} else if errors.Is(err, errOvertaken) {
		j.wake = time.Now().Add(firstPoll)
	} else if err != nil && ctx.Err() == nil {
		j.trouble = err
		j.troubles++
		if j.troubles == 1 {
			j.troubled = time.Now()
		}
		longest := j.p.timing.patience / 3
		if errors.Is(err, gitstore.ErrDeclined) { // each try holds up other commits
			longest = 4 * j.p.timing.patience
		}
		j.wake = time.Now().Add(work.RetryWait(j.p.timing.backoff, j.troubles, longest))
		if j.troubles&(j.troubles-1) == 0 && !j.p.outage.on() { // ever more rarely
			j.log.Warn("the pipeline has to wait", "error", err, "tries", j.troubles)
		}
	}
}

// safeMove turns a panic into the job's own trouble. Its work stays pending, so a
// panic would otherwise end every replica in turn.
func (j *job) safeMove(ctx context.Context) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return j.move(ctx)
}

// noteGit notes that git has failed something that began at a time, if it has.
func (j *job) noteGit(began time.Time, err error) {
	if errors.Is(err, gitstore.ErrUnavailable) && j.gitDown.IsZero() {
		j.gitDown = began
	}
}

// failForScope ends work that the director will not allow, however long the job waits.
func (j *job) failForScope(ctx context.Context, refusal error) error {
	s, err := j.p.source.Load(ctx, j.id, time.Now())
	if err != nil {
		return err
	}
	claim := s.Report()
	if !work.Claimed(claim) {
		g := j.pending(s)
		if g.IsZero() {
			return errOvertaken
		}
		claim = work.FirstClaim(claim, g)
		if i, isInstance := s.(work.Instance); isInstance && g.Action == completion.Deploy {
			claim.Digest = work.DigestOf(j.p.source.Render(i))
		}
	}
	return j.fail(ctx, s, claim, checks.LacksScope(refusal))
}

// shouldGiveUp reports whether a run that must end should give up on the job.
func (j *job) shouldGiveUp() bool {
	if j.trouble == nil {
		return false
	}
	return errors.Is(j.trouble, director.ErrUnauthorized) || j.wasted >= lockTries || time.Since(j.troubled) > j.p.timing.patience
}

func (j *job) load(ctx context.Context) (work.Subject, error) {
	return j.p.source.Load(ctx, j.id, time.Now().Add(-j.p.timing.stale))
}

// pending returns the goal on which the job may start.
func (j *job) pending(s work.Subject) work.Goal {
	if i, isInstance := s.(work.Instance); isInstance {
		return j.p.source.Pending(i)
	}
	if s.Report().State != "" { // another CI's claim on a run is never taken over: its errand may have run
		return work.Goal{}
	}
	return s.Asked(j.p.source.Now())
}

// move does the one thing that is next.
func (j *job) move(ctx context.Context) error {
	s, err := j.load(ctx)
	if unknown, ok := errors.AsType[work.UnknownError](err); ok {
		j.finished, j.failure = true, unknown
		return nil
	}
	if errors.Is(err, work.ErrUnknownRun) {
		j.finished = true // it has left the history
		return nil
	}
	if err != nil {
		return err
	}
	j.deployment = s.Deployment()            // an id can be used again, under a new alias
	j.steps.Applied, j.steps.Disks = nil, "" // this move will read them again
	report := s.Report()
	run, _ := s.(work.Run)
	if work.Claimed(report) && run.IsTransfer() {
		return j.resumeTransfer(ctx, run)
	}
	if work.Claimed(report) {
		return j.resume(ctx, s)
	}
	if s.Prunable() {
		j.p.source.Forget(j.id.Instance)
		return j.commit(ctx, report, func(s work.Subject) (gitstore.Change, error) { return s.Prune(), nil })
	}
	g := j.pending(s)
	if g.IsZero() {
		j.finished, j.failure = true, failureOf(s)
		return nil
	}
	if report.State == completion.InProgress && !j.expired(report) { // another CI's claim
		return j.watch()
	}
	if run.IsTransfer() {
		return j.startTransfer(ctx, run)
	}
	return j.startStep(ctx, s, work.FirstClaim(report, g))
}

// failureOf returns a subject's report as an error, if it is one of failure.
func failureOf(s work.Subject) error {
	report := s.Report()
	if report.State != completion.Failed {
		return nil
	}
	if run, isRun := s.(work.Run); isRun {
		return fmt.Errorf("the run %s of %s failed: %s", run.ID, run.Extension, work.Summary(s))
	}
	return fmt.Errorf("the %s of epoq %s failed: %s", report.Action, report.Epoq, work.Summary(s))
}
