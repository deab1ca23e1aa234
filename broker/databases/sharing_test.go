package databases_test

import (
	"testing"

	"github.com/epoq-broker/epoq/broker/databases"
	"github.com/epoq-broker/epoq/broker/databases/localserver"
)

func TestWritersShareAndAlterEachOthersTables(t *testing.T) {
	onEveryEngine(t, func(w world) {
		db := w.database()
		a, b := w.writer(db), w.writer(db)
		if w.postgres {
			a.does("DISCARD ALL") // as pools do between uses
		}
		a.does("CREATE TABLE t (id serial, n int)", "INSERT INTO t (n) VALUES (1)", "CREATE VIEW v AS SELECT n FROM t")
		b.does("INSERT INTO t (n) VALUES (2)", "ALTER TABLE t ADD m int", "CREATE INDEX i ON t (n)", "DROP VIEW v",
			"CREATE TABLE u (n int)", "CREATE TEMPORARY TABLE scratch (n int)")
		a.sees("SELECT sum(n) FROM t", "3")
		a.does("DROP TABLE u")
		w.hasUsers(db, a.Name, b.Name)
	})
}

func TestAReaderReadsWhatIsMadeLaterAndChangesNothing(t *testing.T) {
	onEveryEngine(t, func(w world) {
		db := w.database()
		writer := w.writer(db)
		writer.does("CREATE TABLE earlier (n int)")
		if w.postgres {
			writer.does("GRANT ALL ON earlier TO PUBLIC", "GRANT ALL ON SCHEMA public TO PUBLIC")
		}
		reader := w.reader(db)
		writer.does("CREATE TABLE later (id serial, n int)", "INSERT INTO later (n) VALUES (7)", "CREATE VIEW v AS SELECT n FROM later")
		w.root(db.Name).does("CREATE TABLE admins (n int)")
		reader.sees("SELECT n FROM v", "7")
		reader.does("SELECT * FROM earlier, later, admins")

		changes := []string{
			"INSERT INTO earlier VALUES (1)", "UPDATE later SET n = 1", "DELETE FROM later", "TRUNCATE later", "DROP TABLE later",
			"ALTER TABLE later ADD m int", "CREATE TABLE mine (n int)", "CREATE TEMPORARY TABLE mine (n int)", "CREATE SCHEMA mine",
		}
		reader.isDenied(changes...)
		if w.postgres {
			writer.does("CREATE SCHEMA s", "CREATE TABLE s.t AS SELECT 8 n", "SELECT lo_create(0)", "CREATE TEMPORARY TABLE scratch (n int)")
			reader.sees("SELECT n FROM s.t", "8")
			reader.does("SET ROLE NONE", "SELECT last_value FROM later_id_seq")
			reader.isDenied(append(changes, "SELECT nextval('later_id_seq')", "SELECT lo_create(0)", "SET ROLE "+writer.value("SELECT current_user"))...)
		}
	})
}

// oldDatabase is one that a release has made, with a login that all its apps share.
func oldDatabase(w world) (databases.Database, databases.User) {
	db := databases.Database{Name: "app" + unique(), Owner: "old" + unique()}
	old := databases.User{Name: db.Owner, Password: "shared"}
	w.root("").does("CREATE DATABASE "+db.Name, "CREATE USER "+old.Name+w.either(" PASSWORD", " IDENTIFIED BY")+" 'shared'")
	w.root(db.Name).does("GRANT ALL ON " + w.either("SCHEMA public", db.Name+".*") + " TO " + old.Name)
	return db, old
}

func TestOldAndNewLoginsWorkOnTheSameData(t *testing.T) {
	onEveryEngine(t, func(w world) {
		db, login := oldDatabase(w)
		old, root := w.logIn(login, db.Name), w.root(db.Name)
		old.does("CREATE TABLE olds (id serial, n int)", "INSERT INTO olds (n) VALUES (1)", "CREATE VIEW v AS SELECT n FROM olds")
		root.does("CREATE TABLE admins (id serial, n int)")

		w.must(w.admin.CreateDatabase(w.ctx, db))
		writer, reader := w.writer(db), w.reader(db)
		writer.does("INSERT INTO olds (n) VALUES (2)", "ALTER TABLE olds ADD m int", "INSERT INTO admins (n) VALUES (1)", "ALTER TABLE admins ADD m int", "CREATE TABLE news (n int)")
		old.does("INSERT INTO olds (n) VALUES (3)", "ALTER TABLE olds DROP m", "ALTER TABLE news ADD m int", "CREATE TEMPORARY TABLE scratch (n int)", "CREATE TABLE meanwhile (n int)")
		w.logIn(login, db.Name).does("CREATE TABLE later (n int)")
		writer.does("INSERT INTO meanwhile VALUES (1)", "ALTER TABLE later ADD m int")
		reader.sees("SELECT sum(n) FROM v", "6")
		reader.does("SELECT * FROM admins, meanwhile, later")
		w.hasUsers(db, writer.Name, reader.Name)

		writer.isDenied("ALTER USER " + old.Name + w.either(" PASSWORD", " IDENTIFIED BY") + " 'mine'")
		w.cannotLogIn(login, w.database().Name)
		w.must(w.admin.RemoveUser(w.ctx, db, writer.Name))
		old.does("INSERT INTO news (n) VALUES (1)")
	})
}

func TestEveryKindOfOldObjectIsShared(t *testing.T) {
	on(t, func(w world) {
		db, login := oldDatabase(w)
		other := "other" + unique()
		w.root("").does("ALTER DATABASE "+db.Name+" OWNER TO "+db.Owner, "CREATE DATABASE "+other+" OWNER "+db.Owner)
		w.logIn(login, db.Name).does(
			"CREATE SCHEMA "+db.Owner, "CREATE EXTENSION citext SCHEMA public",
			"CREATE TYPE mood AS ENUM ('ok')", "CREATE TYPE pair AS (a int)", "CREATE DOMAIN small AS int", "CREATE TYPE span AS RANGE (subtype = int)",
			"CREATE TABLE parts (id int GENERATED ALWAYS AS IDENTITY, name citext) PARTITION BY RANGE (id)", "CREATE TABLE part PARTITION OF parts DEFAULT",
			"CREATE SEQUENCE counter", "CREATE MATERIALIZED VIEW m AS SELECT 1", "CREATE STATISTICS stats ON id, name FROM part",
			"CREATE FUNCTION f(mood) RETURNS int RETURN 1", "CREATE PROCEDURE p() LANGUAGE plpgsql AS 'BEGIN END'",
			"CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int)", `CREATE COLLATION c FROM "C"`, "CREATE TEXT SEARCH CONFIGURATION words (COPY = simple)",
			"SELECT lo_from_bytea(77, 'x')",
		)
		writer := w.writer(db)
		writer.does("INSERT INTO parts (name) VALUES ('a')", "ALTER TYPE mood ADD VALUE 'sad'", "REFRESH MATERIALIZED VIEW m", "SELECT lo_unlink(77)",
			"DROP STATISTICS stats", "DROP TABLE part, parts", "DROP SEQUENCE counter", "DROP ROUTINE f, p, total", "DROP TYPE pair, small, span",
			"DROP COLLATION c", "DROP TEXT SEARCH CONFIGURATION words", "CREATE TABLE news (n int)")
		w.logIn(login, db.Name).does("SELECT * FROM m, news")
		writer.isDenied("ALTER DATABASE "+db.Name+" CONNECTION LIMIT 1", "DROP DATABASE "+other, "SET ROLE "+db.Owner)
	}, localserver.PostgreSQL)
}

func TestAnOwnerThatIsMissingIsRefused(t *testing.T) {
	on(t, func(w world) {
		db := w.database()
		db.Owner = "misspelt"
		w.fails(w.admin.CreateUser(w.ctx, db, newUser()), `the owner "misspelt" must be a role`)
	}, localserver.PostgreSQL)
}
