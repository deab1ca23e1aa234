package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// A write and what follows it stay well inside the 60 s that platforms wait.
const (
	WriteTimeout  = 25 * time.Second
	FollowTimeout = 10 * time.Second
)

// ErrReadOnly is what an operator's command gets from a read-only fleet.
var ErrReadOnly = errors.New("the configuration says read_only, so nothing can be changed with it")

// Writable refuses a tenant's change if the fleet is read-only.
func (f *Fleet) Writable() error {
	if !f.ReadOnly {
		return nil
	}
	return lifecycle.Refuse(lifecycle.Unavailable, "%s",
		cmp.Or(f.ReadOnlyMessage, "The broker is read-only for now: instances cannot be created, updated or deleted. Try again later."))
}

// Commit runs decide on a fresh view, and commits what it returns to the templates
// repository. decide runs again whenever another writer was first.
func (f *Fleet) Commit(ctx context.Context, decide func(View) (gitstore.Change, error)) error {
	return f.commit(ctx, time.Now(), decide)
}

// CommitOnCachedSecrets is Commit with the secrets from memory, which saves a request to git.
func (f *Fleet) CommitOnCachedSecrets(ctx context.Context, decide func(View) (gitstore.Change, error)) error {
	return f.commit(ctx, time.Time{}, decide)
}

func (f *Fleet) commit(ctx context.Context, secretsSince time.Time, decide func(View) (gitstore.Change, error)) error {
	now := f.Now()
	return f.Stores.UpdateTemplates(ctx, secretsSince, func(v repos.View) (gitstore.Change, error) {
		change, err := decide(f.view(v, now).For(ctx))
		return CallerOf(ctx).Signed(change), err
	})
}

// CommitSecrets is Commit for the secrets repository. The view's templates were
// read after the tip on which the commit is built, and it has no Models.
func (f *Fleet) CommitSecrets(ctx context.Context, decide func(View) (gitstore.Change, error)) error {
	return f.Stores.UpdateSecrets(ctx, time.Time{}, func(v repos.View) (gitstore.Change, error) {
		change, err := decide(f.view(v, f.Now()).For(ctx))
		return CallerOf(ctx).Signed(change), err
	})
}

// Change turns edits into a commit, with a subject as COAB's. It holds no tenant's
// text: ids have no spaces or brackets, so they cannot say "[skip ci]".
func Change(edits templates.Edits, rec *record.Record, verb string) gitstore.Change {
	subject := fmt.Sprintf("%s broker: %s instance id=%s", cmp.Or(rec.Settings.DisplayName, rec.Service), verb, rec.InstanceID)
	change := gitstore.Change{Message: subject}
	EpoqTrailer.AddTo(&change, rec.Last().Epoq.String())
	if edits.WritesRecord(rec.InstanceID) {
		addOutcomes(&change, rec)
	}
	repos.AddEdits(&change, edits)
	return change
}

// RecordChange is the commit of a record and nothing else.
func RecordChange(rec *record.Record, verb string) (gitstore.Change, error) {
	var edits templates.Edits
	err := edits.PutRecord(rec)
	return Change(edits, rec, verb), err
}

// Fence makes an empty commit, unless check returns an error on the tip. A push
// that timed out can still land until the tip moves; afterwards it cannot.
func (f *Fleet) Fence(ctx context.Context, subject string, check func(View) error) error {
	return f.CommitOnCachedSecrets(ctx, func(v View) (gitstore.Change, error) {
		return gitstore.Change{Message: subject + "\n", Always: true}, check(v)
	})
}
