package checks

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/disks"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/record"
)

// The broker judges a change by git. This file judges it again by the director's manifest, its
// machines, its cloud config and its CredHub, and so also stops what no request has asked for.

// Variables give the values of an instance's variables, as JSON. A broker.Broker has them.
type Variables interface {
	// VariableValues returns all that the machines may run with, and the one that a deploy would take.
	VariableValues(ctx context.Context, id, name string) (inUse []json.RawMessage, next json.RawMessage, err error)
	// Differences returns where a deploy of next would give the machines anything else than held has given them.
	Differences(ctx context.Context, rec *record.Record, next, held []byte) ([]string, error)
}

// guardData stops a deploy of next over the director's manifest that may lose data, unless that is allowed.
// machines may be nil. An error says that the director must be asked again.
func (c *Checker) guardData(ctx context.Context, i work.Instance, held, next []byte, machines []director.Instance, allow record.Allowances) (Failure, error) {
	if allow.Destructive || len(held) == 0 {
		return Failure{}, nil
	}
	if !i.EverDeployed() || c.disposable(i) {
		return Failure{}, nil
	}
	lookup := func(name string) (disks.Values, error) { return c.valuesOf(ctx, i.Record.InstanceID, name) }
	ofCloudConfig, sizes, err := c.judgeCloudConfig(ctx, i.Record.Deployment, held, lookup)
	if err != nil {
		return Failure{}, err
	}
	lost := disks.CompareResolved(held, next, disks.Facts{Sizes: sizes, Zones: zonesOf(machines)}, lookup)
	if allow.SmallerDisk {
		lost = lost.Without(disks.Smaller, disks.UnknownSize)
	}
	if allow.OtherDiskType {
		lost = lost.Without(disks.UnknownSize)
	}
	if allow.FewerNodes {
		lost = lost.Without(disks.FewerNodes)
	}
	if lost = append(lost, ofCloudConfig...); len(lost) == 0 {
		return Failure{}, nil
	}
	lost = lost.WithoutValues()
	return Failure{
		Obstacle: completion.DestructiveChange,
		Reason:   "the change could lose data, and was not deployed: " + lost.ForTenant() + "." + AskOperator,
		Detail:   "The deploy is destructive: " + lost.String() + ". Remove the cause, and try again. `disposable: true` in the service file says that its data may be lost.",
	}, nil
}

// disposable reports whether the service file says so. One that cannot be read does not.
func (c *Checker) disposable(i work.Instance) bool {
	svc := c.Source.Service(i)
	return svc != nil && svc.Disposable
}

func (c *Checker) valuesOf(ctx context.Context, id, name string) (values disks.Values, err error) {
	if c.Variables == nil {
		return values, errors.New("reading its value needs credhub in the configuration")
	}
	values.InUse, values.Next, err = c.Variables.VariableValues(ctx, id, name)
	return values, err
}

func zonesOf(machines []director.Instance) map[string][]string {
	zones := map[string][]string{}
	for _, m := range machines {
		zones[m.Group] = append(zones[m.Group], m.Zone)
	}
	return zones
}

// judgeCloudConfig returns what its edits lose, and the sizes of its disk types. Another CI may not be able to
// read it. That stops only a deploy of named disks, since the director copies the usual one whatever its type.
func (c *Checker) judgeCloudConfig(ctx context.Context, deployment string, held []byte, lookup func(string) (disks.Values, error)) (lost disks.Losses, sizes map[string]int64, err error) {
	if !disks.UsesTypes(held) {
		return nil, nil, nil
	}
	err = ErrNoDirector
	if c.Director != nil {
		lost, err = c.lossesOfCloudConfig(ctx, deployment, held, lookup)
	}
	if err == nil {
		sizes, err = c.Director.DiskSizes(ctx)
	}
	if err == nil || errors.Is(err, director.ErrUnavailable) {
		return lost, sizes, err
	}
	mayNotAsk := errors.Is(err, ErrNoDirector) || errors.As(err, new(*director.ScopeError))
	if mayNotAsk && !disks.HasNamed(held) {
		return nil, nil, nil
	}
	return disks.Losses{disks.CannotTell("the cloud config may have changed a disk's type: %v", err)}, nil, nil
}

// lossesOfCloudConfig returns what any deploy would lose, since a disk type has changed.
func (c *Checker) lossesOfCloudConfig(ctx context.Context, deployment string, held []byte, lookup func(string) (disks.Values, error)) (disks.Losses, error) {
	edited, err := c.Director.DiskTypeEdits(ctx, deployment, held)
	if err != nil {
		return nil, err
	}
	edits := make([]disks.TypeEdit, len(edited))
	for n, edit := range edited {
		edits[n] = disks.TypeEdit(edit)
	}
	types, err := c.Director.DiskTypes(ctx)
	if err != nil {
		return nil, err
	}
	skipped, err := c.lossesOfSkippedInstances(ctx, deployment, held)
	return slices.Concat(disks.OfEdits(held, edits), disks.OfTypeVariables(held, types, lookup), skipped), err
}

// lossesOfSkippedInstances is for named disks whose last deploy skipped an ignored instance. That deploy
// may have brought an edit of their type, which the director's difference then no longer shows.
func (c *Checker) lossesOfSkippedInstances(ctx context.Context, deployment string, held []byte) (disks.Losses, error) {
	if !disks.HasNamed(held) {
		return nil, nil
	}
	for deploy, err := range c.Deploys(ctx, deployment, func(director.Task) bool { return false }) {
		if err != nil {
			return nil, err
		}
		if deploy.SkippedIgnored {
			return disks.Losses{disks.CannotTell("task %d skipped an ignored instance, whose named disk may differ from its type", deploy.ID)}, nil
		}
		if deploy.State == director.Done {
			break
		}
	}
	return nil, nil
}
