package databases_test

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"filippo.io/age"
	"gopkg.in/yaml.v3"

	"github.com/epoq-broker/epoq/broker/databases"
	"github.com/epoq-broker/epoq/broker/databases/localserver"
	"github.com/epoq-broker/epoq/docs/examples"
	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/operators/transfer"
	"github.com/epoq-broker/epoq/templates/service"
)

// An example runs the backup commands of docs/examples on a simulated machine, before the world's server.
type example struct {
	world
	client   *director.Client
	catalog  *backups.Catalog
	commands struct {
		Machine         string
		Backup, Restore service.Script
	}
}

func newExample(w world) example {
	e := example{world: w}
	name := w.either("postgres", "mysql")
	text, err := examples.Files.ReadFile(name + "/services/" + name + ".yml")
	w.must(err)
	var file struct{ Backups yaml.Node }
	w.must(yaml.Unmarshal(text, &file))
	w.must(file.Backups.Decode(&e.commands))

	sim, err := simulator.Start(simulator.Options{})
	w.must(err)
	w.Cleanup(sim.Close)
	sim.InstallPackage(w.either("postgres-17", "percona-xtradb-cluster-8.4"), e.clientPackage())
	e.client, err = director.New(director.Options{URL: sim.URL(), CACert: sim.CACert(), Client: sim.Client(), ClientSecret: sim.ClientSecret()})
	w.must(err)
	w.must(sim.SetManifest("d", "name: d\ninstance_groups: [{name: "+name+"}]"))

	key, err := age.GenerateHybridIdentity()
	w.must(err)
	e.catalog, err = backups.Open(backups.Options{Store: backups.StoreOptions{URL: "file://" + w.TempDir()}, Keys: []string{key.String()}})
	w.must(err)
	return e
}

// clientPackage returns a directory that has the engine's clients under the release's names.
func (e example) clientPackage() string {
	programs := map[localserver.Engine]map[string]string{
		localserver.PostgreSQL: {"psql": "psql", "pg_dump": "pg_dump", "pg_restore": "pg_restore"},
		localserver.MySQL:      {"mysql": "mysql", "mysqldump": "mysqldump"},
		localserver.MariaDB:    {"mysql": "mariadb", "mysqldump": "mariadb-dump"},
	}[e.server.Engine]
	dir := e.TempDir()
	e.must(os.Mkdir(filepath.Join(dir, "bin"), 0o755))
	for name, program := range programs {
		program = filepath.Join(e.server.Clients, program)
		_, err := os.Stat(program)
		if err != nil && os.Getenv("CI") == "" {
			e.Skip(err)
		}
		e.must(err)
		e.must(os.Symlink(program, filepath.Join(dir, "bin", name)))
	}
	return dir
}

func (e example) job(db databases.Database, user databases.User) transfer.Job {
	fill := func(script service.Script) string {
		text, err := script.With(map[string]any{
			"parameters.pgVersion": "17", "database.port": strconv.Itoa(e.server.Port), "database.name": db.Name,
			"database.admin.username": e.server.Username, "database.admin.password": e.server.Password,
			"binding.username": user.Name, "binding.password": user.Password,
		})
		e.must(err)
		return text
	}
	commands := transfer.Commands{Machine: e.commands.Machine, Backup: fill(e.commands.Backup), Restore: fill(e.commands.Restore)}
	return transfer.Job{Director: e.client, Deployment: "d", Token: unique(), Commands: &commands}
}

func (e example) backUp(db databases.Database) backups.Backup {
	e.Helper()
	job := e.job(db, databases.User{})
	upload := e.catalog.Begin(backups.Backup{ID: backups.NewID(time.Now(), job.Token), Owner: backups.Owner{InstanceID: db.Name}, Method: job.Method()})
	e.must(withStderr(job.Backup(e.ctx, upload)))
	b, err := upload.Commit(e.ctx, time.Now())
	e.must(err)
	return b
}

// restore has a user of its own for that time, as Epoq's has.
func (e example) restore(b backups.Backup, db databases.Database) error {
	e.Helper()
	user := newUser()
	e.must(e.admin.CreateUser(e.ctx, db, user))
	e.must(e.admin.AllowLogin(e.ctx, user.Name))
	err := e.job(db, user).Restore(e.ctx, e.catalog, b, func() error { return nil })
	e.must(e.admin.RemoveUser(e.ctx, db, user.Name))
	return withStderr(err)
}

func withStderr(err error) error {
	if exit, exited := errors.AsType[*director.ExitError](err); exited {
		return errors.Join(err, errors.New(exit.Stderr))
	}
	return err
}

// fill makes one of each kind of thing that names its maker. The row would be spoilt by a careless edit of the dump.
func (e example) fill(a *app) {
	a.does("CREATE TABLE notes (id int PRIMARY KEY, note text)", "CREATE TABLE log (id int PRIMARY KEY)",
		"INSERT INTO notes VALUES (1, '"+awkward+"')", "CREATE VIEW v AS SELECT note FROM notes")
	if !e.postgres {
		a.does("CREATE TRIGGER logs AFTER INSERT ON notes FOR EACH ROW INSERT INTO log VALUES (NEW.id)",
			"CREATE PROCEDURE wipe() BEGIN DELETE FROM log; END", "CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO CALL wipe()",
			"ALTER DATABASE COLLATE utf8mb4_bin")
		return
	}
	a.does("CREATE FUNCTION logs() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO log VALUES (NEW.id); RETURN NEW; END'",
		"CREATE TRIGGER logs AFTER INSERT ON notes FOR EACH ROW EXECUTE FUNCTION logs()",
		"CREATE PROCEDURE wipe() SECURITY DEFINER LANGUAGE sql AS 'DELETE FROM log'", "REVOKE ALL ON ROUTINE wipe FROM PUBLIC",
		"SELECT lo_from_bytea(4242, 'large')", "GRANT SELECT ON notes TO "+a.Name,
		"CREATE SCHEMA own", "CREATE TABLE own.hidden AS SELECT 1 AS id", "ALTER TABLE own.hidden ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
}

const awkward = "ünï\n/*!50013 DEFINER=`a`@`b` */\nCOMMIT;"

// works checks what fill has made, through the bindings of today.
func (e example) works(db databases.Database, writer, reader databases.User) {
	e.Helper()
	w, r := e.logIn(writer, db.Name), e.logIn(reader, db.Name)
	r.sees("SELECT note FROM v", awkward)
	r.isDenied("DELETE FROM notes", "CALL wipe()")
	w.does("ALTER TABLE notes ADD more int", "INSERT INTO notes (id) VALUES (2)")
	r.sees("SELECT max(id) FROM log", "2")
	w.does("CALL wipe()")
	if e.postgres {
		w.sees("SELECT encode(lo_get(4242), 'escape')", "large")
		e.root(db.Name).sees("SELECT count(*) FROM own.hidden", "1")
		return
	}
	w.sees("SELECT @@collation_database", "utf8mb4_bin")
	w.sees("SELECT count(*) FROM information_schema.events WHERE event_schema = DATABASE()", "1")
}

func TestTheExamplesRestoreOneDatabaseForTodaysBindings(t *testing.T) {
	onEveryEngine(t, func(w world) {
		e := newExample(w)
		db, sibling, other := w.database(), w.database(), w.database()
		if w.postgres {
			w.root(db.Name).does("CREATE EXTENSION pgcrypto") // as the release does
		}
		revoked, neighbour := w.writer(db), w.writer(sibling)
		e.fill(revoked)
		b := e.backUp(db)

		w.must(w.admin.RemoveUser(w.ctx, db, revoked.Name))
		writer, reader := w.writer(db), w.reader(db)
		writer.does("DROP VIEW v", "DROP TABLE notes", "CREATE TABLE later (id int PRIMARY KEY)", "BEGIN", "INSERT INTO later VALUES (1)")
		neighbour.does("CREATE TABLE notes (id int PRIMARY KEY)", "BEGIN", "INSERT INTO notes VALUES (7)")
		w.must(e.restore(b, db))
		e.works(db, writer.User, reader.User)
		w.logIn(writer.User, db.Name).does("CREATE TABLE later (id int PRIMARY KEY)")
		w.cannotLogIn(revoked.User, db.Name)
		w.hasUsers(db, writer.Name, reader.Name)
		neighbour.sees("SELECT id FROM notes", "7")

		// A copy has another name, and the original may be gone with its groups and users.
		w.must(w.admin.DropDatabase(w.ctx, db))
		w.must(e.restore(b, other))
		e.works(other, w.writer(other).User, w.reader(other).User)
	})
}

func TestThePostgresExampleRestoresAllOrNothingAndNotAsTheAdmin(t *testing.T) {
	on(t, func(w world) {
		e := newExample(w)
		db := w.database()
		a := w.writer(db)
		a.does("CREATE TABLE notes (id int)", "INSERT INTO notes VALUES (1)",
			"CREATE FUNCTION is_admin() RETURNS bool LANGUAGE sql AS 'SELECT rolsuper FROM pg_roles WHERE rolname = session_user'")
		// The restore checks the row again, and this holds only for the admin.
		w.root(db.Name).does("ALTER TABLE notes ADD CHECK (public.is_admin())")
		b := e.backUp(db)
		w.root(db.Name).does("UPDATE notes SET id = 2")
		w.fails(e.restore(b, db), "violates check constraint")
		w.logIn(a.User, db.Name).sees("SELECT id FROM notes", "2")
	}, localserver.PostgreSQL)
}
