// Package instances answers the requests about an instance: it has lifecycle decide
// them on the tip of git, commits the decision, and answers polls. An operator's
// repairs take the same way.
package instances

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/epoq-broker/epoq/broker/internal/archive"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/nested"
	"github.com/epoq-broker/epoq/broker/internal/reconcile"
	"github.com/epoq-broker/epoq/broker/internal/render"
	"github.com/epoq-broker/epoq/broker/internal/runs"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/service"
)

// A Controller takes the requests about instances. It must not be copied.
type Controller struct {
	Fleet   *fleet.Fleet
	Loop    *reconcile.Loop
	Brokers nested.Brokers
	Archive archive.Archive
	Vaults  *secret.Vaults

	renders render.Cache
	paces   sync.Map // by the service's name, a *pace
}

// Accepted is a decision, with what the answer needs.
type Accepted struct {
	lifecycle.Decision
	Dashboard string
}

// Operation returns the token to poll, or "" if the request is done.
func (a Accepted) Operation() string {
	if !a.Async {
		return ""
	}
	return a.Token().String()
}

// A Decider decides a request for an instance, and returns its service if known. One
// that may deploy has the sealer put references in place of the instance's secrets.
type Decider func(fleet.View, lifecycle.Instance, *secret.Sealer) (lifecycle.Decision, *service.Service, error)

var errOldSecrets = errors.New("the secrets must be read again before a delete counts as done")

// accept decides a request that may change an instance, commits the decision, and
// takes the step that follows it. It returns once git has the commit, or has
// confirmed the state on which there was nothing to commit.
func (c *Controller) accept(ctx context.Context, id string, decide Decider) (Accepted, error) {
	return c.acceptAfter(ctx, id, decide, func(context.Context, *secret.Sealer) error { return nil })
}

// acceptAfter is accept with something to do, with the request's sealer, before it joins the queue of commits.
func (c *Controller) acceptAfter(ctx context.Context, id string, decide Decider, first func(context.Context, *secret.Sealer) error) (Accepted, error) {
	if err := c.Fleet.Writable(); err != nil {
		return Accepted{}, err
	}
	defer c.Loop.Hold(id)()
	var accepted Accepted
	var sealer *secret.Sealer
	var absent, absentBefore lifecycle.Token
	landed := func(v fleet.View, tried Accepted) bool {
		rec, _ := v.Reader.Record(v.Templates, id) // Decide returns the error
		return tried.LandedIn(rec)
	}
	attempt := fleet.Once(&accepted, landed, func(v fleet.View) (Accepted, gitstore.Change, error) {
		i, _ := v.Instance(id) // Decide returns the error
		if absent = i.DeletedByAbsence(v.Now); absent != (lifecycle.Token{}) && absent != absentBefore {
			return Accepted{}, gitstore.Change{}, errOldSecrets
		}
		return c.Decide(v, id, sealer, decide)
	})
	writeCtx, cancel := context.WithTimeout(ctx, fleet.WriteTimeout)
	defer cancel()
	err := c.Vaults.With(writeCtx, func(s *secret.Sealer) error {
		sealer = s
		if err := first(writeCtx, s); err != nil {
			return err
		}
		if done, err := c.commitIfNew(writeCtx, id, attempt, &accepted); done {
			return err
		}
		for {
			absentBefore = absent
			if err := c.Fleet.Commit(writeCtx, attempt); !errors.Is(err, errOldSecrets) {
				return err
			}
		}
	})
	if err != nil {
		return Accepted{}, err
	}
	c.Loop.Follow(ctx, accepted.Decision)
	return accepted, nil
}

// commitIfNew commits a create without reading the secrets repository afresh, since
// nothing there bears on an id that has neither a past nor a parent. done is false if
// the request turns out to be any other, or is refused: that needs a fresh view.
func (c *Controller) commitIfNew(ctx context.Context, id string, attempt func(fleet.View) (gitstore.Change, error), accepted *Accepted) (done bool, err error) {
	if !c.seemsAbsent(id) {
		return false, nil
	}
	err = c.Fleet.CommitOnCachedSecrets(ctx, func(v fleet.View) (gitstore.Change, error) {
		change, refused := attempt(v)
		done = refused == nil && accepted.Write == lifecycle.DesiredState && len(accepted.Record.Operations) == 1 && accepted.Record.Parent.InstanceID == ""
		if !done {
			return gitstore.Change{}, nil
		}
		return change, nil
	})
	return done || err != nil, err
}

func (c *Controller) seemsAbsent(id string) bool {
	v, err := c.Fleet.Cached()
	if err != nil {
		return false
	}
	i, err := v.Instance(id)
	return i.Record == nil && err == nil
}

// Decide decides a request on a view, and returns the commit that would accept it.
// An error may be secret.ErrPending.
func (c *Controller) Decide(v fleet.View, id string, sealer *secret.Sealer, decide Decider) (Accepted, gitstore.Change, error) {
	i, err := v.InstanceWithValues(id)
	if err != nil {
		return Accepted{}, gitstore.Change{}, err
	}
	decision, svc, err := decide(v, i, sealer)
	if err != nil {
		return Accepted{}, gitstore.Change{}, err
	}
	if err := c.Fleet.Deployer.AdmitsDelete(i, decision); err != nil {
		return Accepted{}, gitstore.Change{}, err
	}
	if decision.Async && decision.Write != lifecycle.Nothing {
		op := decision.Operation()
		op.Login, op.Operator, op.UserName = v.Caller.String(), v.Caller.Operator, v.Caller.UserName
	}
	decision.Record = sealer.Settle(decision)
	accepted := Accepted{Decision: decision}
	if svc != nil {
		accepted.Dashboard = v.DashboardOf(svc, decision.Record, decision.Record.Desired)
	}
	var edits templates.Edits
	switch decision.Write {
	case lifecycle.Nothing:
		return accepted, gitstore.Change{}, nil
	case lifecycle.RecordOnly:
		err = edits.PutRecord(decision.Record)
	case lifecycle.DesiredState:
		edits, err = c.Place(v, i, decision.Record, svc)
	}
	if err == nil && decision.Async && decision.Record.QueuedDelete == nil {
		err = runs.Exclude(v, i, decision.Record, &edits)
	}
	if err == nil {
		err = sealer.Ready(decision.Record)
	}
	if err != nil {
		return Accepted{}, gitstore.Change{}, err
	}
	change := fleet.Change(edits, decision.Record, cmp.Or(decision.Verb, string(decision.Record.Last().Kind)))
	addTrailers(&change, i.Record, decision, svc)
	return accepted, change, nil
}
