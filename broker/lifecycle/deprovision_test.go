package lifecycle

import (
	"testing"
	"time"

	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

func TestDeprovision(t *testing.T) {
	for _, c := range []struct {
		name         string
		state        State
		req          Request
		want, detail string
	}{
		{"an absent instance is gone", Absent, Request{}, "gone", "does not exist"},
		{"a deleted instance is gone", Deleted, Request{}, "gone", "does not exist"},
		{"the service must be the instance's", Ready, Request{ServiceID: "other"}, "invalid", "another service"},
		{"any plan may be named", Ready, Request{PlanID: "huge"}, "delete", ""},
		{"a create is stopped", Creating, Request{}, "delete", ""},
		{"a failed create is cleaned up", CreateFailed, Request{}, "delete", ""},
		{"an update must finish first", Updating, Request{}, "busy", "updating"},
		{"a repeat joins the running delete", Deleting, Request{}, "same operation", ""},
		{"a failed delete is tried again", DeleteFailed, Request{}, "delete", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			d, err := Deprovision(inState(c.state), v1, patch(c.req), false, start)
			decided(t, d, err, c.want, c.detail)
		})
	}
}

func TestWhatADeleteAsksFor(t *testing.T) {
	skipping := serviceAt("1.0.0", "nested_broker: {url: 'https://nested.invalid', skip_deprovision: true}")
	retention := record.Deletion{RetainUntil: start.Add(72 * time.Hour)}
	orphan := readyHosted()
	orphan.Parent = new(inState(Deleted))
	for _, c := range []struct {
		name   string
		i      Instance
		svc    *service.Service
		want   record.Deletion
		nested bool
	}{
		{"today's service file sets the retention", inState(Ready), retaining, retention, false},
		{"without a service file the record does", ready(retaining, Request{}), nil, retention, false},
		{"what never deployed is not retained", inState(CreateFailed), retaining, record.Deletion{}, false},
		{"the nested broker is told", ready(nesting, Request{}), nesting, record.Deletion{}, true},
		{"a nested broker that never had it is not told", creating(nesting, Request{}), nesting, record.Deletion{}, false},
		{"skip_deprovision leaves the nested broker out", ready(nesting, Request{}), skipping, record.Deletion{}, false},
		{"a hosted child's parent is told", readyHosted(), hosted, record.Deletion{}, true},
		{"a deleted parent is not told", orphan, hosted, record.Deletion{}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			rec := must(Deprovision(c.i, c.svc, patch(Request{}), false, start)).Record
			equal(t, c.want, rec.Deletion)
			equal(t, c.nested, rec.Last().Nested)
		})
	}
}

func TestUndelete(t *testing.T) {
	for _, c := range []struct {
		name         string
		i            Instance
		now          time.Time
		want, detail string
	}{
		{"a retained instance comes back as it was", retained(retaining), late, "deploy", `small db/1.0.0 {"disk":10}`},
		{"it must be deleted", inState(Ready), start, "error", "ready, not deleted"},
		{"it must have been retained", inState(Deleted), start, "error", "not retained"},
		{"the retention must not have ended", retained(retaining), start.Add(72 * time.Hour), "error", "ended at 2030-01-04"},
	} {
		t.Run(c.name, func(t *testing.T) {
			d, err := Undelete(c.i, v2, c.now)
			decided(t, d, err, c.want, c.detail)
			if err == nil {
				equal(t, record.Deletion{}, d.Record.Deletion)
			}
		})
	}
}
