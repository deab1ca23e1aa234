package broker

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/broker/internal/status"
	"github.com/epoq-broker/epoq/templates"
)

type (
	// An InstanceStatus is one line of the fleet's list. It holds no parameters.
	InstanceStatus = status.Instance
	// An InstanceDetail is all that git shows of one instance, parameters included.
	InstanceDetail = status.Detail
	// An InstanceFilter selects instances. The zero value selects all but the deleted.
	InstanceFilter = status.Filter
)

// Instances reads git afresh and lists the instances that pass a filter, the
// failed first. One that cannot be read is listed, in the state "unreadable".
func (b *Broker) Instances(ctx context.Context, filter InstanceFilter) ([]*InstanceStatus, error) {
	if err := filter.Check(); err != nil {
		return nil, err
	}
	c, err := b.freshCensus(ctx)
	if err != nil {
		return nil, err
	}
	if filter.Outdated && c.catalog.Incomplete {
		return nil, errors.New("a service file is broken or missing, so what is outdated cannot be told: run `epoq check`")
	}
	return filter.Select(c.lines), nil
}

// Show reads git afresh and describes the instance that ref names: by its id,
// its deployment's name, or a prefix of either that no other instance has.
func (b *Broker) Show(ctx context.Context, ref string) (InstanceDetail, error) {
	c, err := b.freshCensus(ctx)
	if err != nil {
		return InstanceDetail{}, err
	}
	return b.detailOf(c, ref)
}

// A census is the whole fleet as one view shows it. It is never changed once made.
type census struct {
	view    view
	catalog *templates.Catalog
	// lines are in the order of status.Sort. All but the unreadable have an instance.
	lines     []*status.Instance
	instances map[*status.Instance]lifecycle.Instance
}

func (b *Broker) freshCensus(ctx context.Context) (*census, error) {
	v, err := b.fresh(ctx)
	if err != nil {
		return nil, err
	}
	return b.takeCensus(v, &templates.Stemcells{})
}

func (b *Broker) takeCensus(v view, stemcells *templates.Stemcells) (*census, error) {
	catalog, err := b.reader.Catalog(v.models)
	if err != nil {
		return nil, err
	}
	fleet, unreadable, err := b.survey(v)
	if err != nil {
		return nil, err
	}
	c := &census{view: v, catalog: catalog, instances: make(map[*status.Instance]lifecycle.Instance, len(fleet))}
	for _, i := range fleet {
		record := i.Record
		if i, err = b.completed(v, i); err != nil {
			c.lines = append(c.lines, &status.Instance{
				InstanceID: record.InstanceID, Deployment: record.Deployment, Service: record.Service, State: status.Unreadable, Description: err.Error(),
			})
			continue
		}
		line := new(status.Summarise(i, catalog.ByID(record.ServiceID), v.now))
		if i.Actual.HasManifest {
			line.Stemcell = stemcells.Of(v.secrets, b.reader.Paths(record.Deployment).Manifest)
		}
		c.lines, c.instances[line] = append(c.lines, line), i
	}
	for _, err := range eachError(unreadable) {
		c.lines = append(c.lines, b.unreadableLine(err, catalog))
	}
	status.Sort(c.lines)
	return c, nil
}

// completed adds what survey leaves out for an instance at rest. Its record may
// say that all is well while something else is deployed.
func (b *Broker) completed(v view, i lifecycle.Instance) (_ lifecycle.Instance, err error) {
	if !i.Adopted && lifecycle.AtRest(i.Record, v.now) {
		if i, err = b.observe(v, i.Record); err != nil {
			return i, err
		}
	}
	return b.withMarked(v, i)
}

// unreadableLine makes what it can of an error of survey's.
func (b *Broker) unreadableLine(err error, catalog *templates.Catalog) *status.Instance {
	line := &status.Instance{State: status.Unreadable, Description: err.Error()}
	line.InstanceID, line.Deployment = b.reader.Blame(err)
	if rest, named := strings.CutPrefix(err.Error(), "instance "); named {
		line.InstanceID, _, _ = strings.Cut(rest, ":")
	}
	if service := ownerOf(catalog, line.Deployment); service != nil {
		line.Service, line.InstanceID = service.Name, strings.TrimPrefix(line.Deployment, service.Prefix())
	}
	return line
}

// ownerOf returns the service whose alias a deployment has, or nil. A model's
// name may start like an instance's.
func ownerOf(catalog *templates.Catalog, deployment string) (owner *templates.Service) {
	for _, service := range catalog.Services {
		if service.Model == deployment {
			return nil
		}
		if !service.Hosted() && strings.HasPrefix(deployment, service.Prefix()) {
			owner = service
		}
	}
	return owner
}

// eachError takes apart what errors.Join has put together.
func eachError(err error) (each []error) {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok && err != nil {
		return []error{err}
	} else if ok {
		for _, err := range joined.Unwrap() {
			each = append(each, eachError(err)...)
		}
	}
	return each
}

func (b *Broker) detailOf(c *census, ref string) (status.Detail, error) {
	v := c.view
	line, err := status.Find(c.lines, ref)
	if errors.Is(err, status.ErrNotFound) && templates.ValidID(ref) {
		// The list cannot tell whose a broken record is when a digest names its file.
		if _, unreadable := b.reader.Record(v.templates, ref); unreadable != nil {
			line, err = &status.Instance{InstanceID: ref, State: status.Unreadable, Description: unreadable.Error()}, nil
		}
	}
	if err != nil {
		return status.Detail{}, err
	}
	i, readable := c.instances[line]
	d := status.Outline(*line)
	if readable {
		d = status.Describe(*line, i, c.catalog.ByID(i.Record.ServiceID), b.reader.Paths(i.Record.Deployment), v.now)
	}
	if line.InstanceID == "" {
		return d, nil
	}
	childrenErr := b.addChildren(&d, c)
	bindings, bindingsErr := b.reader.Bindings(v.templates, line.InstanceID)
	for _, binding := range bindings {
		d.Bindings = append(d.Bindings, status.Binding{BindingID: binding.BindingID, Created: binding.Created, CredHubRef: binding.CredHubRef})
	}
	runs, runsErr := b.runsOf(v, line.InstanceID)
	for _, run := range runs {
		d.Runs = append(d.Runs, status.Run{
			ID: run.ID, Extension: run.Extension, Scheduled: run.Scheduled,
			State: run.State, Description: run.Description, Requested: run.Requested, Finished: run.Finished,
		})
	}
	for _, problem := range eachError(errors.Join(i.Actual.Unreadable, childrenErr, bindingsErr, runsErr)) {
		d.Problems = append(d.Problems, problem.Error())
	}
	return d, nil
}

// addChildren adds the children that are not deleted, other brokers' included.
func (b *Broker) addChildren(d *status.Detail, c *census) error {
	children, _, err := b.children(c.view, d.InstanceID) // the list has the unreadable
	if err != nil {
		return fmt.Errorf("reading the children: %w", err)
	}
	for _, child := range children {
		line, err := status.Find(c.lines, child.Record.InstanceID)
		if err != nil || line.InstanceID != child.Record.InstanceID {
			line = new(status.Summarise(child, nil, c.view.now))
		}
		if line.State != lifecycle.Deleted {
			d.Children = append(d.Children, line)
		}
	}
	status.Sort(d.Children)
	return nil
}
