package lifecycle

import (
	"errors"
	"testing"

	"github.com/epoq-broker/epoq/templates/service"
)

func TestAdmit(t *testing.T) {
	limited := serviceAt("1.0.0", "max_instances: 1")
	small, large := ready(v1, Request{InstanceID: "two"}), ready(v1, Request{InstanceID: "two", PlanID: "large"})
	leaving, foreign := updating(large, v1, Request{PlanID: "medium"}), ready(v1, Request{InstanceID: "two", ServiceID: "other"})
	for _, c := range []struct {
		name       string
		svc        *service.Service
		state      State
		plan       string
		other      Instance
		want, part string
	}{
		{"a full service takes no more", limited, Absent, "small", small, "invalid", "service db has reached its limit of 1"},
		{"a reused id is a new instance", limited, Deleted, "small", small, "invalid", "service db"},
		{"an instance counts until it is deleted", limited, Absent, "small", deleting(small), "invalid", "service db"},
		{"a deleted instance does not count", limited, Absent, "large", deleted(large), "", ""},
		{"another service does not count", limited, Absent, "small", foreign, "", ""},
		{"a full service lets its instances change", limited, Ready, "medium", small, "", ""},
		{"a full plan takes no more", v1, Ready, "large", large, "invalid", "plan large has reached its limit of 1"},
		{"another plan does not count", v1, Absent, "large", small, "", ""},
		{"an instance counts for the plan that it is joining", v1, Absent, "large", updating(small, v1, Request{PlanID: "large"}), "invalid", "plan large"},
		{"an instance counts for the plan that it is leaving", v1, Absent, "large", leaving, "invalid", "plan large"},
		{"its place is free before the success is recorded", v1, Absent, "large", arrived(leaving), "", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			fleet := func() (List, error) { return List{Instances: []Instance{c.other}}, nil }
			refused(t, Admit(inState(c.state), creating(v1, Request{PlanID: c.plan}).Record, c.svc, fleet, start), c.want, c.part)
		})
	}
}

func TestAnUnreadableFleetMattersOnlyUnderALimit(t *testing.T) {
	fleet := func() (List, error) { return List{}, errors.New("unreadable") }
	refused(t, Admit(Instance{}, creating(v1, Request{}).Record, v1, fleet, start), "", "")
	refused(t, Admit(Instance{}, creating(v1, Request{PlanID: "large"}).Record, v1, fleet, start), "error", "unreadable")
}
