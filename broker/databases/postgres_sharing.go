package databases

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// The queries in this file each return the statements that are still needed, and usually none. So a
// bind changes no shared row of the catalog, and waits for no other bind and for no app's transaction.
// The server quotes the names in those statements.

// given is what the queries may refer to. A superuser who made tables loses nothing by giving them
// up, and the owner is one of the writers. Objects of the system have an oid below 16384.
const given = `WITH given AS (SELECT %s::name AS database, %s::name AS writers, %s::name AS readers, %s::name AS owner),
	makers AS (SELECT r.* FROM pg_roles r, given WHERE rolname IN (session_user, owner)
		OR rolsuper AND r.oid = (SELECT datdba FROM pg_database WHERE datname = database)),
	schemas AS (SELECT * FROM pg_namespace WHERE NOT starts_with(nspname, 'pg_') AND nspname <> 'information_schema'),
	relations AS (SELECT * FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'S')
		AND relnamespace IN (SELECT oid FROM schemas))
`

const createGroups = `SELECT format('CREATE ROLE %I NOLOGIN', name) FROM given, unnest(ARRAY[writers, readers]) name
	WHERE name NOT IN (SELECT rolname FROM pg_roles)`

// grantDatabase also makes the owner a writer. The reverse would let any writer change the owner's
// password, and reach whatever else the owner has.
const grantDatabase = `SELECT format('GRANT %s ON DATABASE %I TO %I', string_agg(privilege, ', '), database, name)
	FROM given, LATERAL (VALUES (writers, 'CONNECT'), (writers, 'CREATE'), (writers, 'TEMPORARY'), (readers, 'CONNECT')) wanted (name, privilege)
	WHERE NOT EXISTS (SELECT FROM pg_database, aclexplode(datacl) JOIN pg_roles r ON r.oid = grantee
		WHERE datname = database AND rolname = name AND privilege_type = privilege)
	GROUP BY database, name
	UNION ALL
	SELECT format('GRANT %I TO %I', writers, owner) FROM given JOIN pg_roles r ON rolname = owner
	WHERE NOT pg_has_role(r.oid, writers, 'MEMBER')`

// grantDefaults covers what is made later. It names no user, since a dump that names a role
// cannot be restored once that role is gone.
const grantDefaults = `SELECT format('ALTER DEFAULT PRIVILEGES FOR ROLE %I GRANT %s ON %s TO %I', maker.rolname, privilege, kind, name)
	FROM given, pg_roles maker, LATERAL (VALUES
		('r', 'TABLES', 'SELECT', readers), ('S', 'SEQUENCES', 'SELECT', readers), ('n', 'SCHEMAS', 'USAGE', readers),
		('r', 'TABLES', 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES', writers),
		('S', 'SEQUENCES', 'ALL', writers), ('n', 'SCHEMAS', 'ALL', writers)) wanted (code, kind, privilege, name)
	WHERE (maker.oid IN (SELECT oid FROM makers) OR maker.rolname = writers) AND maker.rolname <> name
	AND NOT EXISTS (SELECT FROM pg_default_acl, aclexplode(defaclacl) JOIN pg_roles r ON r.oid = grantee
		WHERE defaclrole = maker.oid AND defaclnamespace = 0 AND defaclobjtype::text = code AND r.rolname = name)`

// ownerActsAsWriters makes the owner's later tables the writers'. It spares an owner that would
// lose something by acting as another role: an attribute, a group, or the schema of its name.
// Such an owner's tables change hands at the next bind.
const ownerActsAsWriters = `SELECT format('ALTER ROLE %I IN DATABASE %I SET role = %L', owner, database, writers)
	FROM given JOIN pg_roles r ON rolname = owner
	WHERE rolcanlogin AND NOT (rolsuper OR rolcreatedb OR rolcreaterole OR rolreplication OR rolbypassrls)
	AND NOT EXISTS (SELECT FROM pg_auth_members JOIN pg_roles g ON g.oid = roleid WHERE member = r.oid AND NOT starts_with(g.rolname, '` + Prefix + `'))
	AND NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = owner)
	AND NOT EXISTS (SELECT FROM pg_db_role_setting, unnest(setconfig) setting WHERE setrole = r.oid AND starts_with(setting, 'role=')
		AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = database)))`

// adopt gives objects to the writers, if their owner passes the condition that follows. REASSIGN OWNED
// would also give away databases, extensions, and functions that run outside SQL's rules or for every role.
// A table changes hands under an exclusive lock, so an app's open transaction on it can outlast the bind's deadline.
const adopt = `SELECT format('ALTER %s %s OWNER TO %I', kind, (pg_identify_object(class, id, 0)).identity, writers)
	FROM given, (
		SELECT 'SCHEMA', tableoid, oid, oid, CASE WHEN pg_get_userbyid(nspowner) = 'pg_database_owner'
			THEN (SELECT datdba FROM pg_database WHERE datname = current_database()) ELSE nspowner END FROM pg_namespace
		UNION ALL SELECT 'TABLE', 'pg_class'::regclass, oid, relnamespace, relowner FROM relations
			WHERE relkind <> 'S' OR NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = relations.oid AND deptype = 'a')
		UNION ALL SELECT 'ROUTINE', tableoid, oid, pronamespace, proowner FROM pg_proc WHERE oid >= 16384 AND prorettype <> 'event_trigger'::regtype
			AND (prokind = 'a' OR prolang IN (SELECT oid FROM pg_language WHERE lanpltrusted))
		UNION ALL SELECT 'TYPE', tableoid, oid, typnamespace, typowner FROM pg_type WHERE oid >= 16384 AND typtype IN ('c', 'd', 'e', 'r')
		UNION ALL SELECT 'COLLATION', tableoid, oid, collnamespace, collowner FROM pg_collation WHERE oid >= 16384
		UNION ALL SELECT 'STATISTICS', tableoid, oid, stxnamespace, stxowner FROM pg_statistic_ext
		UNION ALL SELECT 'TEXT SEARCH CONFIGURATION', tableoid, oid, cfgnamespace, cfgowner FROM pg_ts_config WHERE oid >= 16384
		UNION ALL SELECT 'TEXT SEARCH DICTIONARY', tableoid, oid, dictnamespace, dictowner FROM pg_ts_dict WHERE oid >= 16384
		UNION ALL SELECT 'LARGE OBJECT', 'pg_largeobject'::regclass, oid, NULL, lomowner FROM pg_largeobject_metadata
	) objects (kind, class, id, schema, role) JOIN pg_roles r ON r.oid = role
	WHERE rolname <> writers AND (schema IS NULL OR schema IN (SELECT oid FROM schemas))
	AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = class AND objid = id AND objsubid = 0 AND deptype IN ('e', 'i'))
	AND (role IN (SELECT oid FROM makers) OR starts_with(rolname, '` + Prefix + `'))`

// grantPublicSchema is for a schema `public` that somebody else owns.
const grantPublicSchema = `SELECT format('GRANT ALL ON SCHEMA public TO %I', writers) FROM given, schemas
	WHERE nspname = 'public' AND NOT EXISTS (SELECT FROM aclexplode(coalesce(nspacl, acldefault('n', nspowner)))
		WHERE pg_get_userbyid(grantee) = writers AND privilege_type = 'CREATE')`

const grantReading = `SELECT format('GRANT USAGE ON SCHEMA %I TO %I', nspname, readers) FROM given, schemas
	WHERE (pg_get_userbyid(nspowner) = writers OR nspname = 'public') AND NOT has_schema_privilege(readers, oid, 'USAGE')
	UNION ALL
	SELECT format('GRANT SELECT ON %s TO %I', oid::regclass, readers) FROM given, relations
	WHERE pg_get_userbyid(relowner) = writers AND NOT has_table_privilege(readers, oid, 'SELECT')`

// withdrawFromPublic takes from PUBLIC, of which a reader is a part, each right to make or change
// something. The writers get it in its place, and so does every other login that had it.
// A reader can still write through a SECURITY DEFINER function, unless its author revokes that.
const withdrawFromPublic = `SELECT format('GRANT %1$s ON %2$s TO %3$s; REVOKE %1$s ON %2$s FROM PUBLIC', string_agg(privilege_type, ', '), object,
		(SELECT string_agg(quote_ident(rolname), ', ') FROM pg_roles, given
		WHERE rolname = writers OR rolcanlogin AND NOT rolsuper AND NOT starts_with(rolname, '` + Prefix + `')
			AND has_database_privilege(oid, database::text, 'CONNECT')))
	FROM (
		SELECT format('DATABASE %I', datname), coalesce(datacl, acldefault('d', datdba)), '{CONNECT}'::text[] FROM pg_database WHERE datname = current_database()
		UNION ALL SELECT format('SCHEMA %I', nspname), nspacl, '{USAGE}' FROM schemas
		UNION ALL SELECT format('%s %s', CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, oid::regclass), relacl, '{SELECT}' FROM relations
		UNION ALL SELECT format('FUNCTION %s', oid::regprocedure), coalesce(proacl, acldefault('f', proowner)), '{}' FROM pg_proc
			WHERE proname IN ('lo_creat', 'lo_create', 'lo_from_bytea') AND oid < 16384
	) objects (object, acl, harmless), aclexplode(acl)
	WHERE grantee = 0 AND privilege_type <> ALL (harmless)
	GROUP BY object`

// admitGroups makes the groups of a database, and lets them in. It works from any database.
func admitGroups(ctx context.Context, s session, db Database) error {
	if db.Owner != "" {
		missing := fmt.Errorf("the owner %q must be a role on the server, without NOINHERIT", db.Owner)
		if err := require(ctx, s, pgRole(db.Owner)+" AND (rolinherit OR rolsuper)", missing); err != nil {
			return err
		}
	}
	return apply(ctx, s, db, createGroups, grantDatabase)
}

// shareData makes what is in the session's database, and what will be, the writers' to change and the readers' to read.
func shareData(ctx context.Context, s session, db Database) error {
	if err := apply(ctx, s, db, grantDefaults); err != nil {
		return err
	}
	if err := apply(ctx, s, db, adopt); err != nil {
		return err
	}
	return apply(ctx, s, db, ownerActsAsWriters+"\nUNION ALL "+grantPublicSchema+"\nUNION ALL "+grantReading)
}

func withdrawPublicWrites(ctx context.Context, s session, db Database) error {
	return apply(ctx, s, db, withdrawFromPublic)
}

// apply runs each query, and then the statements that it returns. A transaction has few of them,
// so that it locks few tables, and what it has done survives a later one's failure.
func apply(ctx context.Context, s session, db Database, queries ...string) error {
	const perTransaction = 20
	g := groupsOf(db.Name)
	with := fmt.Sprintf(given, pgText(db.Name), pgText(g.writers), pgText(g.readers), pgText(db.Owner))
	for _, query := range queries {
		statements, err := column(ctx, s, with+query)
		if err != nil {
			return err
		}
		for batch := range slices.Chunk(statements, perTransaction) {
			if err := s.exec(ctx, strings.Join(batch, ";\n")); err != nil {
				return err
			}
		}
	}
	return nil
}
