package broker

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates"
)

// finds checks doctor's findings, each as "deployment: kind", and returns their text.
func (r *replica) finds(want ...string) (problems string) {
	r.t.Helper()
	findings, err := r.broker.Doctor(r.t.Context(), 0)
	r.must(err)
	var got []string
	for _, f := range findings {
		got, problems = append(got, strings.TrimPrefix(f.Deployment+": "+f.Kind, ": ")), problems+f.Problem+"\n"
	}
	if diff := cmp.Diff(want, got); diff != "" {
		r.t.Fatalf("findings (-want +got):\n%s\n%s", diff, problems)
	}
	return problems
}

func (r *replica) finishesAll() (steps string) {
	r.t.Helper()
	done, err := r.broker.Finish(r.t.Context())
	r.must(err)
	return fmt.Sprint(done)
}

func TestDoctorFinishesHalfFinishedWrites(t *testing.T) {
	w := newWorld(t)
	r := w.idle()
	r.ready("deleting")
	lift := r.refuse(pushesTo(secretsRepo))
	r.put("creating").token()
	r.delete("deleting").token()
	r.contains(r.finds("d_creating: unfinished", "d_deleting: unfinished"), "yet to enable", "yet to disable")
	done, err := r.broker.Finish(t.Context())
	if r.contains(fmt.Sprint(err), "creating: could not enable", "deleting: could not disable"); len(done) > 0 {
		t.Errorf("reported as done: %v", done)
	}
	lift()

	tips, readOnly := r.tips(), w.idle(func(o *Options) { o.ReadOnly = true })
	readOnly.finds("d_creating: unfinished", "d_deleting: unfinished")
	_, err = readOnly.broker.Finish(t.Context())
	if r.contains(fmt.Sprint(err), "read_only"); r.tips() != tips {
		t.Fatal("a read-only repair changed git")
	}

	r.contains(r.finishesAll(), "enable the deployment (create-1.", "disable the deployment")
	if !r.enabled("creating") || r.enabled("deleting") || r.has(r.templates, r.paths("deleting").Vars) {
		t.Error("the writes are still half-finished")
	}
	r.finds()
}

func TestDoctorWaitsForNestedBrokers(t *testing.T) {
	w := newWorld(t)
	n := nesting{director: w.simulate(simulator.Options{AsyncBroker: true})}
	w.edit(serviceFile, "credentials: {", "nested_broker: {url: \""+n.director.BrokerURL()+"/((deployment_name))\"}\n#")
	w.withChildren("parent: {services: [db]}")
	n.replica = w.idle(n.login)
	n.put("i1").token()
	n.deploy("i1")
	n.finds()
	n.pass(5 * time.Minute)
	n.contains(n.finds("d_i1: unfinished"), "nested broker")
	n.finishesAll()
	n.putChild("hosted", "i1").token()
	n.finishesAll()
	n.finds()
	n.lists(InstanceFilter{}, "hosted: ready", "i1: ready, 1.0.0, ubuntu-jammy/1.10")
}

func TestDoctorGivesARunningBrokerTime(t *testing.T) {
	w := newWorld(t)
	doctor, running := w.idle(), w.idle()
	doctor.ready("i1")
	doctor.finds("d_i1: unfinished")
	// The other broker starts only once doctor has seen the step due, twice.
	var looks atomic.Int32
	w.fault(func(rw http.ResponseWriter, r *http.Request, git http.Handler) {
		if strings.Contains(r.URL.Path, secretsRepo+"/info/refs") && looks.Add(1) == 3 {
			if _, err := running.broker.Finish(r.Context()); err != nil {
				t.Error(err)
			}
		}
		git.ServeHTTP(rw, r)
	})
	if findings, err := doctor.broker.Doctor(t.Context(), time.Minute); len(findings) > 0 || err != nil {
		t.Errorf("got %v, %v", findings, err)
	}
}

func TestDoctorJudgesOnlyOursAndRepairsNothingWithoutARecord(t *testing.T) {
	w := newWorld(t)
	r := w.idle(func(o *Options) { o.Reader = templates.NewReader("coab-depls", []string{"db"}) })
	w.withChildren(ownDeployment) // another broker's service, with the same alias
	for _, id := range []string{"bare", "disabled", "forgotten", "garbled"} {
		r.ready(id)
	}
	w.idle().putChild("theirs", "bare").token()
	r.finishesAll()
	r.finds()

	r.remove(r.templates, r.paths("bare").Dir, r.paths("theirs").Dir, r.recordPath("forgotten"))
	r.write(r.templates, r.recordPath("garbled"), "{")
	r.remove(r.secrets, r.paths("disabled").Enable)
	r.write(r.secrets, r.paths("stray").Enable, "---\n")
	r.write(r.secrets, "coab-depls/x_foreign/enable-deployment.yml", "---\n")
	tips := r.tips()
	r.finishesAll()
	r.finds("unreadable", "d_bare: no-templates", "d_disabled: disabled", "d_forgotten: orphan", "d_stray: no-templates")
	if r.tips() != tips {
		t.Error("a repair acted without a record that asks for it")
	}

	// The advice works.
	for _, id := range []string{"bare", "disabled"} {
		_, err := r.broker.Redeploy(t.Context(), id)
		r.must(err)
	}
	r.finds("unreadable", "d_forgotten: orphan", "d_stray: no-templates")
}

func TestDoctorFindsWhatIsStuck(t *testing.T) {
	r := newWorld(t).idle()
	r.set("retain_deleted: 2h")
	r.ready("retained")
	r.delete("retained").token()
	r.put("slow").token()
	r.put("reported").token()
	r.report("reported", completion.Failed, "no")
	r.finds()
	r.pass(time.Hour)
	r.contains(r.finds("d_slow: stuck"), "no pipeline reported a deployment")
	r.deploy("slow")
	r.pass(2 * time.Hour)
	r.finishesAll()
	r.contains(r.finds("d_retained: stuck"), "no pipeline has deleted")
	r.report("retained", completion.Succeeded, "")
	r.finishesAll()
	r.finds()
}

func TestDoctorFindsDeletionsThatWaitForApproval(t *testing.T) {
	r := newWorld(t).idle(func(o *Options) { o.COA = true })
	r.ready("i1")
	r.delete("i1").token()
	r.write(r.secrets, r.paths("from-coab").Manifest, "name: d_from-coab\n")
	r.finishesAll()
	r.finds("d_from-coab: approval", "d_i1: approval")
	r.remove(r.secrets, r.paths("i1").Dir, r.paths("from-coab").Dir)
	r.finishesAll()
	r.finds()
}

func TestDoctorFindsBrokenServicesAndEditedModels(t *testing.T) {
	w := newWorld(t)
	r := w.idle()
	r.ready("i1")
	r.finishesAll()
	r.edit(modelFile, "1.10", "1.11")
	r.contains(r.finds("edited-model"), "template/db.yml", "maintenance_info.version")
	r.edit(serviceFile, "version: 1.0.0", "version: 1.0.1")
	r.finds()
	r.set("timeuot: 1m")
	r.remove(r.templates, r.paths("i1").Dir)
	r.contains(w.idle().finds("service", "d_i1: no-templates"), "services/db.yml:", "timeuot")
}
