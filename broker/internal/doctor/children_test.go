package doctor_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates"
)

const noModel = "parent: {services: [db]}"

// A family has the instances parent and bystander, and a replica with no loop.
type family struct{ brokertest.Nesting }

func newFamily(t *testing.T, childSettings string) *family {
	w := brokertest.NewWorld(t)
	f := &family{brokertest.Nesting{Director: w.Simulate(simulator.Options{})}}
	w.Edit(brokertest.ServiceFile, "credentials: {", `nested_broker: {url: "`+f.Director.BrokerURL()+"/((deployment_name))\"}\n#")
	w.WithChildren(childSettings)
	f.Replica = w.Idle(f.Login)
	for _, id := range []string{"parent", "bystander"} {
		f.Put(id).Token()
		f.Deploy(id)
	}
	finishesAll(f.Replica)
	return f
}

func (f *family) makeChild() {
	f.PutChild("child", "parent").Token()
	if !f.Record("child").Hosted() {
		f.World.Deploy("child")
	}
	finishesAll(f.Replica)
}

func (f *family) resizeChild(size string) brokertest.Response {
	return f.Patch("child", `"service_id":"child-service"`, brokertest.Parameters(`{"size":`+size+`}`))
}

func (f *family) deleteChild() string {
	return f.Send(http.MethodDelete, brokertest.InstancePath("child")+brokertest.Async+"&service_id=child-service&plan_id=child-plan", "").Token()
}

// loses restores the templates, with no broker up, to before some work.
func (f *family) loses(work func()) {
	tip := f.Tip(f.Templates).Commit()
	work()
	f.Git(brokertest.TemplatesRepo, "update-ref", "HEAD", tip)
	f.Replica = f.Idle(f.Login)
}

func TestAParentIsNotDeletedUnderAChildThatARestoreHasTaken(t *testing.T) {
	t.Parallel()
	for settings, finding := range map[string]string{noModel: "hosted_child: restore", brokertest.OwnDeployment: "d_child: no-templates"} {
		t.Run(finding, func(t *testing.T) {
			f := newFamily(t, settings)
			f.loses(f.makeChild)
			f.Delete("parent").Is(http.StatusUnprocessableEntity, "operator")
			f.Send(http.MethodDelete, brokertest.InstancePath("child")+brokertest.Async+"&service_id=child-service&plan_id=child-plan", "").Is(http.StatusInternalServerError)
			finds(f.Replica, finding)
			f.Delete("bystander").Token()

			f.Remove(f.Secrets, templates.TracePath("child"), f.Paths("child").Dir)
			f.Delete("parent").Token()
		})
	}
}

func TestAChildWhoseUpdateARestoreHasTakenIsRedeployed(t *testing.T) {
	f := newFamily(t, noModel)
	f.makeChild()
	f.loses(func() {
		f.resizeChild("2").Token()
		finishesAll(f.Replica)
	})
	f.resizeChild("3").Is(http.StatusUnprocessableEntity)
	f.Contains(finds(f.Replica, "restore"), "`epoq redeploy child`")

	_, err := f.Broker.Instances.Redeploy(t.Context(), "child", broker.RepairOptions{})
	f.Must(err)
	finishesAll(f.Replica)
	f.Contains(f.Calls("PATCH"), `"size":1`)
	finds(f.Replica)
	f.resizeChild("3").Token()
}

func TestARetainedChildGoesBeforeItsParent(t *testing.T) {
	t.Parallel()
	for name, wait := range map[string]time.Duration{"while it is retained": 0, "once its retention is over": 2 * time.Hour} {
		t.Run("the parent is deleted "+name, func(t *testing.T) {
			f := newFamily(t, brokertest.OwnDeployment+"\nretain_deleted: 1h")
			f.makeChild()
			f.deleteChild()
			finishesAll(f.Replica)
			f.Pass(wait)
			f.Delete("parent").Token()
			f.Pass(3 * time.Hour)
			finishesAll(f.Replica)
			if f.Record("parent").Deletion.Cleared || f.Calls("DELETE") != "" {
				t.Fatal("the parent goes while its child is there")
			}
			f.Report("child", completion.Succeeded, "")
			finishesAll(f.Replica)
			f.Pass(f.Record("parent").Deletion.RetainUntil.Sub(f.Now()))
			finishesAll(f.Replica)
			f.Contains(f.Calls("DELETE"), "200 d_parent")
			if !f.Record("parent").Deletion.Cleared {
				t.Error("the parent stays")
			}
		})
	}
}

func TestAChildIsDeletedOnceItsParentIsForgotten(t *testing.T) {
	f := newFamily(t, noModel)
	f.makeChild()
	token := f.deleteChild()
	f.Pass(24 * time.Hour)
	f.Poll("child", token, completion.Failed)
	f.Delete("parent").Token()
	finishesAll(f.Replica)
	f.Report("parent", completion.Succeeded, "")
	for range 2 {
		finishesAll(f.Replica)
		f.Pass(31 * 24 * time.Hour)
	}
	if f.Record("parent") != nil {
		t.Fatal("the parent's record has not expired")
	}
	f.Poll("child", f.deleteChild(), completion.Succeeded)

	for range 2 {
		finishesAll(f.Replica)
		f.Pass(31 * 24 * time.Hour)
	}
	if f.Has(f.Secrets, templates.TracePath("child")) {
		t.Error("the child's trace outlives its record")
	}
}
