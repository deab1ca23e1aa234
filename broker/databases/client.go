package databases

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/jpillora/backoff"
)

// A session is the admin, logged in. Its errors wrap ErrBusy if another session was in the way,
// and ErrUnreachable if the connection is lost.
type session interface {
	exec(ctx context.Context, statement string) error
	rows(ctx context.Context, query string) ([][]string, error)
	logOut(ctx context.Context)
}

// An opener logs in over a socket. With no TLS configuration it does so in clear.
type opener func(ctx context.Context, socket net.Conn, s Server, secure *tls.Config, database string) (session, error)

// A connection is a session with the socket under it. Closing the socket is what ends a wait,
// since a socket through a jumpbox has no deadlines.
type connection struct {
	session  session
	socket   net.Conn
	database string
	expiry   *time.Timer // while it is idle
}

func (c *connection) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel() // closes the socket
	closeWith(ctx, c.socket)
	c.session.logOut(ctx)
}

func closeWith(ctx context.Context, socket net.Conn) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = socket.Close() })
}

// A client runs a driver's work on the connections of a pool.
type client struct {
	pool   *Pool
	server Server
	dial   Dialer
	open   opener
}

// run does idempotent work in a database. While another session is in the way it tries again,
// and lets other callers have the connection in between.
func (c client) run(ctx context.Context, database string, work func(session) error) error {
	pause := backoff.Backoff{Min: 5 * time.Millisecond, Max: time.Second, Jitter: true}
	var busy error
	for {
		err := c.runOnce(ctx, database, work)
		if errors.Is(err, ErrBusy) {
			busy = err
			err = sleep(ctx, pause.Duration())
			if err == nil {
				continue
			}
		}
		if err != nil && busy != nil && ctx.Err() != nil {
			return fmt.Errorf("%w: %w", busy, ctx.Err())
		}
		return err
	}
}

func (c client) runOnce(ctx context.Context, database string, work func(session) error) error {
	conn, err := c.pool.take(ctx, c.server, database)
	if err != nil {
		return unreachable(err)
	}
	defer func() { c.pool.giveBack(c.server, conn) }()

	if conn != nil {
		conn, err = use(ctx, conn, work)
		// The server may have closed an idle connection, and accept a new one.
		if !errors.Is(err, ErrUnreachable) || ctx.Err() != nil {
			return err
		}
	}
	conn, err = c.connect(ctx, database)
	if err != nil {
		return err
	}
	conn, err = use(ctx, conn, work)
	return err
}

// use does the work, and returns the connection if it is still good.
func use(ctx context.Context, conn *connection, work func(session) error) (*connection, error) {
	stop := closeWith(ctx, conn.socket)
	err := work(conn.session)
	if stop() && !errors.Is(err, ErrUnreachable) {
		return conn, err
	}
	go conn.close()
	if err != nil && ctx.Err() != nil {
		return nil, unreachable(ctx.Err())
	}
	return nil, err
}

func (c client) connect(ctx context.Context, database string) (*connection, error) {
	secure, err := c.server.TLSConfig()
	if err != nil {
		return nil, err
	}
	socket, err := c.dialSocket(ctx)
	if err != nil {
		return nil, unreachable(err)
	}
	defer closeWith(ctx, socket)()
	s, err := c.open(ctx, socket, c.server, secure, database)
	if err == nil {
		return &connection{session: s, socket: socket, database: database}, nil
	}
	_ = socket.Close() // the login's error says more
	if ctx.Err() != nil {
		return nil, unreachable(ctx.Err())
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return nil, fmt.Errorf("%w: %w", ErrUntrusted, untrusted.Err)
	}
	return nil, err
}

func (c client) dialSocket(ctx context.Context) (net.Conn, error) {
	if c.dial != nil {
		return c.dial(ctx, c.server.Address())
	}
	return new(net.Dialer).DialContext(ctx, "tcp", c.server.Address())
}

// list runs one query that returns names.
func (c client) list(ctx context.Context, database, query string) (names []string, err error) {
	err = c.run(ctx, database, func(s session) error {
		names, err = column(ctx, s, query)
		return err
	})
	return names, err
}

// TLSConfig returns what verifies the server, or nil with NoTLS.
func (s Server) TLSConfig() (*tls.Config, error) {
	if s.NoTLS {
		return nil, nil
	}
	config := &tls.Config{ServerName: s.Host, MinVersion: tls.VersionTLS12}
	if s.CACert == "" {
		return config, nil
	}
	config.RootCAs = x509.NewCertPool()
	if !config.RootCAs.AppendCertsFromPEM([]byte(s.CACert)) {
		return nil, fmt.Errorf("%w: the CA is not a certificate in PEM", ErrUntrusted)
	}
	return config, nil
}

var errOffersNoTLS = fmt.Errorf("%w: it does not offer TLS", ErrUntrusted)

func unreachable(cause error) error { return fmt.Errorf("%w: %w", ErrUnreachable, cause) }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// column returns the first value of each row.
func column(ctx context.Context, s session, query string) ([]string, error) {
	rows, err := s.rows(ctx, query)
	var values []string
	for _, row := range rows {
		values = append(values, row[0])
	}
	return values, err
}

// exists reports whether a query returns a row.
func exists(ctx context.Context, s session, query string) (bool, error) {
	rows, err := s.rows(ctx, query)
	return len(rows) > 0, err
}

// require returns the error `missing` unless a query returns a row.
func require(ctx context.Context, s session, query string, missing error) error {
	found, err := exists(ctx, s, query)
	if err != nil {
		return err
	}
	if !found {
		return missing
	}
	return nil
}

// execEach runs statements one by one, and stops at the first that fails.
func execEach(ctx context.Context, s session, statements ...string) error {
	for _, statement := range statements {
		if err := s.exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
