// Package doctor presents the accounts of all instances, with what belongs to none:
// as status, show, doctor's findings and the console's data. It changes nothing.
package doctor

import (
	"context"
	"sync"

	"github.com/epoq-broker/epoq/broker/internal/assess"
	"github.com/epoq-broker/epoq/broker/internal/check"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/broker/internal/rollout"
	"github.com/epoq-broker/epoq/broker/internal/status"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/service"
)

// A Doctor reads the fleet for an operator.
type Doctor struct {
	Fleet   *fleet.Fleet
	Checker check.Checker
}

// Instances reads git afresh and lists the instances that pass a filter, the
// failed first. One that cannot be read is listed, in the state "unreadable".
func (d Doctor) Instances(ctx context.Context, filter status.Filter) ([]*status.Instance, error) {
	if err := filter.Check(); err != nil {
		return nil, err
	}
	c, err := d.freshCensus(ctx)
	if err != nil {
		return nil, err
	}
	if filter.Outdated && c.catalog.Incomplete {
		return nil, status.ErrOutdatedUnknown
	}
	return filter.Select(c.lines), nil
}

// Show reads git afresh and describes the instance that ref names: by its id,
// its deployment's name, or a prefix of either that no other instance has.
func (d Doctor) Show(ctx context.Context, ref string) (status.Detail, error) {
	c, err := d.freshCensus(ctx)
	if err != nil {
		return status.Detail{}, err
	}
	return c.detail(ref)
}

// A census is the whole fleet as one view shows it. It is never changed once made.
type census struct {
	view    fleet.View
	catalog *service.Catalog
	// lines are in the order of status.Sort. All but the unreadable have an account.
	lines    []*status.Instance
	accounts map[*status.Instance]assess.Assessment
	lost     []*status.Instance // the unreadable whose record has vanished
	rollouts func() []status.Rollout
	omitted  []string // the deployments of the instances that were not wanted
}

// instance returns the instance of a line, unless that is unreadable.
func (c *census) instance(line *status.Instance) (_ lifecycle.Instance, readable bool) {
	account, readable := c.accounts[line]
	return account.Instance(), readable
}

func (d Doctor) freshCensus(ctx context.Context) (*census, error) {
	v, err := d.Fleet.Fresh(ctx)
	if err != nil {
		return nil, err
	}
	return takeCensus(v, &templates.Stemcells{})
}

// takeCensus leaves out the stemcells if that argument is nil.
func takeCensus(v fleet.View, stemcells *templates.Stemcells) (*census, error) {
	return takeCensusOf(v, stemcells, func(assess.Assessment) bool { return true })
}

// takeCensusOf keeps only the wanted instances, since a whole census takes 3 KB for each.
func takeCensusOf(v fleet.View, stemcells *templates.Stemcells, wanted func(assess.Assessment) bool) (*census, error) {
	catalog, err := v.Reader.Catalog(v.Models)
	if err != nil {
		return nil, err
	}
	c := &census{view: v, catalog: catalog, accounts: map[*status.Instance]assess.Assessment{}}
	c.rollouts = sync.OnceValue(func() []status.Rollout {
		statuses, _ := rollout.Statuses(v) // an unreadable one is among the findings
		return statuses
	})
	var unobserved []lifecycle.Unreadable
	models := modelErrors{}
	unreadable, err := v.Each(func(i lifecycle.Instance) {
		rec := i.Record
		i, err := v.WithActual(i)
		if err != nil {
			unobserved = append(unobserved, lifecycle.Unreadable{InstanceID: rec.InstanceID, Deployment: rec.Deployment, Service: rec.Service, Err: err})
			return
		}
		svc := v.ServiceOf(rec)
		account := assess.Assess(assess.Observed{
			Instance: i, Service: svc, Platforms: v.Platforms(), ModelErr: models.of(v, i, svc),
			HasTemplates: isIn(v.Templates, v.Reader.Paths(rec.Deployment).Vars),
		}, v.Now)
		if !wanted(account) {
			c.omitted = append(c.omitted, rec.Deployment)
			return
		}
		line := new(status.Summarise(account))
		if i.Actual.HasManifest && stemcells != nil {
			line.Stemcell = stemcells.Of(v.Secrets, v.Reader.Paths(rec.Deployment).Held(i.Actual))
		}
		c.lines, c.accounts[line] = append(c.lines, line), account
	})
	if err != nil {
		return nil, err
	}
	for _, u := range append(unreadable, unobserved...) {
		line := &status.Instance{InstanceID: u.InstanceID, Deployment: u.Deployment, Service: u.Service, State: status.Unreadable, Description: u.Err.Error()}
		c.lines = append(c.lines, line)
		if u.Lost {
			c.lost = append(c.lost, line)
		}
	}
	status.Sort(c.lines)
	return c, nil
}
