package director_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func TestDeployAndDelete(t *testing.T) {
	for _, uaa := range []bool{false, true} {
		t.Run(fmt.Sprint("uaa=", uaa), func(t *testing.T) {
			sim, c := start(t, simulator.Options{UAA: uaa})
			ctx := t.Context()

			p := finish(t, c, ok(c.Deploy(ctx, "create", manifest("r_1"))), director.Done)
			if p.Deployment != "r_1" || p.ContextID != "create" || p.Reason != "" {
				t.Errorf("progress = %+v", p)
			}
			if got := ok(c.Manifest(ctx, "r_1")); !bytes.Equal(got, manifest("r_1")) {
				t.Errorf("manifest = %s", got)
			}
			if got := ok(c.Deployments(ctx)); !slices.Equal(got, []string{"r_1"}) {
				t.Errorf("deployments = %v", got)
			}

			if p := finish(t, c, ok(c.Delete(ctx, "delete", "r_1")), director.Done); p.ContextID != "delete" {
				t.Errorf("context id = %q", p.ContextID)
			}
			_, err := c.Manifest(ctx, "r_1")
			wantKind(t, err, notFound)
			_, err = c.Delete(ctx, "again", "r_1")
			wantKind(t, err, notFound)
			if grants := len(sim.Requests(simulator.UAARequest)); grants > 1 || (grants == 1) != uaa {
				t.Errorf("%d grants", grants)
			}
		})
	}
}

func TestFailedFirstDeployHasNoManifest(t *testing.T) {
	sim, c := start(t, simulator.Options{})
	sim.Inject(simulator.Fault{At: simulator.Deploy, Reason: "no disk"})
	finish(t, c, ok(c.Deploy(t.Context(), "x", manifest("r_1"))), director.Failed)
	if got := ok(c.Manifest(t.Context(), "r_1")); len(got) != 0 {
		t.Errorf("manifest = %s", got)
	}
}

func TestSubmissionIsNeverRepeated(t *testing.T) {
	submissions := map[string]func(*testing.T, *director.Client) (int, error){
		"deploy": func(t *testing.T, c *director.Client) (int, error) {
			return c.Deploy(t.Context(), "once", manifest("r_1"))
		},
		"delete": func(t *testing.T, c *director.Client) (int, error) { return c.Delete(t.Context(), "once", "r_1") },
		"errand": func(t *testing.T, c *director.Client) (int, error) {
			return c.RunErrand(t.Context(), "once", "r_1", "redis")
		},
	}
	faults := map[string]simulator.Fault{
		"dropped before": {Drop: true},
		"dropped after":  {Drop: true, After: true},
		"502 before":     {Status: http.StatusBadGateway},
		"502 after":      {Status: http.StatusBadGateway, After: true},
	}
	for action, submit := range submissions {
		for name, fault := range faults {
			t.Run(action+" "+name, func(t *testing.T) {
				sim, c := start(t, simulator.Options{UAA: true})
				// This also leaves an idle connection, on which Go is readiest to resend.
				finish(t, c, ok(c.Deploy(t.Context(), "first", manifest("r_1"))), director.Done)
				fault.At, fault.Times = simulator.DirectorRequest, 1
				sim.Inject(fault)

				_, err := submit(t, c)
				wantKind(t, err, unavailable)
				sent := count(sim, simulator.DirectorRequest, func(r simulator.Request) bool { return r.Header.Get("X-Bosh-Context-Id") == "once" })
				found := ok(c.Tasks(t.Context(), "once"))
				if sent != 1 || (len(found) == 1) != fault.After {
					t.Errorf("sent %d times and found %v", sent, found)
				}
			})
		}
	}
}

func TestSubmissionDoesNotFollowTheRedirect(t *testing.T) {
	sim, c := start(t, simulator.Options{})
	id := ok(c.Deploy(t.Context(), "x", manifest("r_1")))
	var got []string
	for _, r := range sim.Requests(simulator.DirectorRequest) {
		got = append(got, r.Method+" "+r.Path)
	}
	if diff := cmp.Diff([]string{"GET /info", "POST /deployments"}, got); diff != "" || id != 1 {
		t.Errorf("task %d, requests: %s", id, diff)
	}
}

func TestRefusals(t *testing.T) {
	sim, c := start(t, simulator.Options{})
	ok(c.Deploy(t.Context(), "x", manifest("r_1")))
	for _, tc := range []struct {
		contextID string
		manifest  []byte
		code      int
	}{
		{"x", append(manifest("r_2"), "]["...), 440001},
		{"x", []byte("password: in-the-manifest"), 40001},
		{"x", manifest("R-1"), 190009},
		{strings.Repeat("x", 65), manifest("r_2"), 70010},
		{"two\nlines", manifest("r_2"), 0},
	} {
		_, err := c.Deploy(t.Context(), tc.contextID, tc.manifest)
		wantKind(t, err, refused)
		refusal, _ := errors.AsType[*director.RefusedError](err)
		if refusal.Code != tc.code || refusal.Description == "" || strings.Contains(err.Error(), "in-the-manifest") {
			t.Errorf("error = %v, want code %d", err, tc.code)
		}
	}
	if n := len(sim.Tasks()); n != 1 {
		t.Errorf("%d tasks", n)
	}
}

func TestNameCannotReachAnotherDeployment(t *testing.T) {
	sim, c := start(t, simulator.Options{})
	finish(t, c, ok(c.Deploy(t.Context(), "x", manifest("r_1"))), director.Done)
	for name, want := range map[string]string{
		"r_1?force=true": notFound, "r_1#x": notFound, "r%5F1": notFound,
		"x/../r_1": refused, `x\..\r_1`: refused, "..": refused, "": refused,
	} {
		_, err := c.Delete(t.Context(), "x", name)
		wantKind(t, err, want)
	}
	if n := len(sim.Tasks()); n != 1 {
		t.Errorf("%d tasks", n)
	}
}

func TestErrand(t *testing.T) {
	sim, c := start(t, simulator.Options{})
	ctx := t.Context()
	deploy := ok(c.Deploy(ctx, "x", manifest("r_1")))
	finish(t, c, deploy, director.Done)
	sim.Inject(simulator.Fault{At: simulator.Errand, Match: "smoke tests", Times: 1, ExitCode: 3, Reason: "no PONG"})

	for _, want := range []director.ErrandResult{{ExitCode: 3, Stderr: "no PONG"}, {}} {
		id := ok(c.RunErrand(ctx, "x", "r_1", "smoke tests"))
		finish(t, c, id, director.Done)
		got := ok(c.ErrandResults(ctx, id))
		if len(got) != 1 || got[0].ExitCode != want.ExitCode || got[0].Stderr != want.Stderr ||
			got[0].Stdout == "" || !strings.HasPrefix(got[0].Instance, "smoke tests/") {
			t.Errorf("results = %+v, want %+v", got, want)
		}
	}
	if p := finish(t, c, ok(c.RunErrand(ctx, "x", "r_1", "backup")), director.Failed); p.Reason != "Errand 'backup' doesn't exist" {
		t.Errorf("reason = %q", p.Reason)
	}
	_, err := c.RunErrand(ctx, "x", "r_2", "smoke tests")
	wantKind(t, err, notFound)
}

func TestUploads(t *testing.T) {
	const url = "https://releases.example/latest"
	_, c := start(t, simulator.Options{Tarballs: map[string]simulator.Tarball{
		url: {Release: simulator.Release{Name: "redis", Version: "17.0.0"}, Checksum: "sha256:good"},
	}})
	ctx := t.Context()

	if p := finish(t, c, ok(c.UploadRelease(ctx, url, "sha256:bad")), director.Failed); p.Code != 30015 {
		t.Errorf("progress = %+v", p)
	}
	_, err := c.UploadRelease(ctx, url, "")
	wantKind(t, err, refused)
	for range 2 {
		finish(t, c, ok(c.UploadRelease(ctx, url, "sha256:good")), director.Done)
		finish(t, c, ok(c.UploadStemcell(ctx, "https://stemcells.example/bosh-warden-ubuntu-noble?v=1.5", "abc")), director.Done)
	}

	if diff := cmp.Diff([]director.Release{{"redis", "16.0.0"}, {"redis", "17.0.0"}}, ok(c.Releases(ctx))); diff != "" {
		t.Error(diff)
	}
	want := []director.Stemcell{{"bosh-warden-ubuntu-jammy", "ubuntu-jammy", "1.700"}, {"bosh-warden-ubuntu-noble", "ubuntu-noble", "1.5"}}
	if diff := cmp.Diff(want, ok(c.Stemcells(ctx))); diff != "" {
		t.Error(diff)
	}
}
