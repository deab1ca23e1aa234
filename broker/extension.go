package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/background"
	"github.com/epoq-broker/epoq/broker/internal/extension"
	"github.com/epoq-broker/epoq/broker/internal/runs"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
)

// StartRun asks for a run of an extension's errand.
func (b *Broker) StartRun(ctx context.Context, id, name string) (Run, error) {
	run, err := b.Runs.Start(ctx, runs.Order{InstanceID: id, Extension: name})
	return run, lifecycle.About(id, err)
}

// AwaitRun reads git at an interval until a run has ended. If git is down, it retries until the run's deadline.
func (b *Broker) AwaitRun(ctx context.Context, id string, run Run, interval time.Duration) (Run, error) {
	for !run.Ended() {
		if !background.Sleep(ctx, interval) {
			return run, ctx.Err()
		}
		actions, err := b.Runs.Actions(ctx, id)
		var recent []Run
		for _, action := range actions {
			recent = append(recent, action.Runs...)
		}
		if n := slices.IndexFunc(recent, func(r Run) bool { return r.ID == run.ID }); n >= 0 {
			run = recent[n]
		} else if !errors.Is(err, gitstore.ErrUnavailable) || time.Now().After(run.Deadline) {
			return run, cmp.Or(err, errors.New("the instance's plan no longer has the extension"))
		}
	}
	return run, nil
}

// CancelRun cancels a run that no pipeline has claimed.
func (b *Broker) CancelRun(ctx context.Context, id, name, runID string) (run Run, err error) {
	t, err := extension.LookUp(ctx, b.fleet, id, name)
	if err == nil {
		run, err = b.Runs.Cancel(ctx, t, runID)
	}
	return run, lifecycle.About(id, err)
}

// Forward calls an operation of a proxy extension, and returns the nested broker's
// answer. target is a path and query as in a URL, and body is JSON or empty.
func (b *Broker) Forward(ctx context.Context, id, name, method, target string, body []byte) (status int, answer []byte, err error) {
	t, err := extension.LookUp(ctx, b.fleet, id, name)
	if err != nil {
		return 0, nil, lifecycle.About(id, err)
	}
	if t.Extension.Proxy == nil {
		return 0, nil, fmt.Errorf("the extension %s runs an errand, which takes no request", name)
	}
	forwarded, err := t.Call(ctx, b.brokers, method, target, body)
	return forwarded.Status, forwarded.Body, lifecycle.About(id, err)
}
