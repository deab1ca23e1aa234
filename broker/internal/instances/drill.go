package instances

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/background"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/service"
)

// A Drill is an instance that exists to prove a backup.
type Drill struct {
	InstanceID string `json:"instance_id"`
	Deployment string `json:"deployment_name"`
	Backup     string `json:"backup"`
	// OnParent says that the copy is a database on the server in Deployment.
	OnParent bool `json:"-"`
}

// StartDrill begins a drill of one of an instance's backups, by its id or as record.LatestBackup. RunDrills does the rest.
func (c *Controller) StartDrill(ctx context.Context, id, backup string) (_ Drill, err error) {
	defer func() { err = lifecycle.About(id, err) }()
	v, err := c.Fleet.Fresh(ctx)
	if err != nil {
		return Drill{}, err
	}
	source, err := v.InstanceWithValues(id)
	if err != nil {
		return Drill{}, err
	}
	if source.Record == nil {
		return Drill{}, lifecycle.Missing(lifecycle.Absent)
	}
	if svc := v.ServiceOf(source.Record); svc != nil && svc.Backups == nil {
		return Drill{}, lifecycle.NoBackups(svc)
	}
	chosen, err := c.Archive.Choose(ctx, source.Record, backup)
	if err != nil {
		return Drill{}, err
	}
	opened, err := c.Vaults.Open(ctx, source.Record, source.Running(v.Now))
	if err != nil {
		return Drill{}, err
	}
	req := lifecycle.DrillOf(source.Record, opened, "drill-"+strings.ToLower(rand.Text()[:10]))
	accepted, err := c.acceptChange(ctx, req, func(v fleet.View, i lifecycle.Instance, sealer *secret.Sealer) (lifecycle.Decision, *service.Service, error) {
		decision, svc, err := c.provisioner(req, "")(v, i, sealer)
		if err == nil && decision.Write != lifecycle.Nothing {
			decision.AsDrill(source.Record, chosen.ID)
		}
		return decision, svc, err
	})
	if err != nil {
		return Drill{}, err
	}
	return Drill{InstanceID: req.InstanceID, Deployment: accepted.Record.Host(), Backup: chosen.ID, OnParent: accepted.Record.IsDatabase()}, nil
}

// DrillOutcome reads git afresh and judges a drill.
func (c *Controller) DrillOutcome(ctx context.Context, drill Drill) (completion.Status, error) {
	v, err := c.Fleet.Fresh(ctx)
	if err != nil {
		return completion.Status{}, err
	}
	i, err := v.Instance(drill.InstanceID)
	if err != nil {
		return completion.Status{}, err
	}
	if i.Record == nil {
		return completion.Status{}, fmt.Errorf("the record of the drill %s is gone", drill.InstanceID)
	}
	return i.DrillStatus(v.Now), nil
}

// RunDrills takes drills from one operation to the next, until ctx ends.
func (c *Controller) RunDrills(ctx context.Context) {
	for rest := time.Duration(0); background.Sleep(ctx, max(rest, 2*background.Tick)); {
		start := time.Now()
		err := c.AdvanceDrills(ctx)
		if rest = background.Rest(start); err != nil && ctx.Err() == nil {
			c.Fleet.Log.Warn("a drill cannot go on, and will be tried again", "error", err)
			rest = background.LongestRetry
		}
	}
}

// AdvanceDrills begins the next operation of each drill that memory shows to be ready for one.
func (c *Controller) AdvanceDrills(ctx context.Context) (failures error) {
	v, err := c.Fleet.Cached()
	if err != nil {
		return nil //nolint:nilerr // git has not been read yet, and the stores log why
	}
	records, _ := v.Reader.Records(v.Templates) // the main loop logs what cannot be read
	for _, rec := range records {
		if !rec.Drill || !rec.Deletion.Gone.IsZero() {
			continue
		}
		i, err := v.InstanceWithValues(rec.InstanceID)
		if err != nil || i.Record == nil || c.nextOfDrill(v, i, v.ServiceOf(rec)).Write == lifecycle.Nothing {
			continue
		}
		err = c.advanceDrill(ctx, rec.InstanceID, true)
		if errors.As(err, new(lifecycle.SetupError)) { // its errands cannot run, and it must not stay for that
			err = errors.Join(err, c.advanceDrill(ctx, rec.InstanceID, false))
		}
		failures = errors.Join(failures, lifecycle.About(rec.InstanceID, err))
	}
	return failures
}

func (c *Controller) advanceDrill(ctx context.Context, id string, mayDeploy bool) error {
	_, err := c.accept(ctx, id, func(v fleet.View, i lifecycle.Instance, sealer *secret.Sealer) (lifecycle.Decision, *service.Service, error) {
		if i.Record == nil || !i.Record.Drill {
			return lifecycle.Decision{}, nil, lifecycle.Missing(lifecycle.Absent)
		}
		var svc *service.Service
		if mayDeploy {
			svc = v.ServiceOf(i.Record)
			i = sealer.Instance(i, svc)
		}
		if decision := c.nextOfDrill(v, i, svc); decision.Write != lifecycle.RecordOnly {
			return decision, svc, nil
		}
		decision, err := v.DecideDelete(i, id, func(i lifecycle.Instance) (lifecycle.Decision, error) { return c.nextOfDrill(v, i, svc), nil })
		return decision, nil, err
	})
	return err
}

func (c *Controller) nextOfDrill(v fleet.View, i lifecycle.Instance, svc *service.Service) lifecycle.Decision {
	return lifecycle.AdvanceDrill(i, svc, c.Fleet.Deployer.DeletesOnApproval(), v.Now)
}
