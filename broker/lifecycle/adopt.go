package lifecycle

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// adoptedEpoq, "1.0", is the record's name for a state that COAB wrote.
var adoptedEpoq = completion.Next(time.Unix(0, 0))

// Draft returns the start of a record for an instance that COAB made, which is
// enough to read its Actual. Adopt completes it.
func Draft(id string, vars *record.COABVars, svc *service.Service) *record.Record {
	rec := &record.Record{
		InstanceID:   id,
		Deployment:   svc.Prefix() + id,
		Service:      svc.Name,
		ServiceID:    svc.Catalog.ID,
		Platform:     vars.Platform,
		Organization: vars.Organization,
		Space:        vars.Space,
		Desired:      vars.Values,
	}
	rec.Desired.Epoq, rec.Desired.Linked = adoptedEpoq, svc.Model
	// The oldest files name no plan, and a rollout cannot do without one.
	if plans := svc.Catalog.Plans; rec.Desired.PlanID == "" && len(plans) == 1 {
		rec.Desired.PlanID = plans[0].ID
	}
	rec.Settings = settingsFor(rec, svc)
	return rec
}

// Adopt returns an instance that COAB made, as it stands. marked are the values
// in its marker, which matter only if that is not what the draft desires.
func Adopt(draft *record.Record, actual completion.Actual, marked record.Values) Instance {
	op := record.Operation{Kind: record.Create, Epoq: adoptedEpoq, Outcome: completion.Failed}
	switch {
	case !actual.HasManifest:
		op.Description = "The instance was never deployed."
	case actual.Deployed == adoptedEpoq:
		op.Outcome, op.Description = completion.Succeeded, "The instance is ready."
		draft.History = draft.History.With(draft.Desired, record.Succeeded)
	default:
		op.Kind, op.Description = record.Update, "The last update was never deployed."
		deployed := marked
		deployed.Epoq, deployed.COAB = adoptedEpoq, ""
		draft.History = draft.History.With(deployed, record.Succeeded)
	}
	// COAB disables first. As ready, the instance would be brought back by the next rollout.
	if actual.HasManifest && !actual.Enabled {
		op = record.Operation{Kind: record.Delete, Epoq: adoptedEpoq, Outcome: completion.Failed, Description: "The deployment is disabled, but its delete was never finished."}
	}
	if actual.HasManifest && draft.HasNestedBroker() {
		draft.Nested = record.Provisioned
	}
	draft.Operations = []record.Operation{op}
	return Instance{Record: draft, Actual: actual, Marked: marked, Adopted: true}
}

// A COABToken is what matters of the JSON that COAB gave as an operation.
type COABToken struct {
	Kind    record.Kind
	Started time.Time
}

// ParseCOABToken returns the zero COABToken for anything else.
func ParseCOABToken(text string) (token COABToken) {
	var fields map[string]json.RawMessage
	if !strings.HasPrefix(text, "{") || json.Unmarshal([]byte(text), &fields) != nil || json.Unmarshal(fields["startRequestDate"], &token.Started) != nil {
		return COABToken{}
	}
	for name, kind := range map[string]record.Kind{"Create": record.Create, "Update": record.Update, "Delete": record.Delete} {
		// The key is a Java class, which older versions have one package higher.
		const model = "org.springframework.cloud.servicebroker.model."
		if class := name + "ServiceInstanceRequest"; fields[model+"instance."+class] != nil || fields[model+class] != nil {
			return COABToken{kind, token.Started}
		}
	}
	return COABToken{}
}

// Resume returns an adopted instance with the create or update that COAB had
// accepted as its operation. Git shows no such thing: only the token tells of it.
func (i Instance) Resume(token COABToken, now time.Time) Instance {
	rec, last := i.edit()
	timeout := time.Duration(rec.Settings.Timeout)
	*last = record.Operation{Kind: token.Kind, Epoq: adoptedEpoq, Started: stamp(token.Started), Deadline: stamp(token.Started.Add(timeout)), User: rec.Desired.User}
	if token.Kind == record.Create {
		rec.History, rec.Nested, last.Nested = nil, "", rec.HasNestedBroker()
	}
	// As with COAB, a deploy that has arrived is not late. The nested broker gets its time from now.
	if i.Actual.Deployed == adoptedEpoq {
		last.Deadline = stamp(now.Add(timeout))
	}
	i.Record = rec
	return i
}
