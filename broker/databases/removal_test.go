package databases_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"github.com/epoq-broker/epoq/broker/databases"
	"github.com/epoq-broker/epoq/broker/databases/localserver"
)

func TestAUserLogsInOnlyBetweenAllowAndRemove(t *testing.T) {
	onEveryEngine(t, func(w world) {
		db, user := databases.Database{Name: databases.Prefix + unique()}, newUser()
		w.is(w.admin.CreateUser(w.ctx, db, user), databases.ErrNoDatabase)
		w.is(w.admin.AllowLogin(w.ctx, user.Name), databases.ErrNoUser)
		w.must(w.admin.RemoveUser(w.ctx, db, user.Name))
		w.hasUsers(db)

		w.must(w.admin.CreateDatabase(w.ctx, db))
		w.must(w.admin.CreateUser(w.ctx, db, user))
		w.cannotLogIn(user, db.Name)
		w.hasUsers(db)

		w.bind(db, user).does("CREATE TABLE t (n int)")
		user.Password, user.ReadOnly = "another", true
		w.must(w.admin.CreateUser(w.ctx, db, user))
		w.logIn(user, db.Name).isDenied("INSERT INTO t VALUES (1)")
		w.hasUsers(db, user.Name)

		for range 2 {
			w.must(w.admin.RemoveUser(w.ctx, db, user.Name))
		}
		w.is(w.admin.AllowLogin(w.ctx, user.Name), databases.ErrNoUser)
		w.cannotLogIn(user, db.Name)
		w.hasUsers(db)
		if w.hasAccount(user.Name) {
			w.Error("the account is left")
		}
	})
}

func TestARemovalEndsEverySessionAndLosesNothing(t *testing.T) {
	onEveryEngine(t, func(w world) {
		db := w.database()
		leaver, stayer := w.writer(db), w.writer(db)
		inTransaction, locking := w.logIn(leaver.User, db.Name), w.logIn(leaver.User, db.Name)
		if w.postgres {
			leaver.does("SET ROLE NONE", "ALTER ROLE CURRENT_USER RESET ALL", "ALTER ROLE CURRENT_USER SET statement_timeout = 1",
				"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC", "CREATE TEMPORARY TABLE scratch (n int)")
		}
		leaver.does("CREATE TABLE t (n int)", "CREATE TABLE audit (n int)", "CREATE VIEW v AS SELECT n FROM audit",
			"CREATE PROCEDURE p() "+w.either("LANGUAGE sql SECURITY DEFINER AS 'INSERT INTO t VALUES (2)'", "INSERT INTO t VALUES (2)"))
		if w.postgres {
			leaver.does("CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit VALUES (NEW.n); RETURN NEW; END'")
		}
		leaver.does("CREATE TRIGGER noted AFTER INSERT ON t FOR EACH ROW "+w.either("EXECUTE FUNCTION note()", "INSERT INTO audit VALUES (NEW.n)"), "INSERT INTO t VALUES (1)")
		stayer.does("CREATE TABLE locked (n int)")
		leaver.does(map[localserver.Engine]string{
			localserver.PostgreSQL: "ALTER ROLE CURRENT_USER PASSWORD 'mine'",
			localserver.MariaDB:    "SET PASSWORD = PASSWORD('mine')",
			localserver.MySQL:      "SET PASSWORD = 'mine'",
		}[w.server.Engine])
		changed := databases.User{Name: leaver.Name, Password: "mine"}
		if w.postgres {
			inTransaction.does("SET ROLE NONE", "BEGIN", "ALTER ROLE CURRENT_USER PASSWORD 'again'")
			locking.does("BEGIN", "LOCK TABLE locked")
		} else {
			inTransaction.does("BEGIN")
			locking.does("LOCK TABLES locked WRITE")
		}
		inTransaction.does("INSERT INTO t VALUES (100)")

		w.must(w.admin.RemoveUser(w.ctx, db, leaver.Name))
		leaver.isCutOff()
		inTransaction.isCutOff()
		locking.isCutOff()
		w.is(w.admin.AllowLogin(w.ctx, leaver.Name), databases.ErrNoUser)
		w.cannotLogIn(changed, db.Name)
		w.hasUsers(db, stayer.Name)
		stayer.does("CALL p()", "INSERT INTO t VALUES (4)", "ALTER TABLE t ADD m int", "DROP TABLE locked")
		w.reader(db).sees("SELECT sum(n) FROM v", "7")
		if w.postgres && w.hasAccount(leaver.Name) {
			w.Error("the role is left")
		}
	})
}

// An account stays while something needs it: in MySQL a view, and in PostgreSQL a table that is locked.
func TestAnAccountThatStaysIsClosedUntilItIsMadeAgain(t *testing.T) {
	onEveryEngine(t, func(w world) {
		db := w.database()
		leaver, stayer := w.writer(db), w.writer(db)
		if w.postgres {
			leaver.does("SET ROLE NONE", "CREATE TABLE t (n int)", "GRANT ALL ON t TO PUBLIC")
		} else {
			leaver.does("CREATE TABLE t (n int)", "CREATE VIEW v AS SELECT n FROM t")
		}
		stayer.does("BEGIN", "INSERT INTO t VALUES (1)")
		w.must(w.admin.RemoveUser(w.ctx, db, leaver.Name))
		leaver.isCutOff()
		stayer.does("COMMIT")

		// This is what an AllowLogin does that has looked before the removal, and acts after it.
		w.root("").does("ALTER USER " + leaver.Name + w.either(" LOGIN PASSWORD '"+leaver.Password+"'", " ACCOUNT UNLOCK"))
		w.is(w.admin.AllowLogin(w.ctx, leaver.Name), databases.ErrNoUser)
		w.cannotLogIn(leaver.User, db.Name)
		w.hasUsers(db, stayer.Name)

		w.must(w.admin.CreateUser(w.ctx, db, leaver.User))
		w.cannotLogIn(leaver.User, db.Name)
		w.bind(db, leaver.User).sees("SELECT n FROM t", "1")
		stayer.does("ALTER TABLE t ADD m int")
	})
}

// The process list may show the definer of a running routine in place of who has logged in.
func TestARemovalGoesByWhoHasLoggedIn(t *testing.T) {
	onEveryEngine(t, func(w world) {
		db := w.database()
		leaver, stayer := w.writer(db), w.writer(db)
		stayer.does("CREATE TABLE gate (n int)", "INSERT INTO gate VALUES (0)")
		update := "UPDATE gate SET n = n + 1 WHERE '" + db.Name + "' <> ''"
		body := w.either("LANGUAGE sql SECURITY DEFINER AS $$"+update+"$$", update)
		leaver.does("CREATE PROCEDURE leavers() " + body)
		stayer.does("CREATE PROCEDURE stayers() " + body)
		gate := w.root(db.Name)
		gate.does("BEGIN", "SELECT n FROM gate FOR UPDATE")
		call := func(a *app, procedure string) chan error {
			ended := make(chan error, 1)
			go func() {
				_, err := a.conn.ExecContext(w.ctx, "CALL "+procedure+"()")
				ended <- err
			}()
			return ended
		}
		left, stayed := call(leaver, "stayers"), call(stayer, "leavers")
		w.await(w.either(
			"SELECT count(*) / 2 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = '"+db.Name+"'",
			"SELECT count(*) DIV 2 FROM information_schema.processlist WHERE info LIKE 'UPDATE gate%' AND db = '"+db.Name+"'"))

		w.must(w.admin.RemoveUser(w.ctx, db, leaver.Name))
		gate.does("COMMIT")
		if err := <-left; err == nil {
			w.Error("the session of the user that was removed went on")
		}
		// MariaDB cannot tell the two apart without its performance schema, so both are ended.
		if err := <-stayed; w.server.Engine != localserver.MariaDB {
			w.must(err)
		}
	})
}

// Not parallel, since any signal that the server sends for another test cuts the delay short.
func TestALoginThatIsUnderWayDoesNotOutliveARemoval(t *testing.T) {
	w := newWorld(t, localserver.PostgreSQL)
	db := w.database()
	user := w.writer(db).User
	opened := make(chan *pgconn.PgConn, 1)
	go func() {
		conn, _ := pgconn.Connect(w.ctx, w.uri(user, db.Name)+"&post_auth_delay=30") // a login that fails is as good
		opened <- conn
	}()
	w.await("SELECT count(*) FROM pg_locks JOIN pg_database d ON d.oid = objid WHERE datname = '" + db.Name + "'")
	w.must(w.admin.RemoveUser(w.ctx, db, user.Name))
	if conn := <-opened; conn != nil && conn.Ping(w.ctx) == nil {
		w.Error("the session is open")
	}
}

func (w world) uri(user databases.User, database string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", user.Name, user.Password, w.server.Address(), database)
}

func TestADropTakesSessionsUsersAndRolesAndNothingElse(t *testing.T) {
	onEveryEngine(t, func(w world) {
		db, other := w.database(), w.database()
		writer, reader, neighbour, visitor := w.writer(db), w.reader(db), w.writer(other), w.root(db.Name)
		unused := newUser()
		w.must(w.admin.CreateUser(w.ctx, db, unused))
		gone := []string{writer.Name, reader.Name, unused.Name}
		neighbour.does("CREATE TABLE t (n int)")
		if w.postgres {
			gone = append(gone, writer.value("SELECT current_user"), reader.value("SELECT current_user"))
			neighbour.does("GRANT SELECT ON t TO " + writer.Name + ", " + gone[3])
			// A dump of the one, restored into the other.
			w.root(other.Name).does("CREATE TABLE restored (n int)", "ALTER TABLE restored OWNER TO "+gone[3])
		}
		writer.does("CREATE TABLE t (n int)", "CREATE VIEW v AS SELECT n FROM t", "BEGIN", "INSERT INTO t VALUES (1)")
		visitor.does("BEGIN", "SELECT * FROM t")

		for range 2 {
			w.must(w.admin.DropDatabase(w.ctx, db))
		}
		writer.isCutOff()
		reader.isCutOff()
		for _, name := range gone {
			if w.hasAccount(name) {
				w.Errorf("%s is left", name)
			}
		}
		names, err := w.admin.Databases(w.ctx)
		w.must(err)
		if slices.Contains(names, db.Name) || !slices.Contains(names, other.Name) || slices.Contains(names, w.either("postgres", "mysql")) {
			w.Errorf("databases: %v", names)
		}
		neighbour.does("DROP TABLE t" + w.either(", restored", ""))
		w.is(w.admin.CreateUser(w.ctx, db, unused), databases.ErrNoDatabase)
	})
}

func TestReplicasDoTheSameAtOnce(t *testing.T) {
	onEveryEngine(t, func(w world) {
		replicas := []databases.Admin{w.admin, new(databases.Pool).Admin(w.server.Server, nil)}
		atOnce := func(n int, do func(admin databases.Admin, i int) error) {
			w.Helper()
			var group errgroup.Group
			for i := range n {
				group.Go(func() error { return do(replicas[i%2], i) })
			}
			w.must(group.Wait())
		}
		db, _ := oldDatabase(w)
		w.root(db.Name).does("CREATE TABLE a (id serial)", "CREATE TABLE b (id serial)")
		var names []string
		for range 64 {
			names = append(names, newUser().Name)
		}
		bind := func(admin databases.Admin, db databases.Database, name string, readOnly bool) error {
			if err := admin.CreateUser(w.ctx, db, databases.User{Name: name, Password: "password", ReadOnly: readOnly}); err != nil {
				return err
			}
			return admin.AllowLogin(w.ctx, name)
		}
		atOnce(64, func(admin databases.Admin, i int) error { return bind(admin, db, names[i], i%3 == 0) })
		w.hasUsers(db, names...)
		atOnce(32, func(admin databases.Admin, i int) error { return admin.RemoveUser(w.ctx, db, names[i/4]) })
		w.hasUsers(db, names[8:]...)

		child := databases.Database{Name: databases.Prefix + unique()}
		atOnce(8, func(admin databases.Admin, _ int) error { return admin.CreateDatabase(w.ctx, child) })
		atOnce(8, func(admin databases.Admin, _ int) error { return bind(admin, child, names[0], false) })
		w.logIn(databases.User{Name: names[0], Password: "password"}, child.Name).does("CREATE TABLE t (n int)")
		atOnce(8, func(admin databases.Admin, _ int) error { return admin.DropDatabase(w.ctx, child) })
		if w.hasAccount(names[0]) {
			w.Error("the child's user is left")
		}
	})
}
