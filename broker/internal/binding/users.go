package binding

import (
	"context"
	"errors"
	"slices"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/databases"
	"github.com/epoq-broker/epoq/broker/internal/archive"
	"github.com/epoq-broker/epoq/broker/internal/deployed"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// This file compares the users and databases on a server with the bindings and children in git. Neither
// is removed for lack of the other: a restore of git, or of the database, may be the cause.

// An inventory is what a server has of one instance.
type inventory struct {
	database string
	users    []string
	// children are the databases that Epoq has made there. It is empty for a child.
	children []string
}

func (t target) takeInventory(ctx context.Context) (found inventory, _ error) {
	db, err := t.Servers.Open(ctx, t.Instance)
	if err != nil {
		return found, err
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	found.database = db.Database.Name
	found.users, err = db.Admin.Users(ctx, db.Database)
	if errors.Is(err, databases.ErrNoDatabase) { // its bindings, or its parent, have the finding
		err = nil
	}
	if err == nil && !t.Record.IsDatabase() {
		found.children, err = db.Admin.Databases(ctx)
	}
	return found, deployed.Trouble(err)
}

// examineUsers returns where an instance's server and git differ.
func (t target) examineUsers(ctx context.Context) ([]assess.Finding, error) {
	found, err := t.takeInventory(ctx)
	if err != nil {
		return []assess.Finding{t.finding(assess.Database, "Its database cannot be read, so binds and unbinds fail: %v. Check the deployment, the way to it, and `database` in the service file.", lifecycle.Explain(err))}, nil
	}
	findings, err := t.mismatches(found)
	if len(findings) == 0 || err != nil {
		return nil, err
	}
	// What a request has changed while the server was read is no mismatch.
	if t.View, err = t.Fleet.Fresh(ctx); err != nil {
		return nil, err
	}
	again, err := t.mismatches(found)
	return slices.DeleteFunc(findings, func(f assess.Finding) bool {
		return !slices.ContainsFunc(again, func(other assess.Finding) bool { return other.Detail == f.Detail })
	}), err
}

func (t target) mismatches(found inventory) (findings []assess.Finding, _ error) {
	bindings, err := t.View.Reader.Bindings(t.View.Templates, t.InstanceID)
	if err != nil {
		return nil, err
	}
	run, err := t.View.ActiveRun(t.InstanceID)
	if err != nil {
		return nil, err
	}
	for _, user := range found.users {
		if run != nil && archive.IsScriptsUser(user) {
			continue
		}
		if !slices.ContainsFunc(bindings, func(b *record.Binding) bool { return b.User == user }) {
			findings = append(findings, t.finding(assess.Database, "The user %s can log in to the database %q, and no binding has it. "+
				"If the templates repository was restored, restore its lost commits. If no app uses that user, take its login away on the server.", user, found.database))
		}
	}
	for _, b := range bindings {
		if b.Database == found.database && b.Pending == "" && !slices.Contains(found.users, b.User) {
			findings = append(findings, t.finding(assess.Database, "The user %s of the binding %q cannot log in, as after a restore of the server, or a crash at the end of its bind. Have its tenant unbind the app, and bind it again.", b.User, b.BindingID))
		}
	}
	if t.Record.IsDatabase() {
		return findings, nil
	}
	ofChildren, err := t.childMismatches(found.children)
	return append(findings, ofChildren...), err
}

func (t target) childMismatches(onServer []string) (findings []assess.Finding, _ error) {
	children, err := t.View.Reader.Children(t.View.Templates, t.InstanceID)
	if err != nil {
		return nil, err
	}
	for _, name := range onServer {
		if !slices.ContainsFunc(children, func(c *record.Record) bool { return c.Parent.Database == name && c.Deletion.Gone.IsZero() }) {
			findings = append(findings, t.finding(assess.Database, "Its server has the database %s, and no child has it. "+
				"If the templates repository was restored, restore its lost commits. If nobody needs the data, drop that database.", name))
		}
	}
	for _, child := range children {
		inUse := child.IsDatabase() && child.Nested == record.Provisioned && child.Last().Kind != record.Delete
		if inUse && !slices.Contains(onServer, child.Parent.Database) {
			findings = append(findings, t.finding(assess.Database, "Its server lacks the database %s of its child %s. Restore that from a backup, or have the child's tenant delete it.", child.Parent.Database, child.InstanceID))
		}
	}
	return findings, nil
}
