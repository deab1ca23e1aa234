package databases

import (
	"context"
	"crypto/tls"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	gomysql "github.com/go-sql-driver/mysql"
)

// MySQL's and MariaDB's error numbers.
const (
	myDatabaseDenied   = 1044
	myAccessDenied     = 1045
	myUnknownCommand   = 1047 // a node of Galera that is not ready
	myShuttingDown     = 1053
	myNoSession        = 1094
	myKillDenied       = 1095
	myHostBlocked      = 1129
	myHostNotAllowed   = 1130
	myTableDenied      = 1142
	myLockTimeout      = 1205
	myDeadlock         = 1213
	myPrivilegeDenied  = 1227
	myUserFailed       = 1396
	myNoPassword       = 1698
	myMustChange       = 1820
	myPasswordExpired  = 1862
	myAccountLocked    = 3118
	myTLSRequired      = 3159
	myIsDefiner        = 4006
	mariaKilled        = 1927
	mariaAccountLocked = 4151
)

type mysqlSession struct {
	db   *sql.DB
	conn *sql.Conn
}

func openMySQL(ctx context.Context, socket net.Conn, s Server, secure *tls.Config, _ string) (session, error) {
	config := gomysql.NewConfig()
	config.User, config.Passwd, config.Net, config.Addr, config.TLS = s.Username, s.Password, "tcp", s.Address(), secure
	config.Logger = &gomysql.NopLogger{}
	config.DialFunc = func(context.Context, string, string) (net.Conn, error) { return socket, nil }
	connector, err := gomysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	conn, err := db.Conn(ctx)
	if err != nil {
		_ = db.Close() // it has no connection
		return nil, mysqlLoginError(err)
	}
	opened := mysqlSession{db, conn}
	// myText relies on the character set and the mode. Only MariaDB reads the comment.
	err = opened.exec(ctx, "SET NAMES utf8mb4, autocommit = 1, lock_wait_timeout = 1, sql_mode = '' /*M! , sql_mode = 'NO_AUTO_CREATE_USER' */")
	if err == nil {
		// This fails without the right PROCESS. The process list would leave out other users' sessions, and say nothing.
		err = opened.exec(ctx, "SHOW ENGINE MyISAM STATUS")
	}
	if err != nil {
		opened.logOut(ctx)
		return nil, mysqlLoginError(err)
	}
	return opened, nil
}

func mysqlLoginError(err error) error {
	if errors.Is(err, gomysql.ErrNoTLS) {
		return errOffersNoTLS
	}
	if hasMySQLNumber(err, myAccessDenied, myHostBlocked, myHostNotAllowed, myNoPassword, myMustChange, myPasswordExpired,
		myAccountLocked, myTLSRequired, mariaAccountLocked) {
		return fmt.Errorf("%w: %w", ErrLoginRefused, err)
	}
	if errors.Is(err, ErrUnreachable) || errors.Is(err, ErrLoginRefused) {
		return err
	}
	return unreachable(err)
}

func (s mysqlSession) exec(ctx context.Context, statement string) error {
	_, err := s.conn.ExecContext(ctx, statement)
	return classifyMySQL(err)
}

func (s mysqlSession) rows(ctx context.Context, query string) ([][]string, error) {
	result, err := s.conn.QueryContext(ctx, query)
	if err != nil {
		return nil, classifyMySQL(err)
	}
	var rows [][]string
	for result.Next() {
		row, err := scanText(result)
		if err != nil {
			return nil, errors.Join(err, result.Close())
		}
		rows = append(rows, row)
	}
	return rows, classifyMySQL(result.Err())
}

func scanText(result *sql.Rows) ([]string, error) {
	names, err := result.Columns()
	if err != nil {
		return nil, err
	}
	row := make([]string, len(names))
	var into []any
	for i := range row {
		into = append(into, &row[i])
	}
	return row, result.Scan(into...)
}

func (s mysqlSession) logOut(context.Context) { _, _ = s.conn.Close(), s.db.Close() }

func classifyMySQL(err error) error {
	if err == nil {
		return nil
	}
	if hasMySQLNumber(err, myLockTimeout, myDeadlock) {
		return fmt.Errorf("%w: %w", ErrBusy, err)
	}
	if hasMySQLNumber(err, myDatabaseDenied, myTableDenied, myPrivilegeDenied, myKillDenied) {
		return fmt.Errorf("%w: the admin lacks a right: %w", ErrLoginRefused, err)
	}
	if _, answered := errors.AsType[*gomysql.MySQLError](err); !answered || hasMySQLNumber(err, myUnknownCommand, myShuttingDown, mariaKilled) {
		return unreachable(err)
	}
	return err
}

func hasMySQLNumber(err error, numbers ...uint16) bool {
	refusal, ok := errors.AsType[*gomysql.MySQLError](err)
	return ok && slices.Contains(numbers, refusal.Number)
}

func myName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func myText(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(text) + "'"
}

func myAccount(user string) string { return myName(user) + "@`%`" }

// escapeWildcards makes the name of a database match only itself in a grant.
func escapeWildcards(name string) string {
	return strings.NewReplacer(`\`, `\\`, `_`, `\_`, `%`, `\%`).Replace(name)
}
