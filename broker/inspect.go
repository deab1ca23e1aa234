package broker

import (
	"context"
	"io/fs"
	"time"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/check"
	"github.com/epoq-broker/epoq/broker/internal/doctor"
	"github.com/epoq-broker/epoq/broker/internal/status"
	"github.com/epoq-broker/epoq/templates"
)

type (
	// An InstanceStatus is one line of the fleet's list. It holds no parameters.
	InstanceStatus = status.Instance
	// An InstanceDetail is all that git shows of one instance, parameters included.
	InstanceDetail = doctor.Detail
	// An InstanceFilter selects instances. The zero value selects all but the deleted.
	InstanceFilter = doctor.Filter
	// A Finding is something that needs an operator. It quotes no parameter.
	Finding = status.Finding
	// A FindingKind is a kind of finding, as doctor and the metrics spell it.
	FindingKind = assess.Kind
	// A Review is the result of checking the services of a repository.
	Review = check.Review
	// A Preview is what a change of service files and models would do. It shows no secret parameter.
	Preview = check.Preview
	// An InstanceGroup is the instances of one service of which the same is true.
	InstanceGroup = check.Group
	// An AffectedInstance is one that a Preview names.
	AffectedInstance = check.Affected
)

// Instances reads git afresh and lists the instances that pass a filter, the
// failed first. One that cannot be read is listed, in the state "unreadable".
func (b *Broker) Instances(ctx context.Context, filter InstanceFilter) ([]*InstanceStatus, error) {
	return b.doctor.Instances(ctx, filter)
}

// Show reads git afresh and describes the instance that ref names: by its id,
// its deployment's name, or a prefix of either that no other instance has.
func (b *Broker) Show(ctx context.Context, ref string) (InstanceDetail, error) {
	return b.doctor.Show(ctx, ref)
}

// Doctor reads git afresh and returns what is wrong there. It changes nothing. A
// step that is due counts only if no running broker takes it within patience.
func (b *Broker) Doctor(ctx context.Context, patience time.Duration) ([]Finding, error) {
	return b.doctor.Examine(ctx, patience)
}

// Check validates the service files in a copy of the templates repository, and
// renders every plan unless the deployer does that for itself.
func Check(repository fs.FS, reader *templates.Reader, deployer Deployer) (Review, error) {
	return check.Check(repository, reader, deployer)
}

// Check is the function Check on the remote, and also compares the services with the configuration and the instances.
func (b *Broker) Check(ctx context.Context) (Review, error) { return b.checker.Check(ctx, nil) }

// CheckCopy is the method Check as if a working copy's service files and models were pushed.
func (b *Broker) CheckCopy(ctx context.Context, checkout fs.FS) (Review, error) {
	return b.checker.Check(ctx, checkout)
}

// Diff compares the services in two copies of the templates repository.
func Diff(base, checkout fs.FS, reader *templates.Reader, deployer Deployer) (Preview, error) {
	return check.Diff(base, checkout, reader, deployer)
}

// Diff compares a working copy with the remote, and tries it on every instance. It writes nothing.
func (b *Broker) Diff(ctx context.Context, checkout fs.FS) (Preview, error) {
	return b.checker.Diff(ctx, checkout, b.rollouts)
}
