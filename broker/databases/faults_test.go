package databases_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/epoq-broker/epoq/broker/databases"
	"github.com/epoq-broker/epoq/broker/databases/localserver"
	"github.com/epoq-broker/epoq/broker/databases/localserver/servertest"
)

func TestErrorsTellWhatIsWrongWithALogin(t *testing.T) {
	onEveryEngine(t, func(w world) {
		ordinary := w.writer(w.database()).User
		_, old := oldDatabase(w)
		for name, c := range map[string]struct {
			change func(s *databases.Server)
			want   error
		}{
			"a name in the certificate": {func(s *databases.Server) { s.Host = servertest.Host }, nil},
			"no TLS":                    {func(s *databases.Server) { s.NoTLS, s.CACert = true, "" }, nil},
			"another name":              {func(s *databases.Server) { s.Host = "other.epoq.invalid" }, databases.ErrUntrusted},
			"the system's roots":        {func(s *databases.Server) { s.CACert = "" }, databases.ErrUntrusted},
			"a CA that is none":         {func(s *databases.Server) { s.CACert = "text" }, databases.ErrUntrusted},
			"a wrong password":          {func(s *databases.Server) { s.Password = ordinary.Password }, databases.ErrLoginRefused},
			"no admin":                  {func(s *databases.Server) { s.Username, s.Password = old.Name, old.Password }, databases.ErrLoginRefused},
		} {
			server := w.server.Server
			c.change(&server)
			err := new(databases.Pool).Admin(server, func(ctx context.Context, address string) (net.Conn, error) {
				if address != server.Address() {
					w.Errorf("%s: dialled %s", name, address)
				}
				return w.server.Dial(ctx, address)
			}).Ping(w.ctx)
			if !errors.Is(err, c.want) || errors.Is(err, databases.ErrUnreachable) {
				w.Errorf("%s: got %v, want %v", name, err, c.want)
			}
			if err != nil && strings.Contains(err.Error(), server.Password) {
				w.Errorf("%s: %v has the password", name, err)
			}
		}
	})
}

func TestTheRightsThatTheManualListsAreEnough(t *testing.T) {
	on(t, func(w world) {
		server, root := w.server.Server, w.root("")
		server.Username, server.Password = "admin"+unique(), "least"
		rights := "SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, REFERENCES, INDEX, ALTER, CREATE TEMPORARY TABLES, LOCK TABLES, EXECUTE, " +
			"CREATE VIEW, SHOW VIEW, CREATE ROUTINE, ALTER ROUTINE, EVENT, TRIGGER, CREATE USER, "
		if w.server.Engine == localserver.MariaDB {
			rights += "DELETE HISTORY, CONNECTION ADMIN"
		} else {
			rights += "CONNECTION_ADMIN"
		}
		root.does("CREATE USER "+server.Username+" IDENTIFIED BY 'least'", "GRANT "+rights+" ON *.* TO "+server.Username+" WITH GRANT OPTION")
		w.admin = new(databases.Pool).Admin(server, nil)
		w.fails(w.admin.Ping(w.ctx), "PROCESS")

		root.does("GRANT PROCESS ON *.* TO " + server.Username)
		db := w.database()
		user := w.writer(db)
		w.must(w.admin.RemoveUser(w.ctx, db, user.Name))
		user.isCutOff()
		w.must(w.admin.DropDatabase(w.ctx, db))
	}, localserver.MariaDB, localserver.MySQL)
}

// A socket has no deadlines, like one through a jumpbox.
type socket struct {
	net.Conn
	sockets *sockets
	once    sync.Once
}

func (*socket) SetDeadline(time.Time) error { return errors.ErrUnsupported }

func (s *socket) Write(data []byte) (int, error) {
	if s.sockets.hung.Load() {
		return len(data), nil
	}
	return s.Conn.Write(data)
}

func (s *socket) Close() error {
	s.once.Do(func() { s.sockets.open.Add(-1) })
	return s.Conn.Close()
}

// sockets counts the connections to a server, and can make it hang.
type sockets struct {
	next databases.Dialer
	open atomic.Int32
	hung atomic.Bool
}

func (s *sockets) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := s.next(ctx, address)
	if err != nil {
		return nil, err
	}
	s.open.Add(1)
	return &socket{Conn: conn, sockets: s}, nil
}

func TestAServerThatIsDownOrSilentIsUnreachableByTheDeadline(t *testing.T) {
	for _, driver := range []databases.Driver{databases.Postgres, databases.MySQL} {
		for name, dial := range map[string]databases.Dialer{
			"down": func(context.Context, string) (net.Conn, error) { return nil, errors.New("connection refused") },
			"hanging up": func(context.Context, string) (net.Conn, error) {
				near, far := net.Pipe()
				return near, far.Close()
			},
			"silent": func(context.Context, string) (net.Conn, error) {
				near, far := net.Pipe()
				go func() { _, _ = io.Copy(io.Discard, far) }()
				return near, nil
			},
		} {
			synctest.Test(t, func(t *testing.T) {
				counted := &sockets{next: dial}
				admin := new(databases.Pool).Admin(databases.Server{Driver: driver, Host: servertest.Host, Port: 1, Username: "admin", Password: "secret"}, counted.dial)
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				var callers sync.WaitGroup
				for range 10 {
					callers.Go(func() {
						if err := admin.Ping(ctx); !errors.Is(err, databases.ErrUnreachable) || !strings.Contains(err.Error(), servertest.Host) || strings.Contains(err.Error(), "127.0.0.1") {
							t.Errorf("%s, %s: %v", driver, name, err)
						}
					})
				}
				synctest.Wait()
				if n := counted.open.Load(); n > 4 {
					t.Errorf("%s, %s: %d connections at once", driver, name, n)
				}
				callers.Wait()
				synctest.Wait()
				if n := counted.open.Load(); n > 0 {
					t.Errorf("%s, %s: %d connections are left", driver, name, n)
				}
			})
		}
	}
}

func TestAServerThatHangsHoldsUpNoOther(t *testing.T) {
	onEveryEngine(t, func(w world) {
		var pool databases.Pool
		route, other := &sockets{next: w.server.Dial}, w.server.Server
		other.Host = servertest.Host
		hanging := pool.Admin(other, route.dial)
		w.must(hanging.Ping(w.ctx))
		route.hung.Store(true)

		ctx, cancel := context.WithCancel(w.ctx)
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() { w.is(hanging.Ping(ctx), databases.ErrUnreachable) })
		}
		w.until(func() bool { return route.open.Load() == 4 })
		w.must(pool.Admin(w.server.Server, nil).Ping(w.ctx))
		cancel()
		callers.Wait()
		route.hung.Store(false)
		w.must(hanging.Ping(w.ctx))
	})
}

func TestConnectionsAreFewAndShortLived(t *testing.T) {
	onEveryEngine(t, func(w world) {
		route := &sockets{next: w.server.Dial}
		admin := new(databases.Pool).Admin(w.server.Server, route.dial)
		var group errgroup.Group
		for range 32 {
			group.Go(func() error { return admin.Ping(w.ctx) })
		}
		w.must(group.Wait())
		if n := route.open.Load(); n > 4 {
			w.Errorf("%d connections", n)
		}
		w.until(func() bool { return route.open.Load() == 0 })
	})
}

func TestAConnectionThatWasLostWhileIdleIsReplaced(t *testing.T) {
	onEveryEngine(t, func(w world) {
		var last net.Conn
		admin := new(databases.Pool).Admin(w.server.Server, func(ctx context.Context, address string) (conn net.Conn, err error) {
			last, err = w.server.Dial(ctx, address)
			return last, err
		})
		w.must(admin.Ping(w.ctx))
		w.must(last.Close())
		w.must(admin.Ping(w.ctx))
	})
}

func TestAnOpenTransactionHoldsUpOnlyTheTakeoverOfItsTables(t *testing.T) {
	on(t, func(w world) {
		db, login := oldDatabase(w)
		old := w.logIn(login, db.Name)
		old.does("CREATE TABLE t (n int)", "BEGIN", "SELECT * FROM t")
		ctx, cancel := context.WithCancel(w.ctx)
		ended := make(chan error)
		go func() { ended <- w.admin.CreateUser(ctx, db, newUser()) }()
		// A second attempt shows that the first has given up.
		attempts, root := map[string]bool{}, w.root("")
		w.until(func() bool {
			attempts[root.value("SELECT coalesce(max(query_start)::text, '') FROM pg_stat_activity WHERE wait_event = 'relation' AND datname = $1", db.Name)] = true
			delete(attempts, "")
			return len(attempts) > 1
		})
		cancel()
		w.is(<-ended, databases.ErrBusy)

		old.does("COMMIT")
		w.writer(db)
		old.does("BEGIN", "LOCK TABLE t")
		w.must(w.admin.RemoveUser(w.ctx, db, w.writer(db).Name))
	}, localserver.PostgreSQL)
}
