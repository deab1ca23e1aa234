package databases

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/text/secure/precis"
)

// PostgreSQL's error codes, and classes of them.
const (
	pgUniqueViolation       = "23505"
	pgClassLogin            = "28"
	pgRoleInUse             = "2BP01"
	pgNoDatabase            = "3D000"
	pgDeadlock              = "40P01"
	pgInsufficientPrivilege = "42501"
	pgNoObject              = "42704"
	pgDuplicateObject       = "42710"
	pgNoTable               = "42P01"
	pgDuplicateDatabase     = "42P04"
	pgObjectInUse           = "55006"
	pgLockTimeout           = "55P03"
	pgInternal              = "XX000"
)

type postgresSession struct{ conn *pgconn.PgConn }

func openPostgres(ctx context.Context, socket net.Conn, s Server, secure *tls.Config, database string) (session, error) {
	// These keys keep the PG variables of Epoq's environment from having a say.
	config, err := pgconn.ParseConfig("host=127.0.0.1 port=5432 user=- password=- sslmode=disable sslnegotiation=postgres " +
		"connect_timeout=0 target_session_attrs=any channel_binding=prefer")
	if err != nil {
		return nil, err
	}
	config.User, config.Password, config.Database, config.TLSConfig = s.Username, s.Password, database, secure
	var dialed atomic.Bool
	config.DialFunc = func(context.Context, string, string) (net.Conn, error) {
		if dialed.Swap(true) {
			return nil, net.ErrClosed // pgx dials again to cancel a statement, which lock_timeout ends anyway
		}
		return socket, nil
	}
	// What a client sends outranks what the owner of a database has set for it. The admin works in
	// tenants' databases, and must run none of their functions, settings or event triggers.
	config.RuntimeParams = map[string]string{
		"application_name":              "epoq",
		"search_path":                   "pg_catalog, pg_temp",
		"role":                          "none",
		"client_encoding":               "UTF8",
		"standard_conforming_strings":   "on",
		"default_transaction_read_only": "off",
		"default_transaction_isolation": "read committed",
		"local_preload_libraries":       "",
		"session_replication_role":      "replica", // event triggers do not fire
		"statement_timeout":             "0",
		"lock_timeout":                  "500ms",
		"jit":                           "off",
	}
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return nil, postgresLoginError(err)
	}
	opened := postgresSession{conn}
	if conn.ParameterStatus("is_superuser") != "on" {
		opened.logOut(ctx)
		return nil, fmt.Errorf("%w: %q must be a superuser", ErrLoginRefused, s.Username)
	}
	return opened, nil
}

func postgresLoginError(err error) error {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		switch {
		case strings.HasPrefix(refusal.Code, pgClassLogin):
			return fmt.Errorf("%w: %w", ErrLoginRefused, refusal)
		case refusal.Code == pgNoDatabase:
			return fmt.Errorf("%w: %w", ErrNoDatabase, refusal)
		case refusal.Code == pgLockTimeout: // the database is being dropped
			return fmt.Errorf("%w: %w", ErrBusy, refusal)
		case refusal.Code == pgInsufficientPrivilege: // to set session_replication_role
			return fmt.Errorf("%w: the admin must be a superuser: %w", ErrLoginRefused, refusal)
		}
		return unreachable(refusal)
	}
	if strings.Contains(err.Error(), "server refused TLS connection") {
		return errOffersNoTLS
	}
	// pgx's own words name the placeholder of an address that it was given.
	_, cause, _ := strings.Cut(err.Error(), "(127.0.0.1): ")
	return unreachable(hiddenError{cmp.Or(cause, err.Error()), err})
}

// exec runs its statements, if there are several, in one transaction.
func (s postgresSession) exec(ctx context.Context, statements string) error {
	return s.classify(s.conn.Exec(ctx, statements).Close())
}

func (s postgresSession) rows(ctx context.Context, query string) ([][]string, error) {
	result := s.conn.ExecParams(ctx, query, nil, nil, nil, nil).Read()
	if result.Err != nil {
		return nil, s.classify(result.Err)
	}
	rows := make([][]string, len(result.Rows))
	for i, row := range result.Rows {
		for _, value := range row {
			rows[i] = append(rows[i], string(value))
		}
	}
	return rows, nil
}

func (s postgresSession) logOut(ctx context.Context) { _ = s.conn.Close(ctx) }

func (s postgresSession) classify(err error) error {
	if err == nil {
		return nil
	}
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || s.conn.IsClosed() {
		return unreachable(err)
	}
	if lostARace(refusal) {
		return fmt.Errorf("%w: %w", ErrBusy, err)
	}
	return err
}

// lostARace reports whether another session holds, or has just made, changed or dropped, what a
// statement is about. The work looks before it acts, so its next attempt goes by what is there then.
func lostARace(err *pgconn.PgError) bool {
	switch err.Code {
	case pgLockTimeout, pgDeadlock, pgObjectInUse, pgUniqueViolation, pgDuplicateObject, pgDuplicateDatabase, pgNoObject, pgNoTable:
		return true
	case pgInternal:
		return strings.Contains(err.Message, "concurrently") || strings.Contains(err.Message, "could not find tuple") ||
			strings.Contains(err.Message, "cache lookup failed")
	}
	return false
}

func hasPostgresCode(err error, code string) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Code == code
}

func pgName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// pgText relies on standard_conforming_strings.
func pgText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// scramVerifier returns a password as PostgreSQL stores it (RFC 5803), so that no statement, and
// no log of statements, has the password itself.
func scramVerifier(password string) (string, error) {
	const iterations = 4096
	// Clients normalise a password where they can, and otherwise take it as it is.
	if normal, err := precis.OpaqueString.String(password); err == nil {
		password = normal
	}
	salt := []byte(rand.Text())
	salted, err := pbkdf2.Key(sha256.New, password, salt, iterations, sha256.Size)
	if err != nil {
		return "", err
	}
	key := func(purpose string) []byte {
		mac := hmac.New(sha256.New, salted)
		mac.Write([]byte(purpose))
		return mac.Sum(nil)
	}
	stored := sha256.Sum256(key("Client Key"))
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("SCRAM-SHA-256$%d:%s$%s:%s", iterations, encode(salt), encode(stored[:]), encode(key("Server Key"))), nil
}
