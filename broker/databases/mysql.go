package databases

import (
	"context"
	"crypto/sha1"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// removedCipher is what a removed account requires of a login. No connection has such a cipher, so
// the account stays closed even if a late AllowLogin unlocks it.
const removedCipher = "'removed by epoq'"

// mysql is the driver for MySQL and MariaDB. It reads the grant tables, but changes them only
// by account statements, which Galera replicates.
//
// In place of ALL, its admin can do with every right that a database can have, CREATE USER, PROCESS
// and CONNECTION_ADMIN (in MariaDB, CONNECTION ADMIN), all on *.* with the grant option.
type mysql struct{ client }

// A dialect is what differs between servers.
type dialect struct {
	mariaDB bool
	galera  bool
	// literalGrants is MySQL's partial_revokes, with which a grant has no wildcards.
	literalGrants bool
}

func readDialect(ctx context.Context, s session) (dialect, error) {
	on, err := column(ctx, s, `SELECT IF(VERSION() LIKE '%MariaDB%', 'mariadb', '')`)
	if err != nil {
		return dialect{}, err
	}
	variables, err := column(ctx, s, "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('wsrep_on', 'partial_revokes') AND Value = 'ON'")
	return dialect{
		mariaDB:       slices.Contains(on, "mariadb"),
		galera:        slices.Contains(variables, "wsrep_on"),
		literalGrants: slices.Contains(variables, "partial_revokes"),
	}, err
}

// inGrants returns the name of a database as grants have it.
func (d dialect) inGrants(database string) string {
	if d.literalGrants {
		return database
	}
	return escapeWildcards(database)
}

// identified is the clause that sets a password. MySQL keeps a password out of its logs itself.
// MariaDB does not, so it gets the hash of its default plugin.
func (d dialect) identified(password string) string {
	if !d.mariaDB {
		return " IDENTIFIED BY " + myText(password)
	}
	once := sha1.Sum([]byte(password))
	return fmt.Sprintf(" IDENTIFIED BY PASSWORD '*%X'", sha1.Sum(once[:]))
}

// unlocked is a query for the users whose account is not locked.
func (d dialect) unlocked() string {
	if d.mariaDB {
		return "SELECT User FROM mysql.global_priv WHERE Host = '%' AND NOT JSON_CONTAINS(Priv, '{\"account_locked\": true}')"
	}
	return "SELECT User FROM mysql.user WHERE Host = '%' AND account_locked = 'N'"
}

// grantees is a query for the users that have rights on a database, whether or not partial_revokes has changed since.
func grantees(database string) string {
	return "SELECT DISTINCT User FROM mysql.db WHERE Host = '%' AND Db IN (" + myText(database) + ", " + myText(escapeWildcards(database)) + ")"
}

const (
	myUsers      = "SELECT User FROM mysql.user WHERE Host = '%'"
	myNotRemoved = " AND ssl_cipher <> " + removedCipher
)

func myUser(name string) string { return myUsers + " AND User = " + myText(name) }

func myDatabase(name string) string {
	return "SELECT schema_name FROM information_schema.schemata WHERE schema_name = " + myText(name)
}

// Ping reads a grant table, which only an admin can.
func (m mysql) Ping(ctx context.Context) error {
	_, err := m.list(ctx, "", myUsers+" LIMIT 1")
	return err
}

func (m mysql) Databases(ctx context.Context) ([]string, error) {
	return m.list(ctx, "", "SHOW DATABASES")
}

func (m mysql) Users(ctx context.Context, db Database) (names []string, err error) {
	err = m.run(ctx, "", func(s session) error {
		d, err := readDialect(ctx, s)
		if err != nil {
			return err
		}
		names, err = column(ctx, s, myUsers+myNotRemoved+" AND User IN ("+grantees(db.Name)+") AND User IN ("+d.unlocked()+")")
		return err
	})
	return names, err
}

func (m mysql) CreateDatabase(ctx context.Context, db Database) error {
	return m.run(ctx, "", func(s session) error {
		// Even with IF NOT EXISTS, the statement waits for the apps' locks in the database.
		found, err := exists(ctx, s, myDatabase(db.Name))
		if err != nil || found {
			return err
		}
		return s.exec(ctx, "CREATE DATABASE IF NOT EXISTS "+myName(db.Name))
	})
}

func (m mysql) CreateUser(ctx context.Context, db Database, user User) error {
	return m.run(ctx, "", func(s session) error {
		if err := require(ctx, s, myDatabase(db.Name), ErrNoDatabase); err != nil {
			return err
		}
		d, err := readDialect(ctx, s)
		if err != nil {
			return err
		}
		if err := writeAccount(ctx, s, d, user); err != nil {
			return err
		}
		if err := grantRights(ctx, s, d, db, user); err != nil {
			return err
		}
		// A drop of the database may have looked for its users before this one had its grant.
		found, err := exists(ctx, s, myDatabase(db.Name))
		if err != nil || found {
			return err
		}
		if err := s.exec(ctx, "DROP USER IF EXISTS "+myAccount(user.Name)); err != nil {
			return err
		}
		return ErrNoDatabase
	})
}

func writeAccount(ctx context.Context, s session, d dialect, user User) error {
	account := myAccount(user.Name) + d.identified(user.Password)
	ciphers, err := column(ctx, s, "SELECT QUOTE(ssl_cipher) FROM mysql.user WHERE Host = '%' AND User = "+myText(user.Name))
	if err != nil {
		return err
	}
	if slices.Contains(ciphers, removedCipher) {
		return s.exec(ctx, "ALTER USER "+account+" REQUIRE NONE ACCOUNT LOCK")
	}
	if len(ciphers) > 0 {
		return s.exec(ctx, "ALTER USER "+account)
	}
	return s.exec(ctx, "CREATE USER IF NOT EXISTS "+account+" ACCOUNT LOCK")
}

// grantRights gives rights on the one database. With a binary log, a writer can make triggers and functions
// only if log_bin_trust_function_creators is on, as in pxc-release. ALTER VIEW is for a view's definer
// alone, so another app uses CREATE OR REPLACE VIEW.
func grantRights(ctx context.Context, s session, d dialect, db Database, user User) error {
	on, account := " ON "+myName(d.inGrants(db.Name))+".*", myAccount(user.Name)
	if !user.ReadOnly {
		statements := []string{"GRANT ALL" + on + " TO " + account}
		if d.galera { // where a table's lock holds on one node only
			statements = append(statements, "REVOKE LOCK TABLES"+on+" FROM "+account)
		}
		return execEach(ctx, s, statements...)
	}
	wasWriter, err := exists(ctx, s, grantees(db.Name)+" AND Insert_priv = 'Y' AND User = "+myText(user.Name))
	if err != nil {
		return err
	}
	if wasWriter {
		if err := s.exec(ctx, "REVOKE ALL, GRANT OPTION FROM "+account); err != nil {
			return err
		}
	}
	return s.exec(ctx, "GRANT SELECT, SHOW VIEW"+on+" TO "+account)
}

func (m mysql) AllowLogin(ctx context.Context, name string) error {
	usable := myUser(name) + myNotRemoved
	return m.run(ctx, "", func(s session) error {
		if err := require(ctx, s, usable, ErrNoUser); err != nil {
			return err
		}
		if err := s.exec(ctx, "ALTER USER IF EXISTS "+myAccount(name)+" ACCOUNT UNLOCK"); err != nil {
			return err
		}
		return require(ctx, s, usable, ErrNoUser)
	})
}

func (m mysql) RemoveUser(ctx context.Context, db Database, name string) error {
	return m.run(ctx, "", func(s session) error {
		if err := lockOutAccount(ctx, s, name); err != nil {
			return err
		}
		if err := evictMySQL(ctx, s, db, "login = "+myText(name)); err != nil {
			return err
		}
		needed, err := mayBeDefiner(ctx, s, db, name)
		if err != nil || needed {
			return err
		}
		return dropAccount(ctx, s, name)
	})
}

func lockOutAccount(ctx context.Context, s session, name string) error {
	found, err := exists(ctx, s, myUser(name))
	if err != nil || !found {
		return err
	}
	err = s.exec(ctx, "ALTER USER IF EXISTS "+myAccount(name)+" REQUIRE CIPHER "+removedCipher+" ACCOUNT LOCK")
	if hasMySQLNumber(err, myUserFailed) { // another replica is dropping it
		return fmt.Errorf("%w: %w", ErrBusy, err)
	}
	return err
}

// dropAccount leaves an account that MySQL knows to be a definer in some other database.
func dropAccount(ctx context.Context, s session, name string) error {
	err := s.exec(ctx, "DROP USER IF EXISTS "+myAccount(name))
	if hasMySQLNumber(err, myIsDefiner) {
		return nil
	}
	return err
}

// evictMySQL ends the sessions that pass a condition on their login and their db.
//
// While a session runs a routine or a trigger, the process list shows the definer's account in place
// of its login. The performance schema has the login, but MariaDB runs without it by default.
// An event that is running has no login, and no port.
//
// Without the performance schema, this also ends another app's session that stays in a routine of the database
// for identifyTime. KILL acts on one node of Galera, so the server's host must lead to the node that the apps use.
func evictMySQL(ctx context.Context, s session, db Database, condition string) error {
	return eviction{
		query: `SELECT id, IF(` + condition + `, 'theirs', 'unknown') FROM (
				SELECT id, p.db, COALESCE(t.processlist_user, IF(u.User IS NULL AND p.host <> '%', p.user, ''), '') AS login,
					t.processlist_user IS NULL AND u.User IS NOT NULL AS as_definer, p.user = 'unauthenticated user' AS logging_in
				FROM information_schema.processlist p
				LEFT JOIN performance_schema.threads t ON t.processlist_id = id
				LEFT JOIN mysql.user u ON u.User = p.user AND LOCATE(CONCAT(u.Host, ':'), p.host) = 1 AND command IN ('Query', 'Execute')
				WHERE id <> CONNECTION_ID()
			) sessions WHERE (` + condition + `) OR logging_in OR as_definer AND db = ` + myText(db.Name),
		end: func(ctx context.Context, s session, id string) error {
			err := s.exec(ctx, "KILL CONNECTION "+id)
			if hasMySQLNumber(err, myNoSession) {
				return nil
			}
			return err
		},
	}.run(ctx, s)
}

// mayBeDefiner reports whether a view, trigger, routine or event may run as the user, and would break without it.
// Such a user stays, closed, until its database is dropped. A dump names it in DEFINER clauses.
func mayBeDefiner(ctx context.Context, s session, db Database, name string) (bool, error) {
	var queries []string
	for _, kind := range [][2]string{{"views", "table"}, {"triggers", "trigger"}, {"routines", "routine"}, {"events", "event"}} {
		queries = append(queries, fmt.Sprintf("SELECT 1 FROM information_schema.%s WHERE %s_schema = %s AND definer IN (%s, '', '@')",
			kind[0], kind[1], myText(db.Name), myText(name+"@%")))
	}
	found, err := exists(ctx, s, strings.Join(queries, " UNION "))
	if errors.Is(err, ErrBusy) {
		return true, nil // an app's lock must not hold up an unbind
	}
	if err != nil || found {
		return found, err
	}
	// MariaDB leaves out what it could not open, with a warning.
	return exists(ctx, s, "SELECT 1 FROM DUAL WHERE @@warning_count > 0")
}

func (m mysql) DropDatabase(ctx context.Context, db Database) error {
	return m.run(ctx, "", func(s session) error {
		if _, err := m.lockOutAll(ctx, s, db); err != nil {
			return err
		}
		if err := s.exec(ctx, "DROP DATABASE IF EXISTS "+myName(db.Name)); err != nil {
			return err
		}
		// Grants outlive their database, so this finds the users made meanwhile, and after a crash.
		users, err := m.lockOutAll(ctx, s, db)
		if err != nil {
			return err
		}
		for _, name := range users {
			if err := dropAccount(ctx, s, name); err != nil {
				return err
			}
		}
		return nil
	})
}

// lockOutAll ends the logins of a database's users, whom it returns, and every session of theirs or in it.
func (m mysql) lockOutAll(ctx context.Context, s session, db Database) ([]string, error) {
	users, err := column(ctx, s, grantees(db.Name))
	if err != nil {
		return nil, err
	}
	users = ours(users, m.server.Username, db.Owner)
	conditions := []string{"CAST(db AS BINARY) = " + myText(db.Name) + " AND login <> 'system user'"}
	for _, name := range users {
		if err := lockOutAccount(ctx, s, name); err != nil {
			return nil, err
		}
		conditions = append(conditions, "login = "+myText(name))
	}
	return users, evictMySQL(ctx, s, db, strings.Join(conditions, " OR "))
}
