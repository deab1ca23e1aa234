// Package databases makes and removes users and databases on PostgreSQL, MySQL and MariaDB servers.
// It needs at least PostgreSQL 13, MySQL 8.0 or MariaDB 10.4.
//
// Replicas share no lock, so each step looks before it acts, and starts again if another session was
// in the way. A user is made unable to log in, and is let in by a second step, so a replica that is late
// cannot leave a login that works. A removal first marks the account in a way that the second step does
// not undo, then ends its sessions and waits until they are gone, and only then drops it.
package databases

import (
	"context"
	"errors"
	"net"
	"strconv"
)

// Prefix starts the name of every user and role that Epoq makes, and of every database that it may drop.
const Prefix = "epoq_"

// Driver names a kind of server.
type Driver string

// The drivers. MySQL is also the one for MariaDB.
const (
	Postgres Driver = "postgres"
	MySQL    Driver = "mysql"
)

// The failures that a caller can tell apart with [errors.Is]. No error holds a password.
var (
	ErrUnreachable  = errors.New("the server cannot be reached, or does not answer")
	ErrLoginRefused = errors.New("the server refuses the admin's login")
	ErrUntrusted    = errors.New("the server has no certificate that is trusted")
	ErrBusy         = errors.New("another session holds a lock")
	ErrNoDatabase   = errors.New("there is no such database")
	ErrNoUser       = errors.New("there is no such user")
)

// Server is where a server listens, and its admin's login.
type Server struct {
	Driver             Driver
	Host               string
	Port               int
	Username, Password string
	// CACert verifies that the server is Host. If it is empty, the system's roots do.
	CACert string
	NoTLS  bool
}

// Address returns "host:port".
func (s Server) Address() string { return net.JoinHostPort(s.Host, strconv.Itoa(s.Port)) }

// String leaves out the login.
func (s Server) String() string { return string(s.Driver) + " at " + s.Address() }

// Dialer connects to "host:port", where the host is not yet resolved. Nil means the network's own.
type Dialer func(ctx context.Context, address string) (net.Conn, error)

// Database is one database on a server.
type Database struct {
	Name string
	// Owner is optional: a role that already owns the data, and keeps its access to it.
	// Only PostgreSQL needs it, since MySQL's tables have no owners.
	Owner string
}

// User is a login with rights on one database. Its name starts with [Prefix].
type User struct {
	Name, Password string
	ReadOnly       bool
}

// Admin acts on one server. Every method is idempotent, is safe when several replicas call it at
// once, and ends with its context.
type Admin interface {
	// Ping checks that the server answers, and accepts the admin.
	Ping(ctx context.Context) error
	// CreateDatabase makes the database if it is missing, closed to the users of every other.
	CreateDatabase(ctx context.Context, db Database) error
	// DropDatabase drops a database whose name starts with [Prefix], with its sessions, users and roles.
	DropDatabase(ctx context.Context, db Database) error
	// Databases returns the names that start with [Prefix], sorted.
	Databases(ctx context.Context) ([]string, error)
	// CreateUser makes a user with its rights and password, but unable to log in. A repeat leaves
	// a login that is allowed. It returns [ErrNoDatabase] if the database is missing.
	CreateUser(ctx context.Context, db Database, user User) error
	// AllowLogin lets a user log in. After RemoveUser it returns [ErrNoUser], and revives nothing.
	AllowLogin(ctx context.Context, name string) error
	// RemoveUser ends a user's logins and open sessions, and loses nothing that the user made.
	// It succeeds if the user or the database is not there.
	RemoveUser(ctx context.Context, db Database, name string) error
	// Users returns the names of Epoq's users of the database that can log in, sorted.
	Users(ctx context.Context, db Database) ([]string, error)
}
