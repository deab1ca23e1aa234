package assess

import (
	"testing"
	"time"

	"github.com/epoq-broker/epoq/completion"
)

func TestADeleteThatHasFailedStaysStuckWhileItIsTriedAgain(t *testing.T) {
	s := ready(t, "retain_deleted: 1h, errands: {pre_delete: [dump]}, ")
	s.deletes(false)
	s.now = s.now.Add(time.Hour + time.Minute)
	s.takesStep()
	for attempt, want := range map[int]string{1: "", 2: "epoq delete i1 --skip-pre-delete"} {
		s.Actual.Report = completion.Report{Epoq: s.Record.Last().Epoq, Action: completion.Delete, State: completion.InProgress, Attempt: attempt}
		got := ""
		for _, c := range Assess(s.Observed, s.now).Conditions() {
			for _, remedy := range c.Remedies {
				got += remedy.CommandLine()
			}
		}
		if got != want {
			t.Errorf("during try %d the remedy is %q, want %q", attempt, got, want)
		}
	}
}
