package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/databases/localserver"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// These are the PostgreSQL example's.
const (
	serverPlan    = "6f1c0a52-7a0e-4d0b-9a55-3d1e8c2b7f10"
	databasePlan  = "c2f86b05-49a7-4e13-8d5c-6e0b97a1d348"
	serverVersion = "1.1.0"
)

const serverID = "9b4e2d71-6a08-4c3f-b5d9-0e7c1a8f3d62"

// startPostgres starts the server that stands in for the instance's VM.
func startPostgres(ctx context.Context) (*localserver.Server, error) {
	host := "q-s0.postgres.default.pg-" + serverID + ".bosh"
	server, err := localserver.Start(ctx, localserver.PostgreSQL, localserver.Options{Names: []string{host}})
	if errors.Is(err, localserver.ErrNotInstalled) {
		return nil, fmt.Errorf("%w\nInstall it with `sudo apt-get install postgresql` or `brew install postgresql`. The demo starts a server of its own, and touches no other.\nWithout --postgres it needs only git", err)
	}
	return server, err
}

// A postgresStory is a server, a child database on it, and two apps that share the child.
type postgresStory struct {
	*environment
	server        *localserver.Server
	parent, child *instance
	shop, reports *app
}

func (s *environment) runPostgresStory(ctx context.Context, server *localserver.Server) error {
	start := time.Now()
	t := postgresStory{
		environment: s,
		server:      server,
		parent:      &instance{serverID, "db", serverPlan, serverVersion},
		child:       &instance{"4f8a1c36-d27b-4e95-83a0-b6e5c9d17f04", "orders", databasePlan, ""},
		shop:        &app{name: "shop", guid: appGUID, bindingID: "18d5f7a2-c640-4b39-9e81-7a3c0b2d6e54"},
		reports:     &app{name: "reports", guid: "60b3e9d4-7f21-4a8c-95e6-d1c8a4f20b37", bindingID: "f3a90c68-25de-471b-b4c7-89e0d6a1c532"},
	}
	defer t.shop.disconnect(ctx)
	defer t.reports.disconnect(ctx)
	fmt.Fprintln(s.out, "Epoq on loopback: the broker, the pipeline, git, PostgreSQL, TLS and SSH are real; the BOSH director and its CredHub are simulated.")
	err := steps(ctx, t.standIn, t.createParent, t.createChild, t.bindApps, t.writeRow, t.readRow, t.tryParent, t.unbindShop, t.readRow,
		t.dropAndRestore, t.copyDeleted)
	if err == nil {
		fmt.Fprintf(s.out, "\nEvery step went as it should, in %.1f s. To start from this service: epoq init --service postgres DIR\n", time.Since(start).Seconds())
	}
	return err
}

// standIn makes the local server what the example's manifest would deploy.
func (t postgresStory) standIn(ctx context.Context) (err error) {
	t.heading("A local PostgreSQL stands in for the VM that the director would make")
	t.director.AddRelease(simulator.Release{Name: "postgres", Version: "56.0.4"})
	t.director.AddStemcell(simulator.Stemcell{Name: "bosh-warden-boshlite-ubuntu-noble", OS: "ubuntu-noble", Version: "1.100"})
	t.director.InstallPackage("postgres-17", filepath.Dir(t.server.Clients))
	variables := "/" + t.director.Name() + "/pg_" + t.parent.id + "/"
	t.director.SetCredential(variables+"admin_password", "password", t.server.Password)
	const onServer = "only the local server has this"
	t.director.SetCredential(variables+"server_tls", "certificate", map[string]any{"ca": t.server.CACert, "certificate": onServer, "private_key": onServer})

	admin, err := t.server.Open(t.server.Username, t.server.Password, "postgres")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, admin.Close()) }()
	for _, statement := range []string{"CREATE ROLE app LOGIN", "CREATE DATABASE app"} {
		if _, err := admin.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	t.say("It listens on %s. CredHub has its admin's password and its CA.", t.server.Address())
	return t.commit(ctx, "Use the port of the local server", func(clone string) error {
		return editFiles(clone, strings.NewReplacer("port: 5432", fmt.Sprintf("port: %d", t.server.Port)), "services/postgres.yml")
	})
}

func (t postgresStory) createParent(ctx context.Context) error {
	t.heading("cf create-service postgres small db")
	_, err := t.operate(ctx, http.MethodPut, t.parent, t.parent.createBody(""), "succeeded")
	return err
}

func (t postgresStory) createChild(ctx context.Context) error {
	parameters := fmt.Sprintf(`{"parentReference":%q}`, t.parent.id)
	t.heading("cf create-service postgres-database standard orders -c '%s'", parameters)
	if _, err := t.operate(ctx, http.MethodPut, t.child, t.child.createBody(parameters), "succeeded"); err != nil {
		return err
	}
	if len(t.director.Deployments()) != 1 {
		return errors.New("the child has got a deployment of its own")
	}
	t.say("director: no new deployment; orders is a database on db")
	return nil
}

func (t postgresStory) bindingPath(a *app) string {
	return t.child.path() + "/service_bindings/" + a.bindingID
}

func (t postgresStory) bindApps(ctx context.Context) error {
	for _, a := range []*app{t.shop, t.reports} {
		if err := t.bind(ctx, a); err != nil {
			return err
		}
	}
	if t.shop.credentials.Username == t.reports.credentials.Username {
		return errors.New("the two apps have the same user")
	}
	return nil
}

func (t postgresStory) bind(ctx context.Context, a *app) error {
	t.heading("cf bind-service %s %s", a.name, t.child.name)
	binding, err := t.call(ctx, http.MethodPut, t.bindingPath(a), t.child.bindBody(a.guid), http.StatusCreated)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(binding.Credentials, &a.credentials); err != nil {
		return err
	}
	t.say("PUT → 201 Created, with a user of its own:\n%s", strings.ReplaceAll(a.credentials.URI, a.credentials.Password, "***"))
	if a.session, err = a.connect(ctx, a.credentials.Database); err != nil {
		return fmt.Errorf("%s cannot log in: %w", a.name, err)
	}
	return nil
}

const (
	orderedItem = "a blue teapot"
	readOrder   = "SELECT item FROM orders"
)

func (t postgresStory) writeRow(ctx context.Context) error {
	t.heading("shop writes a row")
	for _, statement := range []string{"CREATE TABLE orders (item text)", "INSERT INTO orders VALUES ('" + orderedItem + "')"} {
		result, err := t.shop.session.Exec(ctx, statement)
		if err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
		t.say("%s → %s", statement, result)
	}
	return nil
}

func (t postgresStory) readRow(ctx context.Context) error {
	t.heading("reports reads the row that shop wrote")
	var item string
	if err := t.reports.session.QueryRow(ctx, readOrder).Scan(&item); err != nil {
		return fmt.Errorf("%s: %w", readOrder, err)
	}
	if item != orderedItem {
		return fmt.Errorf("reports should have read %q, and has read %q", orderedItem, item)
	}
	t.say("%s → %s", readOrder, item)
	return nil
}

func (t postgresStory) tryParent(ctx context.Context) error {
	t.heading("shop tries app, the database of the parent")
	refusal, err := t.shop.refusedBy(ctx, "app")
	if err == nil {
		t.say("The login is refused: %s", refusal)
	}
	return err
}

func (t postgresStory) unbindShop(ctx context.Context) error {
	t.heading("cf unbind-service shop orders")
	if _, err := t.call(ctx, http.MethodDelete, t.bindingPath(t.shop)+"?"+t.child.ids(), "", http.StatusOK); err != nil {
		return err
	}
	t.say("DELETE → 200 OK")
	t.heading("shop is locked out")
	_, ended := t.shop.session.Exec(ctx, readOrder)
	if !t.shop.session.IsClosed() {
		return errors.New("the session of shop has outlived its binding")
	}
	t.say("Its open session has ended: %v", ended)
	refusal, err := t.shop.refusedBy(ctx, t.shop.credentials.Database)
	if err == nil {
		t.say("A new login is refused: %s", refusal)
	}
	return err
}
