// Package adoption takes over deployments that the on-demand broker, or a person, has made.
// It compares each with its service's model, gives CredHub the passwords that it runs with,
// and commits its record. A pipeline then deploys the marker. Each step may be repeated.
package adoption

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/cloudfoundry"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/instances"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// An Adopter carries out an operator's orders.
type Adopter struct {
	Fleet     *fleet.Fleet
	Instances *instances.Controller
	Vaults    *secret.Vaults
	Platforms cloudfoundry.Platforms
}

// An Order says what to adopt.
type Order struct {
	Service string
	// Deployments may be empty, for all of the service's.
	Deployments []string
	// These stand in for what a deployment's name and Cloud Controller would tell. Plan is a name or an id.
	ID, Plan, Organization, Space, Platform string
	DryRun                                  bool
}

// A Pipeline is one director's, as far as an adoption needs it.
type Pipeline interface {
	Deployments(context.Context) ([]string, error)
	// ManifestAtRest fails while a task is running on the deployment.
	ManifestAtRest(ctx context.Context, deployment string) ([]byte, error)
	// WouldTouch returns why a deploy of that same manifest would change a machine.
	WouldTouch(ctx context.Context, deployment string, held []byte) ([]string, error)
	// DeployMarker sees an instance's adoption through, and returns the id of its task if that has changed a machine after all.
	DeployMarker(ctx context.Context, instanceID string) (touching int, _ error)
}

// An Outcome is what has become of one deployment.
type Outcome string

// The outcomes.
const (
	Adopted        Outcome = "adopted"
	Adoptable      Outcome = "can be adopted" // in a dry run
	AlreadyAdopted Outcome = "already adopted"
	Refused        Outcome = "not adopted"
	// Skipped is for one that was not named, and is not the service's.
	Skipped Outcome = "skipped"
)

// A Result is about one deployment. It holds no secret.
type Result struct {
	Deployment string  `json:"deployment_name"`
	InstanceID string  `json:"instance_id,omitempty"`
	Director   string  `json:"director,omitempty"`
	Outcome    Outcome `json:"outcome"`
	Plan       string  `json:"plan,omitempty"`
	// Parameters are the names of those that were recovered, with "=" and the value of a number or a switch.
	Parameters []string `json:"parameters,omitempty"`
	// Variables are the model's whose values were recovered.
	Variables []string `json:"variables,omitempty"`
	// Reasons say why it was refused or skipped.
	Reasons []string `json:"reasons,omitempty"`
	Notes   []string `json:"notes,omitempty"`
}

// A batch is one order under way.
type batch struct {
	Adopter
	Order
	service   *service.Service
	pipelines map[string]Pipeline
	directory cloudfoundry.Directory
}

// Adopt goes through an order's deployments one by one, and reports on each. pipelines
// are those of the directors to look at, by name. An error says that it could not go on.
func (a Adopter) Adopt(ctx context.Context, order Order, pipelines map[string]Pipeline, report func(Result)) (err error) {
	b := batch{Adopter: a, Order: order, pipelines: pipelines}
	if b.service, err = b.findService(ctx); err != nil {
		return err
	}
	if b.directory, err = a.Platforms.DirectoryOf(ctx, b.service.Catalog.ID); err != nil {
		return err
	}
	located, err := b.locate(ctx)
	if err != nil {
		return err
	}
	names, others, err := b.choose(ctx, located)
	if err != nil {
		return err
	}
	for _, name := range others {
		report(Result{Deployment: name, Outcome: Skipped, Reasons: []string{"no Cloud Controller has it as an instance of this service"}})
	}
	for _, name := range names {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		report(b.adopt(ctx, name, located[name]))
	}
	return nil
}

func (b batch) findService(ctx context.Context) (*service.Service, error) {
	if b.Fleet.Deployer.RendersForItself() {
		return nil, errors.New("COA would deploy without looking at what that changes: adopting needs pipeline.kind builtin or external")
	}
	if b.Fleet.ReadOnly && !b.DryRun {
		return nil, fleet.ErrReadOnly
	}
	v, err := b.Fleet.Fresh(ctx)
	if err != nil {
		return nil, err
	}
	svc := v.ServiceNamed(b.Service)
	switch {
	case svc == nil:
		return nil, fmt.Errorf("the catalog has no service file named %.100q: push it first; `epoq check` names one that is broken", b.Service)
	case svc.Parent != nil:
		return nil, fmt.Errorf("the instances of %s need a parent, which no deployment tells", svc.Name)
	}
	return svc, nil
}

// locate returns, by deployment, the directors that have it.
func (b batch) locate(ctx context.Context) (map[string][]string, error) {
	located := map[string][]string{}
	for _, director := range slices.Sorted(maps.Keys(b.pipelines)) {
		names, err := b.pipelines[director].Deployments(ctx)
		if err != nil && len(b.pipelines) > 1 {
			return nil, fmt.Errorf("director %s: %w; --director leaves out the others", director, err)
		}
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			located[name] = append(located[name], director)
		}
	}
	return located, nil
}

// choose returns the deployments to adopt. Every on-demand broker names its own alike, so only
// Cloud Controller can tell all of a service's. others are those that it does not give to the service.
func (b batch) choose(ctx context.Context, located map[string][]string) (names, others []string, _ error) {
	if len(b.Deployments) > 0 {
		return slices.Compact(slices.Sorted(slices.Values(b.Deployments))), nil, nil
	}
	if len(b.Platforms) == 0 {
		return nil, nil, errors.New("only Cloud Controller knows which deployments are the service's: add cloud_foundry to the configuration, or name them, with --plan, --org and --space")
	}
	ids, err := b.directory.IDs(ctx)
	if err != nil {
		return nil, nil, err
	}
	v, err := b.Fleet.Fresh(ctx)
	if err != nil {
		return nil, nil, err
	}
	listed, allDirectors := map[string]bool{}, len(b.pipelines) == len(b.Fleet.Directors)
	for _, id := range ids {
		name := record.OnDemandPrefix + id
		rec, err := v.Reader.Record(v.Templates, id)
		unknown := rec == nil && allDirectors
		listed[name] = true
		if err != nil || unknown || located[name] != nil {
			names = append(names, name)
		}
	}
	recorded := v.Reader.Recorded(v.Templates)
	for name := range located {
		if strings.HasPrefix(name, record.OnDemandPrefix) && !listed[name] && !recorded[name] {
			others = append(others, name)
		}
	}
	slices.Sort(others)
	return slices.Compact(slices.Sorted(slices.Values(names))), others, nil
}

func (b batch) adopt(ctx context.Context, name string, directors []string) Result {
	d := &deployment{batch: b, Result: Result{Deployment: name}}
	if err := d.adopt(ctx, directors); err != nil {
		d.Outcome, d.Reasons = Refused, append(d.Reasons, strings.TrimSuffix(lifecycle.Explain(err).Error(), "."))
	}
	return d.Result
}
