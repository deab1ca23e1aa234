package adoption

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/instances"
	"github.com/epoq-broker/epoq/broker/internal/reconcile"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// A deployment is one that is being adopted.
type deployment struct {
	batch
	Result

	view     fleet.View
	instance lifecycle.Instance
	pipeline Pipeline
	vault    *secret.Vault
	// running is the director's manifest. It may have passwords in clear.
	running  []byte
	adoption instances.Adoption
}

func (d *deployment) adopt(ctx context.Context, directors []string) error {
	if err := d.open(ctx, directors); err != nil {
		return err
	}
	if d.instance.Adopting(d.view.Now) && !d.instance.AdoptionWasTried(d.view.Now) {
		d.Notes = append(d.Notes, "an earlier run has recorded it")
		return d.finish(ctx)
	}
	marked, err := d.readManifest(ctx)
	if err != nil {
		return err
	}
	if marked && !d.instance.Adopting(d.view.Now) {
		d.Outcome = AlreadyAdopted
		d.take(ctx, lifecycle.RecordOutcome)
		return nil
	}
	if err := d.identify(ctx); err != nil {
		return err
	}
	transfer, err := d.compare(ctx)
	if err != nil {
		return err
	}
	touching, err := d.pipeline.WouldTouch(ctx, d.Deployment, d.running)
	if d.Reasons = append(d.Reasons, touching...); err != nil || len(d.Reasons) > 0 {
		d.Outcome = Refused
		return err
	}
	if err := d.Instances.TryAdoption(d.view, d.adoption); err != nil {
		return err
	}
	if !d.DryRun {
		if err := d.commit(ctx, transfer); err != nil {
			return err
		}
	}
	return d.finish(ctx)
}

// commit has CredHub go first: a bind may need a password as soon as git has the record.
func (d *deployment) commit(ctx context.Context, transfer secret.Transfer) error {
	if err := d.vault.Store(ctx, transfer); err != nil {
		return err
	}
	return d.Instances.Adopt(ctx, d.adoption)
}

// open finds the deployment's director and id, and what git has of that.
func (d *deployment) open(ctx context.Context, directors []string) (err error) {
	if d.InstanceID, err = d.id(); err != nil {
		return err
	}
	if len(directors) == 0 {
		return errors.New("the director has no such deployment, or none that its client may see")
	}
	if len(directors) > 1 {
		return fmt.Errorf("the directors %s both have it: choose one with --director", strings.Join(directors, " and "))
	}
	d.Director, d.pipeline = directors[0], d.pipelines[directors[0]]
	d.adoption.Found = lifecycle.Found{Deployment: d.Deployment, Director: d.Director}
	if d.vault, err = d.Vaults.Of(&record.Record{Director: d.Director}); err != nil {
		return err
	}
	if err := d.read(ctx); err != nil {
		return err
	}
	if d.instance.Record == nil {
		return instances.CheckUnclaimed(d.view, d.InstanceID, d.Deployment)
	}
	d.adoption.After = d.instance.Record.Last().Epoq
	return d.instance.AdmitsAdoption(d.service, d.adoption.Found, d.view.Now)
}

func (d *deployment) read(ctx context.Context) (err error) {
	if d.view, err = d.Fleet.Fresh(ctx); err != nil {
		return err
	}
	d.instance, err = d.view.InstanceWithValues(d.InstanceID)
	return err
}

// reread is read for an instance that has had a record.
func (d *deployment) reread(ctx context.Context) error {
	err := d.read(ctx)
	if err == nil && d.instance.Record == nil {
		return instances.ErrOvertaken
	}
	return err
}

func (d *deployment) id() (string, error) {
	id, inName := strings.CutPrefix(d.Deployment, record.OnDemandPrefix)
	switch {
	case !record.ValidDeployment(d.Deployment):
		return "", errors.New(`its name cannot be that of a directory in git, which may have up to 100 letters, digits, "-", "_" and "."`)
	case !inName && d.ID == "":
		return "", errors.New("its name does not tell its id: give --id")
	case !inName:
		id = d.ID
	case d.ID != "" && d.ID != id:
		return "", errors.New("its name has another id than --id")
	}
	if !record.ValidID(id) {
		return "", errors.New(`an id may have up to 255 letters, digits, "-", "_", "." and "~"`)
	}
	return id, nil
}

var onDemandSecret = regexp.MustCompile(`\(\(!?/odb/([^/()]+)/`)

// readManifest refuses a manifest that shows another owner, and reports whether it has the instance's own marker.
func (d *deployment) readManifest(ctx context.Context) (marked bool, err error) {
	if d.running, err = d.pipeline.ManifestAtRest(ctx, d.Deployment); err != nil {
		return false, err
	}
	if len(d.running) == 0 {
		return false, errors.New("it has no manifest, since its first deploy never passed: have its broker delete it")
	}
	marker, err := record.ParseMarker(d.running)
	if err != nil {
		return false, errors.New("its manifest, or the coab_completion_marker in it, cannot be read")
	}
	if marker.COAB == "" {
		if named := onDemandSecret.FindSubmatch(d.running); named != nil && string(named[1]) != d.service.Catalog.ID {
			return false, fmt.Errorf("its secrets are those of the service with the id %.100q, which is another broker's", named[1])
		}
		return false, nil
	}
	rec := d.instance.Record
	if rec == nil || marker.Foreign(rec) != "" || marker.Epoq.Supersedes(rec.Last().Epoq) {
		return false, errors.New("it has a marker that no record here accounts for: another Epoq or COAB owns it, or the templates repository was rewound")
	}
	return true, nil
}

// finish has the marker deployed, unless this is a dry run.
func (d *deployment) finish(ctx context.Context) error {
	if d.DryRun {
		d.Outcome = Adoptable
		return nil
	}
	if err := d.reread(ctx); err != nil {
		return err
	}
	d.take(ctx, lifecycle.Enable) // an earlier run may have stopped before it was enabled
	touching, deployErr := d.pipeline.DeployMarker(ctx, d.InstanceID)
	if err := d.reread(ctx); err != nil {
		return err
	}
	if d.instance.Adopting(d.view.Now) {
		return fmt.Errorf("it has a record, but no marker yet, so run the command again: %s", d.whyUnfinished(deployErr))
	}
	if touching != 0 {
		d.Notes = append(d.Notes, fmt.Sprintf("the director updated a machine all the same, for a cause that it had not shown: see `bosh task %d`", touching))
	}
	d.Outcome = Adopted
	d.take(ctx, lifecycle.RecordOutcome)
	return nil
}

// take takes a step of the adoption's if that is due, since no broker may be running yet.
func (d *deployment) take(ctx context.Context, step lifecycle.Step) {
	rec := d.instance.Record
	if !d.DryRun && rec.Last().Origin == record.ByAdoption && d.instance.Next(d.view.Now) == step {
		d.Instances.Loop.Perform(ctx, reconcile.Job{InstanceID: d.InstanceID, Token: lifecycle.TokenOf(rec), Step: step})
	}
}

func (d *deployment) whyUnfinished(deployErr error) string {
	if report := d.instance.Actual.Report; report.Says(d.instance.Record.Last().Epoq, completion.Failed) {
		return d.instance.Record.Redact(report.Detail)
	}
	if deployErr != nil {
		return deployErr.Error()
	}
	return d.instance.Status(d.view.Now).Description
}
