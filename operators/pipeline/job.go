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
	"github.com/epoq-broker/epoq/operators/director"
)

var (
	// errOvertaken says that git no longer shows what a decision rested on.
	errOvertaken = errors.New("the instance has changed meanwhile")
	errLocked    = errors.New("another task holds the lock")
)

// A job works on one subject until that needs nothing more. Every move starts
// from git and the director, so losing a job loses only time.
type job struct {
	subject
	p          *Pipeline
	deployment string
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

	// What git has yet to hear: the director's manifest, its disks, and since when git has held the work up.
	held    []byte
	disks   string
	gitDown time.Time
	// refusals counts the commits in a row that the secrets repository has refused.
	refusals int
	// harmless is the token of the last claim whose task is known to have changed nothing.
	harmless string
	// uncancelled is why the director refused to cancel the task of the open claim.
	uncancelled error

	posted   []byte            // the last manifest that this job meant to deploy
	upload   completion.Step   // its entry in Pipeline.uploading
	uploaded []completion.Step // the upload steps that it has seen done since the last result
}

// A pause is the error of a move that can only wait, with nothing amiss.
type pause time.Duration

func (p pause) Error() string { return "waiting for " + time.Duration(p).String() }

func (p *Pipeline) newJob(n need) *job {
	log := p.log.With("instance", n.id, "deployment", n.record.Deployment)
	if n.isRun() {
		log = log.With("run", n.runID)
	}
	return &job{subject: n.subject, p: p, deployment: n.record.Deployment, log: log, stepAside: func() {}, unusedClaims: map[string]bool{}}
}

// turn makes moves until the job has finished or has to wait.
func (j *job) turn(ctx context.Context) {
	defer j.releaseUpload()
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
		j.wake = time.Now().Add(retryWait(j.p.timing.backoff, j.troubles, longest))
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
	i, err := j.p.load(ctx, j.subject, time.Now())
	if err != nil {
		return err
	}
	claim := i.actual.Report
	if !i.claimed() {
		g := i.asked(j.p.now())
		if i.run == nil {
			g, _ = (&linkCheck{p: j.p}).pending(i, j.p.now())
		}
		if g == (goal{}) || i.run != nil && claim.State != "" {
			return errOvertaken
		}
		claim = i.firstClaim(g)
		if g.action == completion.Deploy {
			claim.Digest = digestOf(j.p.render(i))
		}
	}
	return j.fail(ctx, i, claim, lacksScope(refusal))
}

// shouldGiveUp reports whether a run that must end should give up on the job.
func (j *job) shouldGiveUp() bool {
	return j.trouble != nil && (errors.Is(j.trouble, director.ErrUnauthorized) || j.wasted >= lockTries || time.Since(j.troubled) > j.p.timing.patience)
}

func (j *job) load(ctx context.Context) (instance, error) {
	return j.p.load(ctx, j.subject, time.Now().Add(-j.p.timing.stale))
}

// move does the one thing that is next.
func (j *job) move(ctx context.Context) error {
	i, err := j.load(ctx)
	if unknown, ok := errors.AsType[unknownError](err); ok {
		j.finished, j.failure = true, unknown
		return nil
	} else if errors.Is(err, errUnknownRun) {
		j.finished = true // it has left the history
		return nil
	} else if err != nil {
		return err
	}
	j.deployment = i.record.Deployment // an id can be used again, under a new alias
	j.held, j.disks = nil, ""          // this move will read them again
	if i.claimed() {
		return j.resume(ctx, i)
	}
	if i.run != nil {
		return j.moveRun(ctx, i)
	}
	report := i.actual.Report
	g, _ := (&linkCheck{p: j.p}).pending(i, j.p.now())
	switch {
	case i.prunable():
		return j.prune(ctx, i)
	case g == goal{}:
		j.finished = true
		if report.State == completion.Failed {
			j.failure = fmt.Errorf("the %s of epoq %s failed: %s", report.Action, report.Epoq, summary(report, i.record))
		}
		return nil
	case report.State == completion.InProgress && !j.expired(report): // another CI's claim
		return j.watch()
	}
	return j.startStep(ctx, i, i.firstClaim(g))
}

// commit makes a change, provided that the report is still as in seen and, unless
// needs is zero, that the repositories still ask for that goal.
func (j *job) commit(ctx context.Context, seen instance, needs goal, change func(instance) (gitstore.Change, error)) error {
	err := j.p.update(ctx, j.subject, time.Time{}, func(i instance) (gitstore.Change, error) {
		if !sameReport(i.actual.Report, seen.actual.Report) || i.record.Deployment != j.deployment ||
			needs != (goal{}) && (i.asked(j.p.now()) != needs || i.actual.Deployed != seen.actual.Deployed || i.actual.Failed != seen.actual.Failed) {
			return gitstore.Change{}, errOvertaken
		}
		return change(i)
	})
	if errors.Is(err, gitstore.ErrDeclined) {
		j.refusals++
	} else if err == nil {
		j.refusals = 0
	}
	return err
}

func (j *job) prune(ctx context.Context, seen instance) error {
	j.p.successes.Delete(j.id)
	j.p.renderings.Delete(j.id)
	return j.commit(ctx, seen, goal{}, func(i instance) (gitstore.Change, error) {
		change := gitstore.Change{Message: "Remove the report of " + j.deployment}
		change.Remove(i.paths.Report)
		return change, nil
	})
}
