// Package doctor presents the accounts of all instances, with what belongs to none:
// as a list, as the detail of one, and as findings.
package doctor

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/archive"
	"github.com/epoq-broker/epoq/broker/internal/check"
	"github.com/epoq-broker/epoq/broker/internal/cloudfoundry"
	"github.com/epoq-broker/epoq/broker/internal/describe"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/instances"
	"github.com/epoq-broker/epoq/broker/internal/reconcile"
	"github.com/epoq-broker/epoq/broker/internal/rollout"
	"github.com/epoq-broker/epoq/broker/internal/runs"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A Doctor reads the fleet for an operator.
type Doctor struct {
	Fleet *fleet.Fleet
	// Controller tells which remedies would lose data. It is nil where none is shown.
	Controller *instances.Controller
	Checker    check.Checker
	// Loop takes the steps of a repair. Nothing else here changes anything.
	Loop      *reconcile.Loop
	Platforms cloudfoundry.Platforms
	Backups   *archive.Previews
}

// Instances is Census.Select on a fresh reading of git.
func (d Doctor) Instances(ctx context.Context, filter Filter) ([]*describe.Instance, error) {
	c, err := d.freshCensus(ctx)
	if err != nil {
		return nil, err
	}
	return c.Select(filter)
}

// Show is Census.Show on a fresh reading of git.
func (d Doctor) Show(ctx context.Context, ref string) (Detail, error) {
	c, err := d.freshCensus(ctx)
	if err != nil {
		return Detail{}, err
	}
	return c.Show(ref)
}

// A Census is the whole fleet as one view shows it. It is never changed once made.
type Census struct {
	// Instances has the most urgent first. One that cannot be read is in the state "unreadable".
	Instances []*describe.Instance
	// Rollouts returns the latest of each service.
	Rollouts func() []rollout.Status

	view     fleet.View
	catalog  *service.Catalog
	accounts map[*describe.Instance]assess.Assessment // of all but the unreadable
	causes   map[*describe.Instance]error             // of the unreadable
	lost     []*describe.Instance                     // the unreadable whose record has vanished
	// deployments has the names of all that belong to an instance.
	deployments map[string]bool
}

// Line returns the instance with an id, or nil.
func (c *Census) Line(id string) *describe.Instance {
	n := slices.IndexFunc(c.Instances, func(i *describe.Instance) bool { return i.InstanceID == id })
	if id == "" || n < 0 {
		return nil
	}
	return c.Instances[n]
}

// instance returns the instance of a line, unless that is unreadable.
func (c *Census) instance(line *describe.Instance) (_ lifecycle.Instance, readable bool) {
	account, readable := c.accounts[line]
	return account.Instance(), readable
}

func (d Doctor) freshCensus(ctx context.Context) (*Census, error) {
	v, err := d.Fleet.Fresh(ctx)
	if err != nil {
		return nil, err
	}
	return d.TakeCensus(v, &templates.Stemcells{})
}

// TakeCensus leaves out the stemcells if that argument is nil.
func (d Doctor) TakeCensus(v fleet.View, stemcells *templates.Stemcells) (*Census, error) {
	accounts := map[*describe.Instance]assess.Assessment{}
	var lines []*describe.Instance
	c, err := d.assessEach(v, func(line *describe.Instance, account assess.Assessment) {
		if i := account.Instance(); i.Actual.HasManifest && stemcells != nil {
			line.Stemcell = stemcells.Of(v.Secrets, v.Reader.Paths(i.Record.Deployment).Held(i.Actual))
		}
		lines, accounts[line] = append(lines, line), account
	})
	if err != nil {
		return nil, err
	}
	c.Instances, c.accounts = append(lines, c.Instances...), accounts
	slices.SortFunc(c.Instances, byUrgency)
	c.Rollouts = sync.OnceValue(func() []rollout.Status {
		statuses, _ := rollout.Statuses(v) // an unreadable one is among the findings
		return statuses
	})
	return c, nil
}

// assessEach visits the instances that can be read, and returns a census of the others.
// It keeps no account, since each takes 3 KB.
func (d Doctor) assessEach(v fleet.View, visit func(*describe.Instance, assess.Assessment)) (*Census, error) {
	catalog, err := v.Reader.Catalog(v.Models)
	if err != nil {
		return nil, err
	}
	c := &Census{view: v, catalog: catalog, deployments: map[string]bool{}, causes: map[*describe.Instance]error{}}
	var unobserved []lifecycle.Unreadable
	models, directors := modelErrors{}, v.DirectorNames()
	unreadable, err := v.Each(func(i lifecycle.Instance) {
		rec := i.Record
		i, err := v.WithActual(i)
		if err != nil {
			unobserved = append(unobserved, lifecycle.Unreadable{InstanceID: rec.InstanceID, Deployment: rec.Deployment, Service: rec.Service, Err: err})
			return
		}
		svc := v.ServiceOf(rec)
		seen := assess.Observed{
			Instance: v.WithHealth(i), Service: svc, Platforms: v.Platforms(), Directors: directors, ModelErr: models.of(v, i, svc),
			HasTemplates: isIn(v.Templates, v.Reader.Paths(rec.Deployment).Vars),
		}
		seen.FailedRestore, seen.BackupsFail = runs.FailedRestore(v, rec, svc)
		if d.Controller != nil {
			seen.Deployer = d.Controller.Fleet.Deployer
			seen.Losses = func(to record.Values) []string { return d.Controller.Losses(v, i, to) }
			seen.RefusesDelete = func(skip lifecycle.Skips) bool { return d.Controller.RefusesDelete(v, i, skip) }
		}
		account := assess.Assess(seen, v.Now)
		line := new(describe.Summarise(account))
		c.deployments[line.Deployment] = true
		visit(line, account)
	})
	if err != nil {
		return nil, err
	}
	for _, u := range append(unreadable, unobserved...) {
		c.addUnreadable(u)
	}
	return c, nil
}

func (c *Census) addUnreadable(u lifecycle.Unreadable) {
	line := &describe.Instance{InstanceID: u.InstanceID, Deployment: u.Deployment, Service: u.Service, State: describe.Unreadable, Description: u.Err.Error()}
	c.Instances, c.deployments[u.Deployment] = append(c.Instances, line), true
	c.causes[line] = u.Err
	if u.Lost {
		c.lost = append(c.lost, line)
		return
	}
	if u.InstanceID == "" {
		return
	}
	for _, svc := range c.catalog.Services { // it may be of any
		c.deployments[svc.DeploymentName(u.InstanceID)] = true
	}
}

// byUrgency puts the failed first, then the ailing, those in progress, the outdated,
// the ready and the deleted. Each group is in order of service and name.
func byUrgency(a, b *describe.Instance) int {
	if order := urgency(a) - urgency(b); order != 0 {
		return order
	}
	return cmp.Or(strings.Compare(a.Service, b.Service), strings.Compare(a.Name, b.Name), strings.Compare(a.InstanceID, b.InstanceID))
}

func urgency(i *describe.Instance) int {
	switch {
	case i.Failed():
		return -1
	case i.Ailing():
		return 0
	case i.InProgress():
		return 1
	case i.Outdated:
		return 2
	case i.State == lifecycle.Ready:
		return 3
	}
	return 4
}
