package director_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// noDNS resolves no name, and sends no query.
func noDNS() *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("no DNS") }}
}

// serve handles each connection to an address until the test ends, and returns the port.
func serve(t *testing.T, address string, handle func(net.Conn)) (port string) {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer context.AfterFunc(t.Context(), func() { _ = conn.Close() })()
				handle(conn)
				_ = conn.Close()
			}()
		}
	}()
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}

func sayAddress(conn net.Conn) {
	_, _ = io.WriteString(conn, conn.LocalAddr().(*net.TCPAddr).IP.String())
}

// heard returns what a connection's server says, or why there is none.
func heard(conn net.Conn, err error) string {
	if err != nil {
		return err.Error()
	}
	defer func() { _ = conn.Close() }()
	return string(ok(io.ReadAll(conn)))
}

func deployCluster(t *testing.T, c *director.Client, name string) {
	t.Helper()
	text := strings.Replace(string(manifest(name)), "{name: redis, jobs", "{name: My_Redis, instances: 3, networks: [{name: Services_1}], jobs", 1)
	finish(t, c, ok(c.Deploy(t.Context(), "", []byte(text))), director.Done)
}

func TestDialAsksTheDirectorForNamesThatDoNotResolve(t *testing.T) {
	sim, _ := start(t, simulator.Options{})
	options := optionsFor(sim)
	options.Resolver = noDNS()
	c := connect(t, options)
	deployCluster(t, c, "r_1")
	deployCluster(t, c, "r_2")
	port := serve(t, "127.0.0.2:0", sayAddress)
	serve(t, "127.0.0.3:"+port, sayAddress)
	must(t, ok(net.Listen("tcp", "127.0.0.1:"+port)).Close()) // the first VM is down
	sim.SetAddresses(func(_, _ string, index int) []string { return []string{fmt.Sprint("127.0.0.", index+1)} })
	third := ok(c.VMs(t.Context(), "r_1"))[2].ID

	for host, want := range map[string]string{
		"127.0.0.3":                             "127.0.0.3",
		"q-s0.my-redis.services-1.r-1.bosh":     "127.0.0.2",
		"Q-S4.My-Redis.*.R-1.BOSH.":             "127.0.0.2",
		"q-i2s0.my-redis.services-1.r-1.bosh":   "127.0.0.3",
		"2.my-redis.services-1.r-1.bosh":        "127.0.0.3",
		third + ".my-redis.services-1.r-1.bosh": "127.0.0.3",
		"q-i0.my-redis.services-1.r-1.bosh":     "connection refused",
		"q-i7.my-redis.services-1.r-1.bosh":     "no VM of that name",
		"q-s0.other.services-1.r-1.bosh":        "no VM of that name",
		"q-s0.smoketests.services-1.r-1.bosh":   "no VM of that name",
		"q-s0.my-redis.default.r-1.bosh":        "no VM of that name",
		"q-s0.my-redis.services-1.r-2.bosh":     "not a name of the deployment r_1",
		"q-s0.my-redis.services-1.*.bosh":       "not a name of the deployment r_1",
		"q-a1s0.my-redis.services-1.r-1.bosh":   "only BOSH DNS can answer",
		"q-s0.q-g7.bosh":                        "only for a name such as",
	} {
		if got := heard(c.Dial(t.Context(), "r_1", net.JoinHostPort(host, port))); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", host, got, want)
		}
	}
	if _, err := c.Dial(t.Context(), "gone", "q-s0.a.b.gone.bosh:"+port); !errors.Is(err, director.ErrNotFound) {
		t.Errorf("a deployment that is gone: %v", err)
	}
	if n := count(sim, simulator.DirectorRequest, func(r simulator.Request) bool { return strings.Contains(fmt.Sprint(r), "full") }); n != 0 {
		t.Errorf("%d tasks listed instances", n)
	}
}

func TestDialTakesTheAddressOnTheNamedNetwork(t *testing.T) {
	port := serve(t, "127.0.1.5:0", sayAddress)
	serve(t, "127.0.2.5:"+port, sayAddress)
	answers := map[string]string{
		"/info":                     `{"user_authentication": {"type": "basic"}}`,
		"/deployments/db/instances": `[{"job": "db", "id": "a", "ips": ["127.0.0.16/28", "127.0.1.5", "127.0.2.5"]}]`,
		"/deployments/db":           `{"manifest": "instance_groups: [{name: db, networks: ((/networks))}]"}`,
		"/configs":                  `[{"content": "networks: [{name: back, subnets: [{range: 127.0.1.0/24}]}, {name: front, subnets: [{range: 127.0.2.0/24}]}, {name: public}]"}]`,
	}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, answers[r.URL.Path]) }))
	defer server.Close()
	c := connect(t, director.Options{URL: server.URL, Client: "a", ClientSecret: "b", Transport: server.Client().Transport, Resolver: noDNS()})
	for network, want := range map[string]string{"back": "127.0.1.5", "front": "127.0.2.5", "*": "127.0.1.5"} {
		if got := heard(c.Dial(t.Context(), "db", "q-s0.db."+network+".db.bosh:"+port)); got != want {
			t.Errorf("%s: got %q, want %q", network, got, want)
		}
	}
}
