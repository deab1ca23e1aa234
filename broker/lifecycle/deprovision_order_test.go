package lifecycle

import (
	"testing"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestANestedBrokerComesAfterThePreDeleteErrands(t *testing.T) {
	const nested, errands = "nested_broker: {url: 'https://nested.invalid'}", "errands: {pre_delete: [backup]}"
	svc, retaining := serviceAt("1.0.0", nested, errands), serviceAt("1.0.0", nested, errands, "retain_deleted: 72h")
	running := ready(svc, Request{})
	deleted := func(i Instance, approval bool) Instance {
		return withRecord(i, must(Deprovision(i, svc, patch(Request{}), approval, start)).Record)
	}
	backup := completion.Step{Kind: completion.ErrandTask, Number: 1, Name: "backup"}
	reporting := func(i Instance, state completion.State, step completion.Step, at time.Time) Instance {
		i.Actual.Report = completion.Report{Epoq: i.Record.Last().Epoq, Action: completion.Delete, State: state, Step: step, At: at}
		return i
	}
	equal(t, Dismantle, deleted(running, false).Next(start))
	equal(t, None, stepped(deleted(running, true), start).Next(start)) // COA runs no errand

	over := start.Add(72 * time.Hour)
	kept := ready(retaining, Request{})
	kept = stepped(withRecord(kept, must(Deprovision(kept, retaining, patch(Request{}), false, start)).Record), start)
	equal(t, EndRetention, kept.Next(over))

	for now, cleared := range map[time.Time]Instance{start: stepped(deleted(running, false), start), over: stepped(kept, over)} {
		equal(t, None, cleared.Next(now))
		equal(t, None, reporting(cleared, completion.InProgress, completion.Step{}, now).Next(now)) // another CI
		equal(t, None, reporting(cleared, completion.InProgress, backup, now).Next(now))
		equal(t, false, reporting(cleared, completion.Failed, backup, now).Next(now) == CallNested)

		now = now.Add(40 * time.Minute) // past the first half of the timeout
		passed := reporting(cleared, completion.InProgress, completion.DeleteStep, now)
		equal(t, CallNested, passed.Next(now))
		equal(t, true, passed.NestedDeadline().After(now))
		equal(t, SkipNested, passed.Next(passed.NestedDeadline().Add(time.Second)))
		after := passed.After(CallNested, now)
		equal(t, record.Deprovisioned, after.Nested)
		equal(t, false, after.Last().Nested || hasPreDelete(after))
	}

	// A delete that fails after the deprovision must not back up what is left.
	passed := reporting(stepped(deleted(running, false), start), completion.InProgress, completion.DeleteStep, start)
	failed := reporting(stepped(passed, start), completion.Failed, completion.DeleteStep, start)
	equal(t, false, hasPreDelete(deleted(failed, false).Record))
}
