package pipeline

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/steps"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/repos"
)

// A lease is the claim of a transfer, in the hands of its holder. It is safe for concurrent use.
type lease struct {
	p     *Pipeline
	id    work.ID
	token string
	stage atomic.Pointer[string]
	// changing says that a restore has begun to change the data.
	changing atomic.Bool
	deadline time.Time
}

// holding runs do, and meanwhile renews the claim that a run shows. do's context ends if another worker takes the
// claim, or if it is stoppable and the run is no longer wanted. It does not end because git is down:
// that would cut a restore short, and whatever cannot be taken back is confirmed in git first.
func (j *job) holding(ctx context.Context, run work.Run, stoppable bool, do func(context.Context, *lease)) {
	claim := run.Report()
	l := &lease{p: j.p, id: j.id, token: claim.Claim, deadline: run.Deadline}
	l.SetStage(claim.Stage)
	ctx, stop := context.WithCancelCause(ctx)
	watching := make(chan struct{})
	defer func() {
		stop(nil)
		<-watching
	}()
	go func() {
		defer close(watching)
		started, renewed := time.Now(), time.Now()
		for j.waitForChange(ctx, min(j.p.timing.poll, j.p.timing.transferLease/6)) == nil {
			if err := l.check(stoppable); err != nil {
				stop(err)
			}
			if !run.Scheduled && time.Since(started) > j.p.timing.stall { // somebody waits for each of these
				j.stepAside()
			}
			if time.Since(renewed) > j.p.timing.transferLease/3 && l.renew(ctx, "") == nil {
				renewed = time.Now()
			}
		}
	}()
	do(ctx, l)
}

// check returns why the work must stop, as far as memory shows.
func (l *lease) check(stoppable bool) error {
	stores := l.p.source.Stores
	s, err := l.p.source.Find(repos.View{Secrets: stores.Secrets.Snapshot(), Templates: stores.Templates.Snapshot()}, l.id)
	mustFinish := l.changing.Load() && l.p.source.Now().Before(l.deadline)
	switch {
	case errors.Is(err, work.ErrUnknownRun) && !mustFinish: // with its request lost, nothing would tell of a half restore
		return steps.ErrUnwanted
	case err != nil:
		return nil //nolint:nilerr // what cannot be read is no reason to cut a restore short
	case s.Report().Claim != l.token:
		return errOvertaken
	case stoppable && s.Unwanted(s.Report(), l.p.source.Now()):
		return steps.ErrUnwanted
	}
	return nil
}

// SetStage says what the next renewal tells tenants.
func (l *lease) SetStage(stage string) { l.stage.Store(&stage) }

// Confirm returns once git has accepted that the claim is still this worker's, with an extent unless that is empty.
func (l *lease) Confirm(ctx context.Context, extent completion.Extent) error {
	for tries := 1; ; tries++ {
		err := l.renew(ctx, extent)
		if err == nil && extent == completion.Partial {
			l.changing.Store(true)
		}
		if !errors.Is(err, gitstore.ErrUnavailable) {
			return err
		}
		select {
		case <-ctx.Done():
			return errors.Join(context.Cause(ctx), err)
		case <-time.After(work.RetryWait(l.p.timing.backoff, tries, l.p.timing.transferLease/6)):
		}
	}
}

func (l *lease) renew(ctx context.Context, extent completion.Extent) error {
	source := l.p.source
	return source.Stores.UpdateSecrets(ctx, time.Time{}, func(v repos.View) (gitstore.Change, error) {
		s, err := source.Find(v, l.id)
		if err != nil {
			return gitstore.Change{}, err
		}
		report := s.Report()
		if report.Claim != l.token {
			return gitstore.Change{}, errOvertaken
		}
		if extent != "" {
			report.Extent = extent
		}
		report.Stage = *l.stage.Load()
		change, err := s.Change(work.Entry{Report: report, Renews: true}, source.Now())
		change.Always = true
		return change, err
	})
}
