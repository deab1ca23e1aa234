package doctor_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates"
)

// finds checks doctor's findings, each as "deployment: kind", and returns their text.
func finds(r *brokertest.Replica, want ...string) (problems string) {
	r.T.Helper()
	findings, err := r.Broker.Doctor.Examine(r.T.Context(), 0)
	r.Must(err)
	var got []string
	for _, f := range findings {
		got, problems = append(got, strings.TrimPrefix(f.Deployment+": "+string(f.Kind), ": ")), problems+f.String()+"\n"
	}
	if diff := cmp.Diff(want, got); diff != "" {
		r.T.Fatalf("findings (-want +got):\n%s\n%s", diff, problems)
	}
	return problems
}

func finishesAll(r *brokertest.Replica) (steps string) {
	r.T.Helper()
	done, err := r.Broker.Doctor.Repair(r.T.Context())
	r.Must(err)
	return fmt.Sprint(done)
}

func TestDoctorFinishesHalfFinishedWrites(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	r.Ready("deleting")
	lift := r.Refuse(brokertest.PushesTo(brokertest.SecretsRepo))
	r.Put("creating").Token()
	r.Delete("deleting").Token()
	r.Contains(finds(r, "d_creating: unfinished", "d_deleting: unfinished"), "yet to enable", "yet to disable")
	done, err := r.Broker.Doctor.Repair(t.Context())
	r.Contains(fmt.Sprint(err), "creating: could not enable", "deleting: could not disable")
	if len(done) > 0 {
		t.Errorf("reported as done: %v", done)
	}
	lift()

	tips, readOnly := r.Tips(), w.Idle(func(o *broker.Options) { o.ReadOnly = true })
	finds(readOnly, "d_creating: unfinished", "d_deleting: unfinished")
	_, err = readOnly.Broker.Doctor.Repair(t.Context())
	r.Contains(fmt.Sprint(err), "read_only")
	if r.Tips() != tips {
		t.Fatal("a read-only repair changed git")
	}

	r.Contains(finishesAll(r), "enable the deployment (create-1.", "disable the deployment")
	if !r.Enabled("creating") || r.Enabled("deleting") || r.Has(r.Templates, r.Paths("deleting").Vars) {
		t.Error("the writes are still half-finished")
	}
	finds(r)
}

func TestDoctorWaitsForNestedBrokers(t *testing.T) {
	w := brokertest.NewWorld(t)
	n := brokertest.Nesting{Director: w.Simulate(simulator.Options{AsyncBroker: true})}
	w.Edit(brokertest.ServiceFile, "credentials: {", "nested_broker: {url: \""+n.Director.BrokerURL()+"/((deployment_name))\"}\n#")
	w.WithChildren("parent: {services: [db]}")
	n.Replica = w.Idle(n.Login)
	n.Put("i1").Token()
	n.Deploy("i1")
	finds(n.Replica)
	n.Pass(5 * time.Minute)
	n.Contains(finds(n.Replica, "d_i1: unfinished"), "nested broker")
	finishesAll(n.Replica)
	n.PutChild("hosted", "i1").Token()
	finishesAll(n.Replica)
	finds(n.Replica)
	lists(n.Replica, broker.InstanceFilter{}, "hosted: ready", "i1: ready, 1.0.0, ubuntu-jammy/1.10")
}

func TestDoctorGivesARunningBrokerTime(t *testing.T) {
	w := brokertest.NewWorld(t)
	doctor, running := w.Idle(), w.Idle()
	doctor.Put("i1").Token()
	w.Deploy("i1")
	finds(doctor, "d_i1: unfinished")
	// The other broker starts only once doctor has seen the step due, twice.
	var looks atomic.Int32
	w.Fault(func(rw http.ResponseWriter, r *http.Request, git http.Handler) {
		if strings.Contains(r.URL.Path, brokertest.SecretsRepo+"/info/refs") && looks.Add(1) == 3 {
			if _, err := running.Broker.Doctor.Repair(r.Context()); err != nil {
				t.Error(err)
			}
		}
		git.ServeHTTP(rw, r)
	})
	if findings, err := doctor.Broker.Doctor.Examine(t.Context(), time.Minute); len(findings) > 0 || err != nil {
		t.Errorf("got %v, %v", findings, err)
	}
}

func TestDoctorJudgesOnlyOursAndRepairsNothingWithoutARecord(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle(func(o *broker.Options) { o.Reader = templates.NewReader("coab-depls", []string{"db"}) })
	w.WithChildren(brokertest.OwnDeployment) // another broker's service, with the same alias
	for _, id := range []string{"bare", "disabled", "forgotten", "garbled"} {
		r.Ready(id)
	}
	w.Idle().PutChild("theirs", "bare").Token()
	finishesAll(r)
	finds(r)

	r.Remove(r.Templates, r.Paths("bare").Dir, r.Paths("theirs").Dir, brokertest.RecordPath("forgotten"))
	r.Write(r.Templates, brokertest.RecordPath("garbled"), "{")
	r.Remove(r.Secrets, r.Paths("disabled").Enable)
	r.Write(r.Secrets, r.Paths("stray").Enable, "---\n")
	r.Write(r.Secrets, "coab-depls/x_foreign/enable-deployment.yml", "---\n")
	tips := r.Tips()
	finishesAll(r)
	finds(r, "unreadable", "d_bare: no-templates", "d_disabled: disabled", "d_forgotten: orphan", "d_stray: no-templates")
	if r.Tips() != tips {
		t.Error("a repair acted without a record that asks for it")
	}

	// The advice works.
	for _, id := range []string{"bare", "disabled"} {
		_, err := r.Broker.Instances.Redeploy(t.Context(), id, broker.RepairOptions{})
		r.Must(err)
	}
	finds(r, "unreadable", "d_forgotten: orphan", "d_stray: no-templates")
}

func TestDoctorFindsWhatIsStuck(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Set("retain_deleted: 2h")
	r.Ready("retained")
	r.Delete("retained").Token()
	r.Put("slow").Token()
	r.Put("reported").Token()
	r.Report("reported", completion.Failed, "no")
	finds(r)
	r.Pass(time.Hour)
	r.Contains(finds(r, "d_slow: stuck"), "no pipeline reported a deployment")
	r.Deploy("slow")
	r.Pass(2 * time.Hour)
	finishesAll(r)
	r.Contains(finds(r, "d_retained: stuck"), "no pipeline has deleted")
	r.Report("retained", completion.Succeeded, "")
	finishesAll(r)
	finds(r)
}

func TestDoctorFindsDeletionsThatWaitForApproval(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(func(o *broker.Options) { o.Deployer = broker.COA })
	r.Ready("i1")
	r.Delete("i1").Token()
	r.Write(r.Secrets, r.Paths("from-coab").Manifest, "name: d_from-coab\n")
	finishesAll(r)
	finds(r, "d_from-coab: approval", "d_i1: approval")
	r.Remove(r.Secrets, r.Paths("i1").Dir, r.Paths("from-coab").Dir)
	finishesAll(r)
	finds(r)
}

func TestDoctorFindsBrokenServicesAndEditedModels(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	r.Ready("i1")
	finishesAll(r)
	r.Edit(brokertest.ModelFile, "1.10", "1.11")
	r.Contains(finds(r, "edited-model"), "template/db.yml", "maintenance_info.version")
	r.Edit(brokertest.ServiceFile, "version: 1.0.0", "version: 1.0.1")
	finds(r)
	r.Set("timeuot: 1m")
	r.Remove(r.Templates, r.Paths("i1").Dir)
	r.Contains(finds(w.Idle(), "service", "d_i1: no-templates"), "services/db.yml:", "timeuot")
}
