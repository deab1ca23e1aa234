package doctor_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// running returns a line for each instance that a filter lists, and then its warnings.
func running(r *brokertest.Replica, filter broker.InstanceFilter) (lines []string) {
	r.T.Helper()
	listing, err := r.Broker.Doctor.List(r.T.Context(), filter)
	r.Must(err)
	for _, i := range listing.Instances {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(i.InstanceID, " ", i.Runs, " ", i.RunsUnknown)))
	}
	slices.Sort(lines)
	return append(lines, listing.Warnings...)
}

func TestInstancesAreFoundByWhatReallyRuns(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Set("retain_deleted: 72h")
	w.Edit(brokertest.ModelFile, `version: "1.10"`, `version: latest`)
	w.WithChildren("parent: {services: [db]}\nalias: c")
	d := w.Simulate(simulator.Options{})
	d.AddStemcell(simulator.Stemcell{Name: "jammy", OS: "ubuntu-jammy", Version: "1.9"})
	client, err := director.New(director.Options{URL: d.URL(), CACert: d.CACert(), Client: d.Client(), ClientSecret: d.ClientSecret()})
	w.Must(err)
	w.Edit(brokertest.ServiceFile, "credentials: {", `nested_broker: {url: "`+d.BrokerURL()+"/((deployment_name))\"}\n#")
	n := brokertest.Nesting{Director: d}
	n.Replica = w.Replica(n.Login, func(o *broker.Options) {
		o.Director(broker.DefaultDirector).Artifacts = checks.Artifacts(client)
		o.Operator = []broker.Login{{Username: "admin", Password: "secret"}}
	})
	old := func(id string) string { return strings.Replace(n.Manifest(id), "version: latest", `version: "1.9"`, 1) }
	for _, id := range []string{"latest", "by-hand", "half", "retained", "lost", "garbled"} {
		n.Ready(id)
	}
	n.Must(d.SetManifest("d_by-hand", old("by-hand")))
	n.Await("child", n.PutChild("child", "by-hand").Token(), completion.Succeeded)
	n.Must(d.FailDeploy("d_half", old("half")))
	n.Must(d.SetManifest("d_retained", old("retained")))
	n.Await("retained", n.Delete("retained").Token(), completion.Succeeded)
	n.Must(d.Remove("d_lost"))
	n.Garble("garbled")

	unknown := []string{"garbled [] its files in git cannot be read", "lost [] the director default lacks its deployment"}
	expect := func(filter broker.InstanceFilter, want ...string) {
		t.Helper()
		want = slices.Concat(want, unknown)
		slices.SortStableFunc(want, strings.Compare)
		got := running(n.Replica, filter)
		slices.Sort(got)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%v %v (-want +got):\n%s", filter.Stemcells, filter.Releases, diff)
		}
	}
	const jammy9, jammy10 = " [ubuntu-jammy/1.9]", " [ubuntu-jammy/1.10]"
	expect(broker.InstanceFilter{Stemcells: []string{"ubuntu-jammy<1.10"}}, "by-hand"+jammy9, "child"+jammy9, "half"+jammy9, "retained"+jammy9)
	expect(broker.InstanceFilter{Stemcells: []string{"jammy > 1.9, <= 1.10.0"}}, "half"+jammy10, "latest"+jammy10)
	expect(broker.InstanceFilter{Stemcells: []string{"ubuntu-jammy=1.1"}, Releases: []string{"db"}}, "by-hand [db/1]", "child [db/1]", "half [db/1]", "latest [db/1]", "retained [db/1]")
	expect(broker.InstanceFilter{Releases: []string{"db>=2", "dv"}}, `none of the instances searched is known to run a release named "dv"; did you mean db?`)

	console := func(path string) string {
		request, reply := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		request.SetBasicAuth("admin", "secret")
		n.Broker.ServeHTTP(reply, request)
		return reply.Body.String()
	}
	var list struct{ Total int }
	n.Must(json.Unmarshal([]byte(console("/api/v1/instances?stemcell=ubuntu-jammy%3C1.10&release=")), &list))
	if list.Total != 6 {
		t.Errorf("the API lists %d instances", list.Total)
	}
	n.Contains(console("/ui/instances?stemcell=ubuntu-jammy%3C1.10&release=dv"), "<div>ubuntu-jammy/1.9</div>", "cannot be told", "did you mean db?", `value="ubuntu-jammy&lt;1.10"`)

	d.Inject(simulator.Fault{At: simulator.DirectorRequest, Status: http.StatusForbidden})
	got := strings.Join(running(n.Replica, broker.InstanceFilter{Releases: []string{"db>1"}}), "\n")
	if strings.Count(got, "[] the director default could not be asked") != 6 {
		t.Errorf("with the director down:\n%s", got)
	}
}

func TestWithNoDirectorTheManifestsInGitTell(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	r.Finish("exact", r.Put("exact"))
	w.Release("1.1.0", "1.latest")
	r.Finish("floating", r.Put("floating"))
	r.Put("new").Token()
	got := running(r, broker.InstanceFilter{Stemcells: []string{"ubuntu-jammy<1.11"}})
	want := []string{"exact [ubuntu-jammy/1.10]", "floating [] it has ubuntu-jammy/1.latest, which only its director can resolve", "new [] a deploy may be under way"}
	if diff := cmp.Diff(want, got[:len(got)-1]); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	r.Contains(got[len(got)-1], "no change by hand")

	for _, text := range []string{"", "<1", "db<", "db 1", "db<v2", "db=1.x", "db<latest", "db<1,", "db=<1", "db!=1"} {
		r.FailsWith(broker.InstanceFilter{Releases: []string{text}}.Check(), "release: ", "exact version")
	}
}
