package reconcile

import (
	"context"

	"github.com/epoq-broker/epoq/broker/internal/deployed"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
)

// changeDatabase makes or drops a child's. Any number of replicas may do so at once: each life of a
// child has a database of another name, and nothing brings one back once its drop is due.
func (l *Loop) changeDatabase(ctx context.Context, job Job) error {
	v, err := l.fleet.Fresh(ctx) // a drop cannot be taken back
	if err != nil {
		return err
	}
	i, err := stillDue(v, job)
	if i.Record == nil {
		return err
	}
	if err := l.confirmOver(ctx, i.Record, nil); err != nil {
		return err
	}
	vault, err := l.vaults.Of(i.Record)
	if err != nil {
		return err
	}
	db, err := l.servers.Open(ctx, deployed.Of(v, vault, i))
	if err != nil {
		return lifecycle.Explain(err)
	}
	change := db.Admin.CreateDatabase
	if job.Step == lifecycle.DropDatabase {
		change = db.Admin.DropDatabase
	}
	if err := change(ctx, db.Database); err != nil {
		return err
	}
	overtaken := false
	err = l.fleet.Commit(ctx, func(v fleet.View) (gitstore.Change, error) {
		now, err := v.Instance(job.InstanceID)
		if err != nil || now.Record == nil {
			return gitstore.Change{}, err
		}
		overtaken = now.Record.Parent.Database == db.Database.Name && !now.Record.AtNestedBroker()
		if !now.AwaitsNested(job.Token) { // if it does, this counts even after the timeout
			return gitstore.Change{}, nil
		}
		return fleet.RecordChange(now.After(job.Step, v.Now), string(job.Step))
	})
	if err == nil && overtaken && job.Step == lifecycle.MakeDatabase { // a delete has dropped it before it was made
		return db.Admin.DropDatabase(ctx, db.Database)
	}
	return err
}
