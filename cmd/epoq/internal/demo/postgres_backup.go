package demo

import (
	"context"
	"errors"
	"fmt"
	"net/http"
)

// dropAndRestore has the app that is still bound lose its table, and get it back.
func (t postgresStory) dropAndRestore(ctx context.Context) error {
	if _, err := t.operatorRuns(ctx, 0, "backup run "+t.child.id+" --wait"); err != nil {
		return err
	}
	t.heading("reports drops the table")
	result, err := t.reports.session.Exec(ctx, "DROP TABLE orders")
	if err != nil {
		return err
	}
	t.say("DROP TABLE orders → %s", result)
	if _, err := t.operatorRuns(ctx, 0, "backup restore "+t.child.id+" --yes --wait"); err != nil {
		return err
	}
	t.reports.disconnect(ctx) // the restore has ended its session
	if t.reports.session, err = t.reports.connect(ctx, t.reports.credentials.Database); err != nil {
		return fmt.Errorf("reports cannot log in after the restore: %w", err)
	}
	if err := t.readRow(ctx); err != nil {
		return err
	}
	refusal, err := t.shop.refusedBy(ctx, t.shop.credentials.Database)
	if err == nil {
		t.say("shop is still locked out: %s", refusal)
	}
	return err
}

// copyDeleted deletes the child, and makes another from its final backup.
func (t postgresStory) copyDeleted(ctx context.Context) error {
	t.heading("cf unbind-service reports orders; cf delete-service orders")
	if _, err := t.call(ctx, http.MethodDelete, t.bindingPath(t.reports)+"?"+t.child.ids(), "", http.StatusOK); err != nil {
		return err
	}
	if _, err := t.operate(ctx, http.MethodDelete, t.child, "", "succeeded"); err != nil {
		return err
	}
	if _, err := t.operatorRuns(ctx, 0, "backup list "+t.child.id); err != nil {
		return err
	}
	parameters := fmt.Sprintf(`{"parentReference":%q,"restoreFrom":{"instance":%q,"backup":"latest"}}`, t.parent.id, t.child.id)
	deleted := t.reports.credentials.Database
	t.child = &instance{"c7e2b940-58fd-4a63-9c1e-3f0a6d8b2e75", "orders-again", databasePlan, ""}
	t.heading("cf create-service postgres-database standard %s -c '%s'", t.child.name, parameters)
	if _, err := t.operate(ctx, http.MethodPut, t.child, t.child.createBody(parameters), "succeeded"); err != nil {
		return err
	}
	t.reports.disconnect(ctx)
	if err := t.bind(ctx, t.reports); err != nil {
		return err
	}
	if t.reports.credentials.Database == deleted {
		return errors.New("the copy has the database of the deleted instance")
	}
	return t.readRow(ctx)
}
