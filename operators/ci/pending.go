package ci

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/record"
)

// Work is one deploy, delete or run that waits for a pipeline.
type Work struct {
	InstanceID string            `json:"instance_id"`
	Deployment string            `json:"deployment_name"`
	Action     completion.Action `json:"action"`
	// A deploy or delete has an Epoq, and a run has its id in Run.
	Epoq completion.Epoq `json:"epoq,omitzero"`
	Run  completion.Epoq `json:"run,omitzero"`
	// Errands run after a deploy, before a delete, or as the run. It is never nil.
	Errands []string `json:"errands"`
	// ErrandInstances has, by name, the only instances on which some of them run, as "group" or "group/index".
	ErrandInstances map[string][]string `json:"errand_instances,omitempty"`
	// PreUpgrade must pass on the deployment as it is, before a deploy.
	PreUpgrade *record.ErrandList `json:"pre_upgrade,omitempty"`
	// Recreate says that a deploy must recreate every machine.
	Recreate bool `json:"recreate,omitempty"`
	// Deprovision says that a nested broker must let the instance go between a delete's errands and the deployment: see ErrandsPassed.
	Deprovision bool `json:"deprovision,omitempty"`
	// Claimed says that a pipeline has reported work in progress on the deployment, or on the run.
	Claimed bool `json:"claimed"`
	// MustExist says that the instance has been deployed. If the director lacks the
	// deployment, a deploy must not build an empty one, nor a delete be confirmed.
	MustExist bool `json:"must_exist"`
}

// Pending returns the work that waits, most urgent first.
// The list is valid even when the error names records that cannot be read.
func (c *Commands) Pending(ctx context.Context) ([]Work, error) {
	pending := []Work{}
	v, err := c.source.Stores.AsOf(ctx, time.Now())
	if err != nil {
		return pending, err
	}
	needs, _, scanErr := c.source.Scan(v, c.source.Now(), time.Time{})
	for _, n := range needs {
		if n.Goal.IsZero() || n.Transfer {
			continue
		}
		subject, err := c.source.Find(v, n.ID)
		if err != nil {
			return pending, errors.Join(scanErr, err)
		}
		if c.source.AwaitsLiveTransfer(subject) {
			continue
		}
		w := Work{InstanceID: n.Instance, Deployment: n.Deployment, Action: n.Goal.Action, Claimed: subject.Report().State == completion.InProgress}
		switch subject := subject.(type) {
		case work.Run:
			w.Run, w.Errands = subject.ID, []string{subject.Errand}
		case work.Instance:
			if subject.AwaitsMarker() { // `epoq adopt` deploys that, with checks of its own
				continue
			}
			w.describe(subject, n.Goal)
		}
		pending = append(pending, w)
	}
	return pending, scanErr
}

// describe fills in what a deploy or a delete takes.
func (w *Work) describe(i work.Instance, g work.Goal) {
	errands := i.Errands(g.Action)
	w.Epoq = g.Epoq
	w.Errands, w.ErrandInstances = append([]string{}, errands.Errands...), maps.Clone(errands.Instances)
	w.MustExist = i.EverDeployed() && !i.Allowances(g).Missing
	w.Claimed = w.Claimed && !pastErrands(i.Report())
	if g.Action != completion.Deploy {
		w.Deprovision = i.Record.Last().Nested
		if pastErrands(i.Report()) && i.Report().Epoq == g.Epoq { // the data may be going
			w.Errands, w.ErrandInstances = []string{}, nil
		}
		return
	}
	w.Recreate = i.Recreates()
	if before := i.PreUpgrade(); len(before.Errands) > 0 {
		w.PreUpgrade = &record.ErrandList{Errands: slices.Clone(before.Errands), Instances: maps.Clone(before.Instances)}
	}
}
