// Package localserver runs a real database server in a temporary directory, on loopback and with TLS,
// for the demo, the benchmark and tests. The server's programs must be installed.
//
// It takes postgres, mariadbd and mysqld from the PATH, or from where Debian puts them. The tests
// of backups also need each server's client programs beside it. To try other versions:
//
//	PATH=/path/to/postgresql/bin:/path/to/mysql/bin:$PATH go test ./broker/databases
package localserver

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/epoq-broker/epoq/broker/databases"
)

// ErrNotInstalled means that an engine's programs were not found.
var ErrNotInstalled = errors.New("is not installed")

const (
	loopback  = "127.0.0.1"
	startTime = 3 * time.Minute
	stopTime  = 20 * time.Second
)

// Options say how a server differs from the usual. The zero value is fine.
type Options struct {
	// Names are what the certificate is valid for, besides 127.0.0.1 and localhost. They may have wildcards.
	Names []string
	// Flags are added to the server's command line.
	Flags []string
	// LogStatements puts every statement into the log.
	LogStatements bool
}

// Server is a running server.
type Server struct {
	// Server has the address, the CA, and the login of an admin with every right.
	databases.Server
	Engine Engine
	// Clients is the directory that has the engine's client programs, if they are installed.
	Clients string

	dir     directory
	process *os.Process
	exited  chan struct{}
}

// Start returns once the server accepts its admin. The caller must call Stop.
// If the caller is root, the server runs as nobody.
func Start(ctx context.Context, engine Engine, options Options) (*Server, error) {
	program, err := engine.find()
	if err != nil {
		return nil, err
	}
	dir, err := newDirectory()
	if err != nil {
		return nil, err
	}
	s := &Server{Engine: engine, Clients: filepath.Join(filepath.Dir(program), "..", "bin"), dir: dir}
	s.Server = databases.Server{Driver: engine.Driver(), Host: loopback, Username: "epoq", Password: rand.Text()}
	ctx, cancel := context.WithTimeout(ctx, startTime)
	defer cancel()
	if err := s.start(ctx, program, options); err != nil {
		return nil, errors.Join(fmt.Errorf("starting %s: %w", engine, err), s.Stop())
	}
	return s, nil
}

func (s *Server) start(ctx context.Context, program string, options Options) (err error) {
	if s.CACert, err = writeCertificate(s.dir, options.Names); err != nil {
		return err
	}
	prepare := s.prepareMySQL
	if s.Engine == PostgreSQL {
		prepare = s.preparePostgres
	}
	flags, err := prepare(ctx, program, options)
	if err != nil {
		return err
	}
	if s.Port, err = freePort(); err != nil {
		return err
	}
	flags = append(flags, fmt.Sprintf("--port=%d", s.Port))
	if err := s.launch(s.dir.command(context.WithoutCancel(ctx), program, append(flags, options.Flags...)...)); err != nil {
		return err
	}
	return s.awaitAdmin(ctx)
}

func (s *Server) launch(cmd *exec.Cmd) error {
	if err := s.dir.write(logFile, ""); err != nil {
		return err
	}
	log, err := os.OpenFile(s.dir.file(logFile), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	cmd.Stdout, cmd.Stderr = log, log
	started, exited := make(chan error), make(chan struct{})
	go func() {
		runtime.LockOSThread() // to endWithCaller, the caller is the thread that has started the server
		defer close(exited)
		started <- cmd.Start()
		_ = cmd.Wait() // the log says why
	}()
	err = <-started
	s.process, s.exited = cmd.Process, exited
	return errors.Join(err, log.Close())
}

func (s *Server) awaitAdmin(ctx context.Context) error {
	admin := new(databases.Pool).Admin(s.Server, nil)
	for {
		err := admin.Ping(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(25 * time.Millisecond):
			continue
		case <-s.exited:
			err = errors.New("it has exited")
		case <-ctx.Done():
		}
		log, logErr := s.Log()
		return errors.Join(fmt.Errorf("%w\n%s", err, log), logErr)
	}
}

// freePort looks below the ports that the system hands out, so that none takes it while the server starts.
func freePort() (port int, err error) {
	for range 100 {
		port = 20000 + mathrand.N(12000)
		var listener net.Listener
		if listener, err = net.Listen("tcp", net.JoinHostPort(loopback, strconv.Itoa(port))); err == nil {
			return port, listener.Close()
		}
	}
	return 0, err
}

// Stop ends the server, and deletes its data.
func (s *Server) Stop() error {
	if s.process != nil {
		// Neither waits to save anything. PostgreSQL must live to end its own children.
		signal := syscall.SIGKILL
		if s.Engine == PostgreSQL {
			signal = syscall.SIGQUIT
		}
		if err := s.process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
			return err
		}
		select {
		case <-s.exited:
		case <-time.After(stopTime):
			return fmt.Errorf("%s, process %d in %s, has not stopped", s.Engine, s.process.Pid, s.dir.path)
		}
	}
	return os.RemoveAll(s.dir.path)
}

// Log returns what the server has logged.
func (s *Server) Log() (string, error) {
	log, err := os.ReadFile(s.dir.file(logFile))
	return string(log), err
}

// Dial is a [databases.Dialer] that leads to this server, whatever the address.
func (s *Server) Dial(ctx context.Context, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", s.Address())
}

// Open returns a client of a database, as an app would have it, with TLS verified. Like
// [sql.Open], it does not connect yet.
func (s *Server) Open(username, password, database string) (*sql.DB, error) {
	secure, err := s.TLSConfig()
	if err != nil {
		return nil, err
	}
	if s.Engine == PostgreSQL {
		address := url.URL{Scheme: "postgres", Host: s.Address(), RawQuery: "sslmode=disable"}
		config, err := pgx.ParseConfig(address.String())
		if err != nil {
			return nil, err
		}
		config.User, config.Password, config.Database, config.TLSConfig = username, password, database, secure
		return stdlib.OpenDB(*config), nil
	}
	config := mysql.NewConfig()
	config.User, config.Passwd, config.DBName = username, password, database
	config.Net, config.Addr, config.TLS, config.Logger = "tcp", s.Address(), secure, &mysql.NopLogger{}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}
