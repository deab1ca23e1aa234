package archive

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/databases"
	"github.com/epoq-broker/epoq/broker/internal/deployed"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

const (
	userPrefix = databases.Prefix + "t"
	// databaseTimeout bounds what is done on the database around a script.
	databaseTimeout = 2 * time.Minute
)

// IsScriptsUser reports whether a user of a database was made for a script, and so has no binding.
func IsScriptsUser(name string) bool { return strings.HasPrefix(name, userPrefix) }

// A target is an instance, with the commands that back it up.
type target struct {
	deployed.Instance
	policy *service.Backups
	// commands are in the file of author's service: its own, or its parent's.
	commands *service.Backups
	author   deployed.Instance
}

func (a Archive) target(id string) (t target, _ error) {
	v, err := a.Fleet.Cached()
	if err != nil {
		return t, err
	}
	i, err := v.InstanceWithValues(id)
	if err != nil {
		return t, err
	}
	if i.Record == nil {
		return t, lifecycle.Missing(lifecycle.Absent)
	}
	vault, err := a.Vaults.Of(i.Record)
	if err != nil {
		return t, err
	}
	t.Instance = deployed.Of(v, vault, i)
	if t.Service == nil || t.Service.Backups == nil {
		return t, fmt.Errorf("the file of the service %s is broken or gone, or has no backups any more", i.Record.Service)
	}
	t.policy, t.commands, t.author = t.Service.Backups, t.Service.Backups, t.Instance
	if !i.Record.Hosted() {
		return t, nil
	}
	if !t.commands.HasCommands() {
		if t.author, err = t.Host(); err != nil {
			return t, err
		}
		if t.author.Service != nil {
			t.commands = t.author.Service.Backups
		}
	}
	if !i.Record.IsDatabase() || !t.commands.OfOneDatabase() {
		return t, errors.New("a child with no model is backed up only as a database on its parent, by commands that use ((database.name))")
	}
	return t, nil
}

func (t target) script(kind record.TransferKind) service.Script {
	if kind == record.Restore {
		return t.commands.Restore
	}
	return t.commands.Backup
}

// userName is the same for every worker, so that one can remove what another has made.
func userName(kind record.TransferKind, token string) string {
	sum := sha256.Sum256([]byte(string(kind) + " " + token))
	return fmt.Sprintf("%s%x", userPrefix, sum[:10])
}

// OpenTransfer makes an instance ready for a backup or a restore, and says how that is done.
// token stands for the run. CloseTransfer must follow, also after an error.
func (a Archive) OpenTransfer(ctx context.Context, id string, kind record.TransferKind, token string) (backups.Access, error) {
	t, err := a.target(id)
	if err != nil {
		return backups.Access{}, lifecycle.Explain(err)
	}
	running := t.Running(t.View.Now)
	access := backups.Access{
		Owner: ownerOf(t.Record), Plan: t.Service.PlanName(running.PlanID), Version: running.Version,
		Keep: backups.Keep(*t.policy.Keep), KeepFinal: t.policy.KeepAfterDelete,
	}
	script := t.script(kind)
	if script == "" {
		return access, nil
	}
	user := databases.User{Name: userName(kind, token), Password: rand.Text()}
	if access.Script, err = t.Script(ctx, script, t.author, user); err != nil {
		return access, lifecycle.Explain(err)
	}
	access.Machine = t.commands.Machine
	access.Redact = func(ctx context.Context, output string) string {
		var password record.Redaction
		password.AddPassword(user.Password)
		if t.Record.Hosted() {
			output = t.Vault.Quotable(ctx, t.View, t.Record, output)
		}
		return password.Apply(output)
	}
	if !script.NeedsDatabase() {
		return access, nil
	}
	access.Trouble = a.prepareDatabase(ctx, t, kind, user)
	if script.NeedsUser() {
		return access, access.Trouble
	}
	return access, nil
}

// prepareDatabase makes the script's user, if it needs one, and the database if that may be missing: before
// a restore, and before the backup of one that no app has used yet. An empty one never stands in for a lost one.
func (a Archive) prepareDatabase(ctx context.Context, t target, kind record.TransferKind, user databases.User) error {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	db, err := a.Servers.Open(ctx, t.Instance)
	if err != nil {
		return lifecycle.Explain(err)
	}
	if kind == record.Restore || t.NeverHadDatabase() {
		if err := db.Admin.CreateDatabase(ctx, db.Database); err != nil {
			return err
		}
	}
	if !t.script(kind).NeedsUser() {
		return nil
	}
	if err := db.Admin.CreateUser(ctx, db.Database, user); err != nil {
		return err
	}
	return db.Admin.AllowLogin(ctx, user.Name)
}

// CloseTransfer removes the user that OpenTransfer may have made, for any worker. It may be repeated.
func (a Archive) CloseTransfer(ctx context.Context, id string, kind record.TransferKind, token string) error {
	t, err := a.target(id)
	if err != nil || !t.script(kind).NeedsUser() {
		return nil // no user was made, unless the service file has changed since; doctor then finds it
	}
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	db, err := a.Servers.Open(ctx, t.Instance)
	if err != nil {
		return lifecycle.Explain(err)
	}
	return db.Admin.RemoveUser(ctx, db.Database, userName(kind, token))
}
