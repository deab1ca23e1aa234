package lifecycle

import (
	"testing"
	"time"
)

func TestNext(t *testing.T) {
	const day = 24 * time.Hour
	enabled := inState(Creating)
	enabled.Actual.Enabled = true
	nested := arrived(creating(nesting, Request{}))
	nestedLate := nested
	nestedLate.Actual.Report.At = late
	overtaken := func(i Instance) Instance {
		i.Actual.Applied = superseded(i).Actual.Deployed
		return i
	}
	disabledSince := nested
	disabledSince.Actual.Enabled = false
	dismantled, nestedDelete := stepped(inState(Deleting), start), deleting(ready(nesting, Request{}))
	unconfirmed := stepped(stepped(deleting(inState(CreateFailed)), start), start)
	approval := inState(Ready)
	approval = stepped(withRecord(approval, must(Deprovision(approval, v1, patch(Request{}), true, start)).Record), start)
	retainedNested := retained(serviceAt("1.0.0", "retain_deleted: 72h", "nested_broker: {url: 'https://nested.invalid'}"))
	for _, c := range []struct {
		name  string
		i     Instance
		after time.Duration
		want  Step
	}{
		{"an absent instance needs nothing", Instance{}, 0, None},
		{"a create is enabled", inState(Creating), 0, Enable},
		{"a create is enabled even after its timeout", inState(Creating), day, Enable},
		{"an enabled create waits for the pipeline", enabled, 0, None},
		{"a failed deploy is neither recorded nor enabled", inState(CreateFailed), 0, None},
		{"a success is recorded", arrived(enabled), 0, RecordOutcome},
		{"a recorded success needs nothing", inState(Ready), 0, None},
		{"the nested broker hears of a deploy", nested, 0, CallNested},
		{"a create gets a second chance after its deadline", nested, day, RetryNested},
		{"which lasts for a timeout", stepped(nested, start.Add(day)), day + time.Hour, CallNested},
		{"the nested broker is then left alone", stepped(nested, start.Add(day)), day + 2*time.Hour, None},
		{"also if a wrong clock has begun that chance", stepped(nested, start.Add(day)), 2 * time.Hour, None},
		{"what was disabled after its deploy, as by a delete that a restore has taken, stays so", disabledSince, 2 * time.Hour, None},
		{"the nested broker hears nothing of a deploy that a later one has replaced", overtaken(nested), 0, None},
		{"nor is one called that does not exist", overtaken(arrived(enabled)), 0, None},
		{"a late deploy gives the nested broker new time", nestedLate, 3 * time.Hour, CallNested},

		{"a delete dismantles", inState(Deleting), 0, Dismantle},
		{"the nested broker has the first half of a delete", nestedDelete, 30 * time.Minute, CallNested},
		{"the nested broker is then given up", nestedDelete, 31 * time.Minute, SkipNested},
		{"a delete goes on once it is told", stepped(nestedDelete, start), 0, Dismantle},
		{"a delete goes on once it is given up", withRecord(nestedDelete, nestedDelete.After(SkipNested, start)), 0, Dismantle},
		{"a dismantled delete waits for the pipeline", dismantled, 0, None},
		{"a delete's timeout is recorded", dismantled, day, RecordOutcome},
		{"a failed delete is withdrawn", inState(DeleteFailed), day, None},
		{"a lack of files does not show that machines are gone", unconfirmed, 0, None},
		{"the pipeline's confirmation does", arrived(unconfirmed), 0, MarkDeleted},
		{"a delete that needs approval waits while there are files", approval, day, None},
		{"it needs no confirmation once they are gone", Instance{Record: approval.Record}, day, MarkDeleted},
		{"a retained deployment is left alone", retained(retaining), 3*day - time.Second, None},
		{"it is cleared when the retention ends", retained(retaining), 3 * day, EndRetention},
		{"it is cleared only once", stepped(retained(retaining), start.Add(3*day)), 3 * day, None},
		{"its nested broker is told before it is cleared", retainedNested, 3 * day, CallNested},
		{"a deleted instance is remembered for 30 days", inState(Deleted), 30*day - time.Second, None},
		{"it is then forgotten", inState(Deleted), 30 * day, Forget},

		{"a hosted child goes to its parent's broker", newChild(hosted, Request{}), 0, CallNested},
		{"a hosted child's create gets a second chance too", newChild(hosted, Request{}), day, RetryNested},
		{"its timeout is then recorded", stepped(newChild(hosted, Request{}), start.Add(day)), 2 * day, RecordOutcome},
		{"a hosted child's delete never skips that broker", deleting(readyHosted()), 59 * time.Minute, CallNested},
		{"a hosted child's failed delete is withdrawn", stepped(deleting(readyHosted()), late), day, None},
		{"a deleted hosted child is forgotten too", stepped(deleting(readyHosted()), start), 30 * day, Forget},
	} {
		t.Run(c.name, func(t *testing.T) { equal(t, c.want, c.i.Next(start.Add(c.after))) })
	}
}

func TestAwaitsNested(t *testing.T) {
	fresh, running := creating(nesting, Request{}), ready(nesting, Request{})
	forwarding := serviceAt("1.0.0", "nested_broker: {url: 'https://nested.invalid', forward_updates: true}")
	for _, c := range []struct {
		name string
		i    Instance
		want bool
	}{
		{"a create awaits it", fresh, true},
		{"a finished create does not", running, false},
		{"an update does not", updating(running, nesting, Request{Name: "new"}), false},
		{"a forwarded update does", updating(running, forwarding, Request{Name: "new"}), true},
		{"a delete awaits it", deleting(running), true},
		{"a delete that it has heard of does not", stepped(deleting(running), start), false},
	} {
		t.Run(c.name, func(t *testing.T) {
			equal(t, c.want, c.i.AwaitsNested(TokenOf(c.i.Record)))
			equal(t, false, c.i.AwaitsNested(Token{}))
		})
	}
}
