package binding_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// engine is an adapter with one binding, which is the file "user". It runs the file named as its subcommand first.
const engine = `cat >input
echo "$1" >>calls
[ -f "$1" ] && . "./$1"
case $1 in
create-binding)
  [ -f user ] && exit 49
  touch user
  echo '{"credentials": {"password": "made-by-'$$'", "n": 12345678901234567890}, "syslog_drain_url": "syslog://logs"}';;
delete-binding)
  rm user 2>/dev/null || exit 41;;
esac
`

// adapted is a replica with the instance i1, whose service has that adapter.
type adapted struct {
	*brokertest.Replica
	director *simulator.Director
	dir      string
	down     *atomic.Bool // the director's
}

func newAdapted(t *testing.T, settings ...string) adapted {
	// Before the test is parallel: a file cannot be run while another test's fork has it open for writing.
	a := adapted{dir: t.TempDir(), down: &atomic.Bool{}}
	err := os.WriteFile(filepath.Join(a.dir, "adapter"), []byte("#!/bin/sh\n"+engine), 0o700)
	w := brokertest.NewWorld(t)
	w.Must(err)
	a.director = w.Simulate(simulator.Options{})
	a.director.SetCredential("/simulator/d_i1/admin_password", "password", "admins-secret")
	w.Edit(brokertest.ServiceFile, "credentials: {", "adapter: engine\n"+strings.Join(settings, "\n")+"\n#")
	a.Replica = a.replicaIn(w)
	a.Ready("i1")
	return a
}

func (a adapted) replicaIn(w *brokertest.World) *brokertest.Replica {
	return w.Idle(brokertest.WithCredHub(a.director), withPlatformCredHub(a.director), func(o *broker.Options) {
		o.Adapters = map[string]broker.Adapter{"engine": {Command: filepath.Join(a.dir, "adapter")}}
		o.Director(broker.DefaultDirector).IPs = func(context.Context, string) (map[string][]string, error) {
			if a.down.Load() {
				return nil, errors.New("director unavailable")
			}
			return map[string][]string{"db": {"127.0.0.1"}}, nil
		}
		o.Director(broker.DefaultDirector).Manifest = func(context.Context, string) ([]byte, error) { return []byte(w.Manifest("i1")), nil }
	})
}

func (a adapted) write(name, text string) {
	a.Must(os.WriteFile(filepath.Join(a.dir, name), []byte(text), 0o600))
}

func (a adapted) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(a.dir, name))
	return string(text)
}

func (a adapted) fetch() brokertest.Response {
	return a.Send(http.MethodGet, brokertest.BindingPath("i1", "b1"), "")
}

// input returns what the last run was given.
func (a adapted) input(key string) map[string]string {
	var input map[string]map[string]string
	a.Must(json.Unmarshal([]byte(a.read("input")), &input))
	return input[key]
}

// is checks the runs so far, whether the engine has the binding, and whether git has.
func (a adapted) is(calls string, inEngine, inGit bool) {
	a.T.Helper()
	_, missing := os.Stat(filepath.Join(a.dir, "user"))
	stored, err := a.Reader.Binding(a.Tip(a.Templates), "i1", "b1")
	a.Must(err)
	got := strings.Join(strings.Fields(strings.ReplaceAll(a.read("calls"), "-binding", "")), " ")
	if got != calls || (missing == nil) != inEngine || (stored != nil) != inGit {
		a.T.Fatalf("got the runs %q, in the engine %t, in git %t; want %q, %t, %t", got, missing == nil, stored != nil, calls, inEngine, inGit)
	}
}

func TestAnAdaptersBinding(t *testing.T) {
	a := newAdapted(t)
	made := a.Bind("i1", "b1").Is(http.StatusCreated, "made-by-", "12345678901234567890", "syslog://logs")
	input := a.input("create_binding")
	a.Contains(input["secrets"], `{"((admin_password))":"admins-secret"}`)
	a.Contains(input["request_parameters"], `"parameters":{}`, `"app_guid":"app1"`)
	a.Contains(input["manifest"], "name: d_i1")

	a.down.Store(true)
	a.replicaIn(a.World).Bind("i1", "b1").Is(http.StatusOK, made.Field("credentials"), "syslog://logs")
	a.Sync()
	a.fetch().Is(http.StatusOK, made.Field("credentials"), "syslog://logs")
	a.Bind("i1", "b1", brokertest.Parameters(`{"role":"reader"}`)).Is(http.StatusConflict)
	a.Bind("i1", "b2").Is(http.StatusBadGateway)
	a.down.Store(false)
	a.is("create", true, true)

	a.write("delete-binding", "cat kept; exit 1")
	a.write("kept", made.Field("credentials"))
	a.Lacks(a.Unbind("i1", "b1").Is(http.StatusBadGateway, "may still work", "[secret]").Text, "made-by-")
	a.write("delete-binding", "")
	a.Unbind("i1", "b1").Is(http.StatusOK)
	a.Contains(a.input("delete_binding")["request_parameters"], `{"plan_id":"small","service_id":"db-service"}`)
	a.Unbind("i1", "b1").Is(http.StatusGone)
	a.is("create delete delete", false, false)
	a.Lacks(a.Log.String()+a.Git(brokertest.TemplatesRepo, "log", "-p"), "made-by-", "admins-secret")
}

func TestAnAdaptersBindingAsAReference(t *testing.T) {
	a := newAdapted(t, "credhub_ref: true")
	a.Lacks(a.Bind("i1", "b1").Is(http.StatusCreated, "credhub-ref").Text, "made-by-")
	a.Lacks(a.fetch().Is(http.StatusOK, "credhub-ref", "syslog://logs").Text, "made-by-")
	a.Unbind("i1", "b1").Is(http.StatusOK)
	a.is("create delete", false, false)
}

func TestAFailedCreateBindingIsUndoneIfItMayHaveMadeSomething(t *testing.T) {
	a := newAdapted(t)
	for _, c := range []struct {
		script, says, calls string
		status              int
	}{
		{"exit 42", "RequiresApp", "create", http.StatusUnprocessableEntity},
		{"exit 10", "not set up correctly", "create", http.StatusBadRequest},
		{"exit 1", "exited with 1", "create delete", http.StatusBadGateway},
		{"touch user; echo made-by-me; exit 0", "not one JSON object", "create delete", http.StatusBadGateway},
		{"touch user; echo too many, admins-secret; cat input >&2; exit 1", "too many, [secret]", "create delete", http.StatusBadGateway},
	} {
		a.write("calls", "")
		a.write("create-binding", c.script)
		a.Bind("i1", "b1", brokertest.Parameters(`{"note":"tenants-text","password":"pw1"}`)).Is(c.status, c.says)
		a.is(c.calls, false, false)
	}
	a.Contains(a.Log.String(), "create_binding")
	a.Lacks(a.Log.String(), "admins-secret", "tenants-text", "pw1", "made-by-")

	a.write("calls", "")
	a.write("create-binding", "")
	a.write("user", "another broker's")
	a.Bind("i1", "b1").Is(http.StatusConflict)
	a.is("create", true, false)
}

// crash sends a bind of which only the first commit lands, so that the broker can neither complete nor undo it.
func (a adapted) crash(credHubStores bool) {
	if !credHubStores {
		a.director.Inject(simulator.Fault{At: simulator.CredHubRequest, Match: "PUT", Times: 1, Status: http.StatusInternalServerError})
	}
	var pushes atomic.Int32
	defer a.Fault(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/git-receive-pack") && pushes.Add(1) > 1 {
			http.Error(w, "no", http.StatusForbidden)
			return
		}
		git.ServeHTTP(w, r)
	})()
	if answer := a.replicaIn(a.World).Bind("i1", "b1"); answer.Status < http.StatusInternalServerError {
		a.T.Fatalf("the bind got %d", answer.Status)
	}
	a.is("create", true, true)
	a.Sync()
}

func TestAfterACrashCreateBindingIsNotRunAgain(t *testing.T) {
	t.Run("a repeat gets what CredHub has", func(t *testing.T) {
		a := newAdapted(t)
		a.crash(true)
		a.Bind("i1", "b1").Is(http.StatusUnprocessableEntity, "ConcurrencyError")
		a.fetch().Is(http.StatusNotFound)
		a.Pass(time.Minute)
		a.Bind("i1", "b1").Is(http.StatusCreated, "made-by-")
		a.is("create", true, true)
	})
	t.Run("a repeat undoes what CredHub has not", func(t *testing.T) {
		a := newAdapted(t)
		a.crash(false)
		a.Pass(time.Minute)
		a.Bind("i1", "b1").Is(http.StatusBadGateway, "interrupted")
		a.is("create delete", false, false)
		a.Bind("i1", "b1").Is(http.StatusCreated)
	})
	t.Run("an unbind waits until the adapter must have ended", func(t *testing.T) {
		a := newAdapted(t)
		a.crash(false)
		a.Unbind("i1", "b1").Is(http.StatusUnprocessableEntity, "ConcurrencyError")
		a.is("create", true, true)
		a.Pass(time.Minute)
		a.Unbind("i1", "b1").Is(http.StatusOK)
		a.is("create delete", false, false)
	})
	t.Run("with no request the broker undoes it", func(t *testing.T) {
		a := newAdapted(t)
		a.crash(true)
		a.finish()
		a.is("create delete", false, false)
	})
}

func (a adapted) finish() {
	a.Pass(3 * time.Minute)
	v, err := a.Fleet.Fresh(a.T.Context())
	a.Must(err)
	_, err = a.Broker.Checker.Bindings.Finish(a.T.Context(), v)
	a.Must(err)
}

func TestAnAdaptersBindingThatARestoreMakesPendingStays(t *testing.T) {
	a := newAdapted(t)
	a.Bind("i1", "b1").Is(http.StatusCreated)
	path := strings.TrimSpace(a.Git(brokertest.TemplatesRepo, "diff", "--name-only", "main~", "main"))
	a.Write(a.Templates, path, a.Git(brokertest.TemplatesRepo, "show", "main~:"+path))
	a.Sync()
	a.fetch().Is(http.StatusNotFound)
	a.finish()
	a.fetch().Is(http.StatusOK, "made-by-")
	a.is("create", true, true)
}

func TestDoctorNamesAVariableThatAnAdapterCannotBeGiven(t *testing.T) {
	a := newAdapted(t)
	a.director.SetCredential("/simulator/d_i1/admin_password", "password", "another")
	a.Bind("i1", "b1").Is(http.StatusUnprocessableEntity, "epoq doctor")
	a.is("", false, false)
	v, err := a.Fleet.Fresh(t.Context())
	a.Must(err)
	findings, err := a.Broker.Checker.Bindings.Examine(t.Context(), v, a.Fleet.Directors[0])
	a.Must(err)
	a.Contains(fmt.Sprint(findings), "Binds fail", "admin_password")
}

func TestAnAdapterThatIsNotConfiguredChangesNothing(t *testing.T) {
	a := newAdapted(t)
	before := a.Tips()
	a.Idle(brokertest.WithCredHub(a.director)).Bind("i1", "b1").Is(http.StatusBadRequest, "operator")
	a.Contains(a.Log.String(), "adapters.engine.command", "add director")
	if a.Tips() != before {
		t.Error("git changed")
	}
	missing := a.Idle(func(o *broker.Options) {
		o.Adapters = map[string]broker.Adapter{"engine": {Command: filepath.Join(a.dir, "missing")}}
	})
	for replica, want := range map[*brokertest.Replica]string{a.Idle(): "add adapters.engine.command", missing: "must be a program on this machine"} {
		review, err := replica.Broker.Checker.Check(t.Context(), nil)
		a.Must(err)
		a.Contains(fmt.Sprint(review.Warnings), want, "add director", "credentials need CredHub")
	}
}
