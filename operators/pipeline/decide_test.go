package pipeline

import (
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestPending(t *testing.T) {
	now := time.Now()
	older := completion.Next(now)
	ours := completion.Next(now, older)
	twin, newer := completion.Next(now.Add(time.Hour), older), completion.Next(now, ours)
	type actual = completion.Actual
	says := func(action completion.Action, state completion.State, age time.Duration, attempt int) completion.Report {
		return completion.Report{Epoq: ours, Action: action, State: state, At: now.Add(-age), Attempt: attempt}
	}
	deleting := func(edits ...edit) edit {
		return func(r *record.Record) {
			lastOf(r).Kind, r.Desired.Epoq, r.Deletion.Cleared = record.Delete, older, true
			for _, edit := range edits {
				edit(r)
			}
		}
	}
	updating := func(*record.Record) {}
	for name, c := range map[string]struct {
		record edit
		actual actual
		want   completion.Action
	}{
		"update":                  {updating, actual{Enabled: true, Deployed: older, Failed: older}, completion.Deploy},
		"update past its timeout": {overdue, actual{Enabled: true}, completion.Deploy},
		"not enabled":             {updating, actual{}, ""},
		"deployed":                {updating, actual{Enabled: true, Deployed: ours}, ""},
		"superseded":              {updating, actual{Enabled: true, Deployed: newer}, ""},
		"superseded by a twin":    {updating, actual{Enabled: true, Deployed: twin}, ""},
		"a newer epoq was tried":  {updating, actual{Enabled: true, Failed: newer}, ""},
		"failure file":            {updating, actual{Enabled: true, Failed: ours}, ""},
		"failure report":          {updating, actual{Enabled: true, Report: says(completion.Deploy, completion.Failed, time.Hour, 1)}, ""},
		"claimed":                 {updating, actual{Enabled: true, Report: says(completion.Deploy, completion.InProgress, 0, 1)}, completion.Deploy},

		"delete with no manifest": {deleting(), actual{}, completion.Delete},
		"delete while enabled":    {deleting(), actual{Enabled: true}, ""},
		"delete not cleared":      {deleting(func(r *record.Record) { r.Deletion.Cleared = false }), actual{}, ""},
		"delete timed out":        {deleting(overdue), actual{}, ""},
		"retained":                {deleting(retained), actual{}, ""},
		"retention over":          {deleting(succeeded, overdue), actual{}, completion.Delete},
		"buried":                  {deleting(buried), actual{}, ""},
		"delete confirmed":        {deleting(), actual{Report: says(completion.Delete, completion.Succeeded, 0, 1)}, ""},
		"delete seen to fail":     {deleting(), actual{Report: says(completion.Delete, completion.Failed, time.Hour, 1)}, ""},
		"retry is due":            {deleting(succeeded), actual{Report: says(completion.Delete, completion.Failed, time.Minute, 1)}, completion.Delete},
		"retry backs off":         {deleting(succeeded), actual{Report: says(completion.Delete, completion.Failed, time.Minute, 5)}, ""},
		"retry after many":        {deleting(succeeded), actual{Report: says(completion.Delete, completion.Failed, time.Hour, 500)}, ""},
	} {
		rec := newRecord("a", func(r *record.Record) { r.Desired.Epoq, lastOf(r).Epoq = ours, ours }, c.record)
		if got := (work.Instance{Instance: lifecycle.Instance{Record: rec, Actual: c.actual}}).Pending(time.Now()); got.Action != c.want || c.want != "" && got.Epoq != ours {
			t.Errorf("%s: got %v, want %q", name, got, c.want)
		}
	}
}
