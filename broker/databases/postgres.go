package databases

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
)

const (
	// maintenance is the database in which the admin works on the server as a whole.
	maintenance = "postgres"
	// noSuchLibrary is what a user is made to load in every database but its own, which ends the
	// login with this name in the error. Only a superuser can change that setting.
	// Revoking CONNECT from PUBLIC instead would lock out the server's other logins, and miss later databases.
	noSuchLibrary = "this user belongs to another database"
	// pgNotRemoved is true of a row of pg_roles unless RemoveUser has begun on it.
	// The limit is the mark, since AllowLogin leaves it alone.
	pgNotRemoved = "rolconnlimit <> 0"
)

type postgres struct{ client }

// groups are the two roles through which the users of a database have all their rights.
// The writers own the data, and the admin the database. So a dump names no binding's user, and can be restored
// after that user is gone. It does name the groups, which a server must have to take it with its owners.
type groups struct{ writers, readers string }

// groupsOf depends on the name alone, so a dump names the same roles on every server.
func groupsOf(database string) groups {
	hash := sha256.Sum256([]byte(database))
	return groups{fmt.Sprintf("%sw%x", Prefix, hash[:10]), fmt.Sprintf("%sr%x", Prefix, hash[:10])}
}

// members is a query for the rows of pg_roles that are in either group.
func (g groups) members() string {
	return `SELECT rolname FROM pg_roles WHERE oid IN (
		SELECT member FROM pg_auth_members JOIN pg_roles g ON g.oid = roleid
		WHERE g.rolname IN (` + pgText(g.writers) + `, ` + pgText(g.readers) + `))`
}

func pgRole(name string) string {
	return "SELECT rolname FROM pg_roles WHERE rolname = " + pgText(name)
}

func pgDatabase(name string) string {
	return "SELECT datname FROM pg_database WHERE datname = " + pgText(name)
}

func (p postgres) Ping(ctx context.Context) error {
	_, err := p.list(ctx, maintenance, "SELECT 1")
	return err
}

func (p postgres) Databases(ctx context.Context) ([]string, error) {
	return p.list(ctx, maintenance, "SELECT datname FROM pg_database")
}

func (p postgres) Users(ctx context.Context, db Database) ([]string, error) {
	return p.list(ctx, maintenance, groupsOf(db.Name).members()+" AND rolcanlogin AND "+pgNotRemoved)
}

func (p postgres) CreateDatabase(ctx context.Context, db Database) error {
	return p.run(ctx, maintenance, func(s session) error {
		found, err := exists(ctx, s, pgDatabase(db.Name))
		if err != nil {
			return err
		}
		if !found {
			// The limit keeps everybody out until the next step, and shows after a crash that the step is due.
			if err := s.exec(ctx, "CREATE DATABASE "+pgName(db.Name)+" TEMPLATE template0 CONNECTION LIMIT 0"); err != nil {
				return err
			}
		}
		isNew, err := exists(ctx, s, pgDatabase(db.Name)+" AND datconnlimit = 0 AND datacl IS NULL")
		if err != nil {
			return err
		}
		if isNew {
			err := s.exec(ctx, fmt.Sprintf("REVOKE ALL ON DATABASE %[1]s FROM PUBLIC; ALTER DATABASE %[1]s CONNECTION LIMIT -1", pgName(db.Name)))
			if err != nil {
				return err
			}
		}
		return admitGroups(ctx, s, db)
	})
}

func (p postgres) CreateUser(ctx context.Context, db Database, user User) error {
	verifier, err := scramVerifier(user.Password)
	if err != nil {
		return err
	}
	return p.run(ctx, db.Name, func(s session) error {
		if err := admitGroups(ctx, s, db); err != nil {
			return err
		}
		if err := shareData(ctx, s, db); err != nil {
			return err
		}
		if user.ReadOnly {
			if err := withdrawPublicWrites(ctx, s, db); err != nil {
				return err
			}
		}
		return writeRole(ctx, s, db, user, verifier)
	})
}

// writeRole makes a user, or brings it up to date, in one transaction.
func writeRole(ctx context.Context, s session, db Database, user User, verifier string) error {
	role, g := pgName(user.Name), groupsOf(db.Name)
	group, otherGroup := g.writers, g.readers
	if user.ReadOnly {
		group, otherGroup = g.readers, g.writers
	}
	removed, err := column(ctx, s, "SELECT NOT "+pgNotRemoved+" FROM pg_roles WHERE rolname = "+pgText(user.Name))
	if err != nil {
		return err
	}
	var statements []string
	if len(removed) == 0 {
		statements = append(statements, "CREATE ROLE "+role+" NOLOGIN")
	} else {
		if removed[0] == "t" {
			statements = append(statements, "ALTER ROLE "+role+" NOLOGIN CONNECTION LIMIT -1")
		}
		statements = append(statements, "REVOKE "+pgName(otherGroup)+" FROM "+role)
	}
	here := "ALTER ROLE " + role + " IN DATABASE " + pgName(db.Name)
	statements = append(statements,
		"ALTER ROLE "+role+" PASSWORD "+pgText(verifier),
		"GRANT "+pgName(group)+" TO "+role,
		"ALTER ROLE "+role+" SET session_preload_libraries = "+pgText(noSuchLibrary),
		here+" SET session_preload_libraries FROM CURRENT",
		// Each session acts as its group, so one app can alter what another has made. What an app makes after SET ROLE NONE
		// is its own, until the next bind or its own unbind gives that to the writers.
		here+" SET role = "+pgText(group),
	)
	if db.Owner != "" {
		// The owner finds its tables in a schema of its own name without naming it. So shall the user.
		hasSchema, err := exists(ctx, s, "SELECT 1 FROM pg_namespace WHERE nspname = "+pgText(db.Owner))
		if err != nil {
			return err
		}
		if hasSchema {
			statements = append(statements, here+" SET search_path = "+pgName(db.Owner)+", public")
		}
	}
	return s.exec(ctx, strings.Join(statements, ";\n"))
}

func (p postgres) AllowLogin(ctx context.Context, name string) error {
	usable := pgRole(name) + " AND " + pgNotRemoved
	return p.run(ctx, maintenance, func(s session) error {
		if err := require(ctx, s, usable, ErrNoUser); err != nil {
			return err
		}
		// If a removal has begun meanwhile, its limit of no connections outlasts this.
		if err := s.exec(ctx, "ALTER ROLE "+pgName(name)+" LOGIN"); err != nil {
			return err
		}
		return require(ctx, s, usable, ErrNoUser)
	})
}

func (p postgres) RemoveUser(ctx context.Context, db Database, name string) error {
	if err := p.run(ctx, maintenance, func(s session) error { return lockOutRole(ctx, s, db, name) }); err != nil {
		return err
	}
	return p.dropRole(ctx, name)
}

// lockOutRole ends a user's logins, and then its sessions.
func lockOutRole(ctx context.Context, s session, db Database, name string) error {
	found, err := exists(ctx, s, pgRole(name))
	if err != nil || !found {
		return err
	}
	sessions := "FROM pg_stat_activity WHERE usename = " + pgText(name)
	// A session that has changed its own password in an open transaction would hold up ALTER ROLE.
	err = s.exec(ctx, "SELECT pg_terminate_backend(pid) "+sessions+"; "+
		"ALTER ROLE "+pgName(name)+" NOLOGIN CONNECTION LIMIT 0 PASSWORD NULL")
	if err != nil {
		return err
	}
	return eviction{
		// A session holds this lock from soon after its login is accepted until it shows its user.
		// The locks are read first, so that a session that gets there in between is not missed.
		query: `WITH starting AS MATERIALIZED (SELECT array_agg(pid) AS pids FROM pg_locks
				WHERE classid = 'pg_database'::regclass AND mode = 'RowExclusiveLock'
				AND objid = (SELECT oid FROM pg_database WHERE datname = ` + pgText(db.Name) + `))
			SELECT pid, 'unknown' FROM starting, unnest(pids) pid
			WHERE pid NOT IN (SELECT pid FROM pg_stat_activity WHERE usesysid IS NOT NULL)
			UNION ALL SELECT pid, 'theirs' ` + sessions,
		end: func(ctx context.Context, s session, pid string) error {
			return s.exec(ctx, "SELECT pg_terminate_backend("+pgText(pid)+")")
		},
	}.run(ctx, s)
}

// dropRole drops a role that nobody can use. If another session has locked something of the role's,
// the role stays as it is: no app may hold up an unbind, or the delete of another tenant's database.
func (p postgres) dropRole(ctx context.Context, name string) error {
	// Any tenant can grant a right on its own table to any role, so any database may name this one.
	databases, err := p.list(ctx, maintenance, `SELECT DISTINCT coalesce(datname, `+pgText(maintenance)+`)
		FROM pg_shdepend LEFT JOIN pg_database d ON d.oid = dbid
		WHERE refclassid = 'pg_authid'::regclass AND refobjid = (SELECT oid FROM pg_roles WHERE rolname = `+pgText(name)+`)
		AND (dbid <> 0 OR deptype = 'a' AND classid = 'pg_database'::regclass)`)
	if err != nil {
		return err
	}
	for _, database := range databases {
		err := p.run(ctx, database, func(s session) error { return unlessLocked(disown(ctx, s, database, name)) })
		if err != nil && !errors.Is(err, ErrNoDatabase) {
			return err
		}
	}
	return p.run(ctx, maintenance, func(s session) error {
		err := s.exec(ctx, "DROP ROLE IF EXISTS "+pgName(name))
		if hasPostgresCode(err, pgRoleInUse) {
			return nil
		}
		return unlessLocked(err)
	})
}

// disown gives what a role owns in a database to that database's writers, and takes its rights.
// Nothing goes to the admin, or a tenant's SECURITY DEFINER function would run as a superuser.
func disown(ctx context.Context, s session, database, name string) error {
	found, err := exists(ctx, s, pgRole(name))
	if err != nil || !found {
		return err
	}
	owns, err := exists(ctx, s, `SELECT 1 FROM pg_shdepend JOIN pg_database d ON d.oid = dbid JOIN pg_roles r ON r.oid = refobjid
		WHERE datname = current_database() AND deptype = 'o' AND rolname = `+pgText(name)+` LIMIT 1`)
	if err != nil {
		return err
	}
	if !owns {
		return s.exec(ctx, "DROP OWNED BY "+pgName(name))
	}
	g := groupsOf(database)
	if name == g.writers {
		return nil // the database has been made again
	}
	if err := admitGroups(ctx, s, Database{Name: database}); err != nil {
		return err
	}
	if err := s.exec(ctx, fmt.Sprintf("REASSIGN OWNED BY %[1]s TO %[2]s; DROP OWNED BY %[1]s", pgName(name), pgName(g.writers))); err != nil {
		return err
	}
	return apply(ctx, s, Database{Name: database}, grantReading)
}

func unlessLocked(err error) error {
	if hasPostgresCode(err, pgLockTimeout) {
		return nil
	}
	return err
}

func (p postgres) DropDatabase(ctx context.Context, db Database) error {
	err := p.run(ctx, maintenance, func(s session) error {
		return s.exec(ctx, "DROP DATABASE IF EXISTS "+pgName(db.Name)+" WITH (FORCE)")
	})
	if err != nil {
		return err
	}
	g := groupsOf(db.Name)
	members, err := p.list(ctx, maintenance, g.members())
	if err != nil {
		return err
	}
	for _, name := range ours(members, p.server.Username, db.Owner) {
		if err := p.RemoveUser(ctx, db, name); err != nil {
			return err
		}
	}
	// The groups go last, since they are how a repeat finds the users.
	if err := p.dropRole(ctx, g.readers); err != nil {
		return err
	}
	return p.dropRole(ctx, g.writers)
}
