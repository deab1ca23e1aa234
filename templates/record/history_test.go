package record_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/internal/fixture"
	"github.com/epoq-broker/epoq/templates/record"
)

// spell writes a history as "version/plan result", with no result for a success and no plan for a bare version.
func spell(h record.History) string {
	var texts []string
	for _, d := range h {
		texts = append(texts, strings.TrimSuffix(strings.TrimSuffix(d.Version+"/"+d.PlanID, "/")+" "+string(d.Result), " succeeded"))
	}
	return strings.Join(texts, ", ")
}

// play makes the history of deploys that are written as spell writes them.
func play(deploys string) (h record.History) {
	for text := range strings.SplitSeq(deploys, ", ") {
		values, result, failed := strings.Cut(text, " ")
		if !failed {
			result = string(record.Succeeded)
		}
		version, plan, _ := strings.Cut(values, "/")
		h = h.With(record.Values{Epoq: completion.Next(time.Unix(1, 0)), Version: version, PlanID: plan}, record.Result(result))
	}
	return h
}

func TestAHistoryKeepsWhatStillMatters(t *testing.T) {
	for deploys, want := range map[string]string{
		"1.0.0/a, 1.0.0/a":                                              "1.0.0/a",
		"1.0.0/a, 1.0.0/b, 1.0.0/b":                                     "1.0.0/a, 1.0.0/b",
		"1.0.0/a, 1.0.0/b, 1.0.0/c":                                     "1.0.0/b, 1.0.0/c",
		"1.0.0/a, 2.0.0/a, 2.0.0/b, 2.0.0/c":                            "1.0.0, 2.0.0/b, 2.0.0/c",
		"1.0.0/a, 2.0.0/a, 2.0.0/b, 3.0.0/b":                            "2.0.0/b, 3.0.0/b",
		"1.0.0/a, 2.0.0/a, 1.0.0/a":                                     "2.0.0/a, 1.0.0/a",
		"1.0.0/a, 1.0.0/b partial, 1.0.0/c applied, 1.0.0/d partial":    "1.0.0/a, 1.0.0/c applied, 1.0.0/d partial",
		"1.0.0/a, 1.0.0/b applied, 1.0.0/c partial, 1.0.0/d":            "1.0.0/a, 1.0.0/d",
		"1.0.0/a, 1.0.0/b partial" + strings.Repeat(", /c partial", 10): "1.0.0/a" + strings.Repeat(", /c partial", 10),
	} {
		fixture.Equal(t, want, spell(play(deploys)))
	}
}

func TestWhatAHistoryTells(t *testing.T) {
	h := play("1.0.0/a, 2.0.0/a, 2.0.0/b, 2.0.0/c applied, 2.0.0/d partial")
	old, upgraded := h.BeforeUpgrade()
	got := fmt.Sprintln(old.Version, upgraded, h.Previous().PlanID, h.Succeeded().PlanID, h.Running().PlanID, h.Attempts()[0].PlanID)
	fixture.Equal(t, "1.0.0 true a b c d\n", got)

	before := spell(h)
	for _, result := range []record.Result{record.Succeeded, record.Applied, record.Partial} {
		h.WithoutAttempts().With(record.Values{PlanID: "x"}, result)
	}
	fixture.Equal(t, before, spell(h))
}

func TestTheSlotsOfFormat2BecomeAHistory(t *testing.T) {
	values := func(version, plan string) string {
		return fmt.Sprintf(`{"epoq":"1.1","version":%q,"plan_id":%q,"restored":true}`, version, plan)
	}
	deployed := `"deployed":` + values("2.0.0", "b")
	for slots, want := range map[string]string{
		`"hold":null`: "",
		deployed:      "2.0.0/b",
		deployed + `,"previous":` + values("2.0.0", "a") + `,"outgrown":{"version":"1.0.0"}`:           "1.0.0, 2.0.0/a, 2.0.0/b",
		deployed + `,"previous":` + values("1.0.0", "a") + `,"outgrown":{"version":"1.0.0"}`:           "1.0.0/a, 2.0.0/b",
		deployed + `,"outgrown":{"version":"1.0.0"}`:                                                   "1.0.0, 2.0.0/b",
		deployed + `,"applied":` + values("2.0.0", "c") + `,"attempts":[` + values("3.0.0", "d") + `]`: "2.0.0/b, 2.0.0/c applied, 3.0.0/d partial",
	} {
		rec, err := record.Parse(fmt.Appendf(nil, `{"format":2,"instance_id":"a","deployment_name":"r_a","desired":%s,%s,"operations":[
			{"kind":"create","epoq":"1.1","request":"0a"},{"kind":"update","epoq":"2.1","request":"rollout 1.5"},{"kind":"update","epoq":"3.1","request":"rollback"},
			{"kind":"delete","epoq":"4.1"},{"kind":"update","epoq":"5.1"}]}`, values("3.0.0", "d"), slots))
		fixture.OK(t, err)
		fixture.Equal(t, want, spell(rec.History))
		var origins []string
		for _, op := range rec.Operations {
			origins = append(origins, op.Origin.String()+op.Rollout+op.Request)
		}
		fixture.Equal(t, []string{"platform0a", "rollout1.5", "rollback", "platform", "undelete"}, origins)
		for _, v := range rec.AllValues() {
			fixture.Equal(t, !v.Epoq.IsZero(), v.RolledBack)
		}

		data, err := rec.Encode()
		fixture.OK(t, err)
		again, err := record.Parse(data)
		fixture.OK(t, err)
		fixture.Equal(t, rec, again)
	}
}
