package binding_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/databases/localserver"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// A fuse lets a replica do so many things to the world outside, and then nothing more, as if it had been killed.
type fuse struct{ left atomic.Int64 }

var errKilled = errors.New("the replica is dead")

func (f *fuse) burn() error {
	if f.left.Add(-1) < 0 {
		return errKilled
	}
	return nil
}

type fusedConn struct {
	net.Conn
	fuse *fuse
}

func (c fusedConn) Write(data []byte) (int, error) {
	if err := c.fuse.burn(); err != nil {
		return 0, errors.Join(err, c.Close())
	}
	return c.Conn.Write(data)
}

type fusedTransport struct {
	http.RoundTripper
	fuse *fuse
}

func (t fusedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method != http.MethodGet && strings.HasPrefix(r.URL.Path, "/api/") && t.fuse.burn() != nil || t.fuse.left.Load() < 0 {
		return nil, errKilled
	}
	return t.RoundTripper.RoundTrip(r)
}

// crashes sends a request to a replica that dies after so many writes to git, CredHub and the database. It reports whether it did die.
func (s *site) crashes(after int64, request func(*brokertest.Replica)) bool {
	f := &fuse{}
	f.left.Store(after)
	defer s.Fault(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		isPush := r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "git-receive-pack")
		if isPush && f.burn() != nil || f.left.Load() < 0 {
			http.Error(w, errKilled.Error(), http.StatusForbidden)
			return
		}
		git.ServeHTTP(w, r)
	})()
	request(s.Idle(s.configure, func(o *broker.Options) {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM([]byte(s.credHub.CACert()))
		o.Transport = fusedTransport{&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}, f}
		o.Director(broker.DefaultDirector).Dial = func(ctx context.Context, _, address string) (net.Conn, error) {
			conn, err := s.server.Dial(ctx, address)
			return fusedConn{conn, f}, err
		}
	}))
	return f.left.Load() < 0
}

// atEachPoint calls crash with ever more writes allowed, until the replica survives.
func atEachPoint(t *testing.T, crash func(after int64, id string) (died bool)) {
	after := int64(0)
	for crash(after, fmt.Sprint("b", after)) {
		after++
	}
	if after < 8 {
		t.Errorf("the request made only %d writes", after)
	}
}

func TestACrashInABindLeavesNoUserThatThePlatformDoesNotKnow(t *testing.T) {
	s := newSite(t, localserver.PostgreSQL)
	first := s.binds("i1", "first")
	atEachPoint(t, func(after int64, id string) bool {
		died := s.crashes(after, func(r *brokertest.Replica) { r.Bind("i1", id) })
		if after%2 == 0 { // Kubernetes asks again, and Cloud Foundry cleans up
			answer := s.Bind("i1", id)
			s.Must(s.runs(s.appOf(answer), "SELECT 1"))
			s.hasOnly(first, s.appOf(answer))
		}
		if status := s.Unbind("i1", id).Status; status != http.StatusOK && status != http.StatusGone {
			t.Fatalf("after %d writes the unbind got %d", after, status)
		}
		s.hasOnly(first)
		return died
	})
}

func TestACrashInAnUnbindIsFinishedWithNoRequest(t *testing.T) {
	s := newSite(t, localserver.PostgreSQL)
	atEachPoint(t, func(after int64, id string) bool {
		a := s.binds("i1", id)
		died := s.crashes(after, func(r *brokertest.Replica) { r.Unbind("i1", id) })
		if after == 0 { // git has not heard of it, and the platform still has the binding
			s.hasOnly(a)
			s.Unbind("i1", id).Is(http.StatusOK)
		}
		s.Pass(5 * time.Minute)
		s.repairs()
		s.hasOnly()
		return died
	})
}

// holdsPush lets the nth push of a request wait while something else happens.
func (s *site) holdsPush(n int64, request, meanwhile func()) {
	var pushes atomic.Int64
	defer s.Fault(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "git-receive-pack") && pushes.Add(1) == n {
			meanwhile()
		}
		git.ServeHTTP(w, r)
	})()
	request()
}

func TestABindThatAnUnbindOvertakesLeavesNothing(t *testing.T) {
	s := newSite(t, localserver.PostgreSQL)
	other := s.Idle(s.configure)
	var later brokertest.Response
	s.holdsPush(2, func() { s.Bind("i1", "b").Is(http.StatusUnprocessableEntity, "being removed") }, func() {
		other.Unbind("i1", "b")
		later = other.Bind("i1", "b")
	})
	s.hasOnly(s.appOf(later.Is(http.StatusCreated)))
}

func TestAPendingBindIsRemovedOnlyIfNoAppCanHaveIt(t *testing.T) {
	s := newSite(t, localserver.PostgreSQL)
	var pending *record.Binding
	var a app
	s.holdsPush(2, func() { a = s.binds("i1", "b") }, func() { pending, _ = s.Reader.Binding(s.Tip(s.Templates), "i1", "b") })
	restore := func(binding record.Binding) {
		var edits templates.Edits
		s.Must(edits.PutBinding(&binding))
		change := gitstore.Change{Message: "Restore"}
		repos.AddEdits(&change, edits)
		s.Push(s.Templates, change)
	}
	abandoned := *pending
	abandoned.BindingID, abandoned.User, abandoned.Secret = "abandoned", pending.User+"x", pending.Secret+"x"
	restore(*pending)
	restore(abandoned)
	s.Pass(5 * time.Minute)
	s.repairs()
	s.hasOnly(a)
	s.finds()
}
