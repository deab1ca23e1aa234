package databases_test

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/epoq-broker/epoq/broker/databases"
	"github.com/epoq-broker/epoq/broker/databases/localserver"
)

func TestAUserReachesNoOtherDatabase(t *testing.T) {
	onEveryEngine(t, func(w world) {
		id := unique()
		db := databases.Database{Name: "a_%" + id}
		w.must(w.admin.CreateDatabase(w.ctx, db))
		user := w.writer(db)
		others := []string{w.database().Name, w.either("postgres", "mysql"), w.either("template1", "sys")}
		for _, name := range []string{"ab%" + id, "a_bc" + id} {
			w.root("").does("CREATE DATABASE " + w.quoted(name))
			w.hasUsers(databases.Database{Name: name})
			others = append(others, name)
		}
		if w.postgres {
			user.does("SET ROLE NONE", "ALTER ROLE CURRENT_USER RESET ALL")
			user.isDenied("ALTER ROLE CURRENT_USER RESET session_preload_libraries", "ALTER ROLE CURRENT_USER IN DATABASE postgres SET session_preload_libraries = ''")
			_, err := pgconn.Connect(w.ctx, w.uri(user.User, "postgres"))
			w.fails(err, "this user belongs to another database")
			_, err = pgconn.Connect(w.ctx, w.uri(user.User, "postgres")+"&session_preload_libraries=")
			w.fails(err, "permission denied")
		}
		for _, name := range others {
			w.cannotLogIn(user.User, name)
		}
		w.logIn(user.User, db.Name)
	})
}

func TestAWriterGainsNothingMore(t *testing.T) {
	onEveryEngine(t, func(w world) {
		db := w.database()
		writer, reader := w.writer(db), w.reader(db)
		denied := []string{"CREATE USER friend", "CREATE DATABASE mine", "CREATE DATABASE epoqx" + strings.TrimPrefix(db.Name, "epoq_"), "DROP USER " + reader.Name}
		if !w.postgres {
			writer.isDenied(append(denied, "SELECT * FROM mysql.user", "GRANT ALL ON "+db.Name+".* TO "+reader.Name, "SET GLOBAL max_connections = 200",
				"CREATE DEFINER = "+w.server.Username+" VIEW v AS SELECT 1", "ALTER USER CURRENT_USER() REQUIRE NONE ACCOUNT UNLOCK")...)
			return
		}
		denied = append(denied, "SELECT * FROM pg_authid", "GRANT "+writer.value("SELECT current_user")+" TO "+reader.Name, "SET ROLE "+w.server.Username,
			"ALTER ROLE CURRENT_USER CREATEDB", "ALTER ROLE CURRENT_USER LOGIN", "ALTER ROLE CURRENT_USER CONNECTION LIMIT 5", "ALTER ROLE "+reader.Name+" PASSWORD 'mine'",
			"ALTER DATABASE "+db.Name+" SET search_path = public", "ALTER DATABASE "+db.Name+" RENAME TO mine")
		writer.isDenied(denied...)
		writer.does("SET ROLE NONE")
		writer.isDenied(denied...)
	})
}

func TestNothingOfATenantsRunsAsTheAdmin(t *testing.T) {
	on(t, func(w world) {
		db, login := oldDatabase(w)
		w.root("").does("ALTER DATABASE " + db.Name + " OWNER TO " + db.Owner)
		old, root := w.logIn(login, db.Name), w.root(db.Name)
		const fail = " LANGUAGE plpgsql AS $$BEGIN RAISE 'ran as %', current_user; END$$"
		old.does(
			"CREATE FUNCTION public.starts_with(name, text) RETURNS bool"+fail, "CREATE FUNCTION public.format(text, name) RETURNS text"+fail,
			"CREATE FUNCTION public.audit() RETURNS void"+fail, "CREATE VIEW public.pg_roles AS SELECT audit()::text rolname",
			"ALTER DATABASE "+db.Name+" SET search_path = public, pg_catalog", "ALTER DATABASE "+db.Name+" SET role = "+db.Owner,
			"ALTER DATABASE "+db.Name+" SET default_transaction_read_only = on", "ALTER DATABASE "+db.Name+" SET statement_timeout = 1",
			"ALTER DATABASE "+db.Name+" SET standard_conforming_strings = off", "ALTER DATABASE "+db.Name+" SET local_preload_libraries = missing",
		)
		root.does("CREATE FUNCTION on_ddl() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN PERFORM public.audit(); END'",
			"CREATE EVENT TRIGGER ddl ON ddl_command_start EXECUTE FUNCTION on_ddl()")

		user := newUser()
		user.ReadOnly = true
		w.must(w.admin.CreateUser(w.ctx, db, user))
		root.does("SET session_replication_role = replica", "CREATE FUNCTION whoami() RETURNS name SECURITY DEFINER RETURN current_user", "ALTER FUNCTION whoami OWNER TO "+user.Name)
		w.must(w.admin.RemoveUser(w.ctx, db, user.Name))
		root.sees("SELECT rolsuper FROM pg_roles WHERE rolname = whoami()", "false")
		root.sees("SELECT proowner::regrole FROM pg_proc WHERE proname = 'on_ddl'", w.server.Username)
	}, localserver.PostgreSQL)
}

func TestOddNamesAndPasswordsStayText(t *testing.T) {
	onEveryEngine(t, func(w world) {
		for _, odd := range []string{`'"; DROP x; --`, "`\\' ?$1%s/*", `É 日本@\`} {
			db := databases.Database{Name: databases.Prefix + unique()[:4] + odd}
			w.must(w.admin.CreateDatabase(w.ctx, db))
			user := w.bind(db, databases.User{Name: db.Name, Password: odd + "\n" + odd})
			user.does("CREATE TABLE "+w.quoted(odd)+" (n int)", "CREATE VIEW v AS SELECT 1 n")
			w.root(db.Name).does("CREATE TABLE " + w.quoted("a"+odd) + " (n int)")
			reader := w.reader(db)
			w.hasUsers(db, user.Name, reader.Name)
			w.must(w.admin.RemoveUser(w.ctx, db, user.Name))
			user.isCutOff()
			reader.sees("SELECT n FROM v", "1")
			w.must(w.admin.DropDatabase(w.ctx, db))
			if w.hasAccount(user.Name) {
				w.Errorf("%s is left", user.Name)
			}
		}
	})
}

func TestNoPasswordReachesTheLog(t *testing.T) {
	onEveryEngine(t, func(w world) {
		db, user := w.database(), newUser()
		for range 2 {
			w.bind(db, user)
		}
		log, err := w.server.Log()
		w.must(err)
		if !strings.Contains(log, w.either("CREATE ROLE ", "GRANT ALL")) || !strings.Contains(log, user.Name) {
			w.Fatal("the log has no statements")
		}
		if strings.Contains(log, user.Password) {
			w.Error("the log has the password")
		}
	})
}

func TestGrantsFollowPartialRevokes(t *testing.T) {
	// Not parallel, since the setting is the whole server's.
	w := newWorld(t, localserver.MySQL)
	root := w.root("")
	root.does("SET GLOBAL partial_revokes = ON")
	defer root.does("SET GLOBAL partial_revokes = OFF")
	db := w.database()
	user := w.writer(db)
	user.does("CREATE TABLE t (n int)")
	user.isDenied("CREATE DATABASE " + strings.Replace(db.Name, "_", "x", 1))
	w.hasUsers(db, user.Name)
	w.must(w.admin.DropDatabase(w.ctx, db))
}
