package director_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// start returns a simulated director that can deploy manifest(), and its client.
func start(t *testing.T, o simulator.Options) (*simulator.Director, *director.Client) {
	t.Helper()
	t.Parallel()
	o.Stemcells = []simulator.Stemcell{{Name: "bosh-warden-ubuntu-jammy", OS: "ubuntu-jammy", Version: "1.700"}}
	o.Releases = []simulator.Release{{Name: "redis", Version: "16.0.0"}}
	sim, err := simulator.Start(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(sim.Close)
	return sim, connect(t, optionsFor(sim))
}

func optionsFor(sim *simulator.Director) director.Options {
	return director.Options{URL: sim.URL(), CACert: sim.CACert(), Client: sim.Client(), ClientSecret: sim.ClientSecret()}
}

func connect(t *testing.T, o director.Options) *director.Client {
	t.Helper()
	c, err := director.New(o)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func manifest(name string) []byte {
	return []byte("name: " + name + `
stemcells: [{alias: default, os: ubuntu-jammy, version: "1.700"}]
releases: [{name: redis, version: 16.0.0}]
instance_groups:
- {name: redis, jobs: [{name: redis, properties: {password: in-the-manifest}}]}
- {name: smoke tests, lifecycle: errand}
`)
}

// ok is for calls whose failure is not what a test is about.
func ok[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func follow(t *testing.T, f *director.Follower, until func(director.Progress) bool) (p director.Progress) {
	t.Helper()
	eventually(t, "the task", func() bool {
		p = ok(f.Poll(t.Context()))
		return until(p)
	})
	return p
}

func finished(p director.Progress) bool { return p.State.Finished() }

// updating waits for the state too, which a poll reads before the events.
func updating(p director.Progress) bool {
	return p.Stage == "Updating instance" && p.State != director.Queued
}

// finish waits for a task and checks the state it ends in.
func finish(t *testing.T, c *director.Client, id int, want director.State) director.Progress {
	t.Helper()
	p := follow(t, c.Follow(id), finished)
	if p.State != want {
		t.Fatalf("task %d ended %s (%s), want %s", id, p.State, p.Reason, want)
	}
	return p
}

// kind names every class that an error belongs to, so that overlap shows.
func kind(err error) string {
	var kinds []string
	for _, class := range []error{director.ErrNotFound, director.ErrUnauthorized, director.ErrUnavailable} {
		if errors.Is(err, class) {
			kinds = append(kinds, class.Error())
		}
	}
	if errors.As(err, new(*director.RefusedError)) {
		kinds = append(kinds, refused)
	}
	return strings.Join(kinds, " and ")
}

const (
	notFound     = "not found"
	unauthorized = "not authorized"
	unavailable  = "director unavailable"
	refused      = "refused"
)

func wantKind(t *testing.T, err error, want string) {
	t.Helper()
	if got := kind(err); got != want {
		t.Fatalf("error %v is %q, want %q", err, got, want)
	}
}

func count(sim *simulator.Director, server simulator.Point, matches func(simulator.Request) bool) (n int) {
	for _, r := range sim.Requests(server) {
		if matches(r) {
			n++
		}
	}
	return n
}

func TestNewNamesTheWrongOption(t *testing.T) {
	for want, changes := range map[string][]director.Options{
		"url ": {
			{URL: ""}, {URL: "http://127.0.0.1"}, {URL: "https://admin:hunter2@127.0.0.1"}, {URL: "https://admin:hunter2@[bad"},
			{URL: "https://127.0.0.1/info"}, {URL: "127.0.0.1:70000"}, {URL: "127.0.0.1:0"},
		},
		"ca_cert ":       {{URL: "127.0.0.1", CACert: "hunter2.pem"}},
		"client ":        {{URL: "127.0.0.1", ClientSecret: "hunter2"}},
		"client_secret ": {{URL: "127.0.0.1", Client: "admin"}},
	} {
		for _, o := range changes {
			_, err := director.New(o)
			if err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("New(%+v) = %v, want an error about %sthat quotes no value", o, err, want)
			}
			var wrong interface{ Option() (key, problem string) }
			if !errors.As(err, &wrong) {
				t.Fatalf("New(%+v) = %v, which has no Option method", o, err)
			}
			if key, problem := wrong.Option(); key+" " != want || want+problem != err.Error() {
				t.Errorf("Option() = %q, %q for the error %q", key, problem, err)
			}
		}
	}
}

func TestAnotherCAGetsNoRequest(t *testing.T) {
	sim, _ := start(t, simulator.Options{})
	other := ok(simulator.Start(simulator.Options{}))
	defer other.Close()
	o := optionsFor(sim)
	o.CACert = other.CACert()

	_, err := connect(t, o).Deployments(t.Context())
	wantKind(t, err, unavailable)
	if !strings.Contains(err.Error(), "certificate") || len(sim.Requests(simulator.DirectorRequest)) != 0 {
		t.Errorf("error %q after %d requests", err, len(sim.Requests(simulator.DirectorRequest)))
	}
}

func TestContextEndsAHangingCall(t *testing.T) {
	for _, server := range []simulator.Point{simulator.DirectorRequest, simulator.UAARequest} {
		t.Run(string(server), func(t *testing.T) {
			sim, c := start(t, simulator.Options{UAA: true})
			lift := sim.Inject(simulator.Fault{At: server, Hold: true})
			first, cancelFirst := context.WithCancel(t.Context())
			result := make(chan error)
			go func() {
				_, err := c.Deployments(first)
				result <- err
			}()
			eventually(t, "the request", func() bool { return len(sim.Requests(server)) > 0 })

			// A caller in line behind the hanging login can give up too.
			second, cancelSecond := context.WithCancel(t.Context())
			cancelSecond()
			_, secondErr := c.Deployments(second)
			cancelFirst()
			for _, err := range []error{secondErr, <-result} {
				wantKind(t, err, unavailable)
				if !errors.Is(err, context.Canceled) {
					t.Errorf("error %v does not wrap the context's", err)
				}
			}
			lift()
			ok(c.Deployments(t.Context()))
		})
	}
}
