package databases_test

import (
	"testing"
)

func TestWritersShareAndAlterEachOthersTables(t *testing.T) {
	onEveryEngine(t, func(w world) {
		db := w.database()
		a, b := w.writer(db), w.writer(db)
		a.does("CREATE TABLE t (id serial, n int)", "INSERT INTO t (n) VALUES (1)", "CREATE VIEW v AS SELECT n FROM t")
		b.does("INSERT INTO t (n) VALUES (2)", "ALTER TABLE t ADD m int", "CREATE INDEX i ON t (n)", "DROP VIEW v", "CREATE TABLE u (n int)", "CREATE TEMPORARY TABLE tmp (n int)")
		a.sees("SELECT sum(n) FROM t", "3")
		w.reader(db).sees("SELECT sum(n) FROM t", "3")
		a.does("DROP TABLE u")
		w.must(w.admin.RemoveUser(w.ctx, db, a.Name))
		a.isCutOff()
		w.must(w.admin.DropDatabase(w.ctx, db))
		w.hasUsers(db)
	})
}
