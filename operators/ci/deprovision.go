package ci

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/repos"
)

// deprovisionPoll is how often git is read for the broker's word.
const deprovisionPoll = time.Second

var errNotAsked = errors.New("the record does not ask for this delete, so leave the deployment as it is")

// ErrandsPassed reports that the pre_delete errands of the delete at an epoq have passed. It returns once
// the broker has deprovisioned the instance's nested broker, or has given up: only then may the deployment go.
func (c *Commands) ErrandsPassed(ctx context.Context, id string, epoq completion.Epoq) error {
	goal, start := work.Goal{Action: completion.Delete, Epoq: epoq}, time.Now()
	err := c.commit(ctx, id, start, func(v repos.View) (gitstore.Change, error) {
		i, err := c.source.Instance(v, id)
		switch {
		case err != nil:
			return gitstore.Change{}, err
		case i.Pending(c.source.Now()) != goal:
			return gitstore.Change{}, errNotAsked
		case work.Claimed(i.Report()):
			return gitstore.Change{}, errors.New("the built-in pipeline is at work on it")
		case !i.Record.Last().Nested:
			return gitstore.Change{}, nil
		}
		report := work.FirstClaim(i.Report(), goal)
		report.State, report.Step = completion.InProgress, completion.DeleteStep
		return i.Change(work.Entry{Report: report}, c.source.Now())
	})
	if err == nil {
		err = c.awaitDeprovision(ctx, id, goal, start)
	}
	if err != nil {
		return fmt.Errorf("reporting the errands of epoq %s of instance %s: %w", epoq, id, err)
	}
	return nil
}

func (c *Commands) awaitDeprovision(ctx context.Context, id string, goal work.Goal, start time.Time) error {
	for {
		i, err := c.instance(ctx, id, time.Now())
		switch {
		case err != nil:
			return err
		case i.Asked(c.source.Now()) != goal:
			return errNotAsked
		case !i.Record.Last().Nested:
			return nil
		case time.Since(start) > time.Duration(i.Record.Settings.Timeout):
			return errors.New("no broker has deprovisioned its nested broker since; check that `epoq serve` is running")
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(deprovisionPoll):
		}
	}
}

// pastErrands reports whether a report is the one that ErrandsPassed leaves. It claims nothing, so a job that dies can be run again.
func pastErrands(report completion.Report) bool {
	return report.State == completion.InProgress && report.Step == completion.DeleteStep && !work.Claimed(report)
}
