package databases_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/epoq-broker/epoq/broker/databases"
	"github.com/epoq-broker/epoq/broker/databases/localserver"
	"github.com/epoq-broker/epoq/broker/databases/localserver/servertest"
)

func TestMain(m *testing.M) { os.Exit(servertest.Run(m)) }

// A world is one test's view of a shared server.
type world struct {
	*testing.T
	ctx      context.Context
	server   *localserver.Server
	admin    databases.Admin
	postgres bool
}

func newWorld(t *testing.T, engine localserver.Engine) world {
	server := servertest.Shared(t, engine)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return world{t, ctx, server, new(databases.Pool).Admin(server.Server, nil), engine == localserver.PostgreSQL}
}

func onEveryEngine(t *testing.T, test func(w world)) {
	on(t, test, localserver.PostgreSQL, localserver.MariaDB, localserver.MySQL)
}

func on(t *testing.T, test func(w world), engines ...localserver.Engine) {
	t.Parallel()
	for _, engine := range engines {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			test(newWorld(t, engine))
		})
	}
}

func unique() string { return strings.ToLower(rand.Text()[:10]) }

func (w world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// either returns what is right for the engine.
func (w world) either(postgres, mysql string) string {
	if w.postgres {
		return postgres
	}
	return mysql
}

func (w world) quoted(name string) string {
	mark := w.either(`"`, "`")
	return mark + strings.ReplaceAll(name, mark, mark+mark) + mark
}

func (w world) database() databases.Database {
	w.Helper()
	db := databases.Database{Name: databases.Prefix + unique()}
	w.must(w.admin.CreateDatabase(w.ctx, db))
	return db
}

func newUser() databases.User {
	return databases.User{Name: databases.Prefix + "u" + unique(), Password: rand.Text()}
}

func (w world) bind(db databases.Database, user databases.User) *app {
	w.Helper()
	w.must(w.admin.CreateUser(w.ctx, db, user))
	w.must(w.admin.AllowLogin(w.ctx, user.Name))
	return w.logIn(user, db.Name)
}

func (w world) writer(db databases.Database) *app {
	w.Helper()
	return w.bind(db, newUser())
}

func (w world) reader(db databases.Database) *app {
	w.Helper()
	user := newUser()
	user.ReadOnly = true
	return w.bind(db, user)
}

// root is the admin's own session. With no database it is in none of a tenant's.
func (w world) root(database string) *app {
	w.Helper()
	if database == "" {
		database = w.either("postgres", "")
	}
	return w.logIn(databases.User{Name: w.server.Username, Password: w.server.Password}, database)
}

func (w world) hasUsers(db databases.Database, want ...string) {
	w.Helper()
	got, err := w.admin.Users(w.ctx, db)
	w.must(err)
	if diff := cmp.Diff(want, got, cmpopts.SortSlices(strings.Compare), cmpopts.EquateEmpty()); diff != "" {
		w.Fatalf("users of %s (-want +got):\n%s", db.Name, diff)
	}
}

// hasAccount reports whether the server still knows the name at all.
func (w world) hasAccount(name string) bool {
	w.Helper()
	return w.root("").value(w.either("SELECT count(*) FROM pg_roles WHERE rolname = $1", "SELECT count(*) FROM mysql.user WHERE User = ?"), name) != "0"
}

// An app is one session, which is never opened again.
type app struct {
	databases.User
	w    world
	conn *sql.Conn
}

func (w world) tryLogIn(user databases.User, database string) (*app, error) {
	w.Helper()
	db, err := w.server.Open(user.Name, user.Password, database)
	w.must(err)
	w.Cleanup(func() { _ = db.Close() })
	conn, err := db.Conn(w.ctx)
	if err != nil {
		return nil, err
	}
	w.Cleanup(func() { _ = conn.Close() })
	return &app{user, w, conn}, nil
}

func (w world) logIn(user databases.User, database string) *app {
	w.Helper()
	a, err := w.tryLogIn(user, database)
	w.must(err)
	return a
}

func (w world) cannotLogIn(user databases.User, database string) {
	w.Helper()
	if _, err := w.tryLogIn(user, database); err == nil {
		w.Errorf("%s can log in to %q", user.Name, database)
	}
}

func (a *app) does(statements ...string) {
	a.w.Helper()
	for _, statement := range statements {
		if _, err := a.conn.ExecContext(a.w.ctx, statement); err != nil {
			a.w.Fatalf("%s: %v", statement, err)
		}
	}
}

// isDenied checks that each statement fails for want of a right, and not by a slip of the test.
func (a *app) isDenied(statements ...string) {
	a.w.Helper()
	for _, statement := range statements {
		_, err := a.conn.ExecContext(a.w.ctx, statement)
		if err == nil {
			a.w.Errorf("%s: allowed", statement)
		} else if !strings.Contains(err.Error(), "42501") && !strings.Contains(err.Error(), "denied") {
			a.w.Errorf("%s: %v", statement, err)
		}
	}
}

func (a *app) value(query string, args ...any) (value string) {
	a.w.Helper()
	if err := a.conn.QueryRowContext(a.w.ctx, query, args...).Scan(&value); err != nil {
		a.w.Fatalf("%s: %v", query, err)
	}
	return value
}

func (a *app) sees(query, want string) {
	a.w.Helper()
	if got := a.value(query); got != want {
		a.w.Errorf("%s: got %s, want %s", query, got, want)
	}
}

func (a *app) isCutOff() {
	a.w.Helper()
	if _, err := a.conn.ExecContext(a.w.ctx, "SELECT 1"); err == nil {
		a.w.Errorf("the session of %s is still open", a.Name)
	}
}

func (w world) fails(err error, text string) {
	w.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		w.Errorf("got %v, want an error with %q", err, text)
	}
}

func (w world) is(err, want error) {
	w.Helper()
	if !errors.Is(err, want) {
		w.Errorf("got %v, want %v", err, want)
	}
}

func (w world) until(condition func() bool) {
	w.Helper()
	for !condition() {
		w.must(w.ctx.Err())
		time.Sleep(20 * time.Millisecond)
	}
}

// await returns once a query of the admin's counts something.
func (w world) await(count string) {
	w.Helper()
	root := w.root("")
	w.until(func() bool { return root.value(count) != "0" })
}
