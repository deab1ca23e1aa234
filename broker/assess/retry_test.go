package assess

import (
	"slices"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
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

func TestSkippingTheErrandsDoesNotBringBackABackupThatWasSkipped(t *testing.T) {
	backup := record.Transfer{Kind: record.Backup}
	failed, passed := record.AwaitedTransfer{Transfer: backup}, record.AwaitedTransfer{Transfer: backup, Done: true}
	for name, test := range map[string]struct {
		earlierKind     record.Kind
		earlier, latest record.AwaitedTransfer
		skipsBackup     bool
	}{
		"it failed, and was skipped":  {earlierKind: record.Delete, earlier: failed, skipsBackup: true},
		"it failed, and then passed":  {earlierKind: record.Delete, earlier: failed, latest: passed},
		"it passed":                   {earlierKind: record.Delete, earlier: passed},
		"it failed before an upgrade": {earlierKind: record.Update, earlier: failed},
	} {
		t.Run(name, func(t *testing.T) {
			s := ready(t, "errands: {pre_delete: [dump]}, ")
			s.deletes(false)
			last := len(s.Record.Operations) - 1
			s.Record.Operations[last].Transfer = test.latest
			s.Record.Operations = slices.Insert(s.Record.Operations, last, record.Operation{Kind: test.earlierKind, Outcome: completion.Failed, Transfer: test.earlier})
			s.Actual.Report = completion.Report{Epoq: s.Record.Last().Epoq, Action: completion.Delete, State: completion.Failed}

			remedies := Assess(s.Observed, s.now).NextStep().Remedies
			if len(remedies) != 1 || !remedies[0].SkipPreDelete || remedies[0].SkipBackup != test.skipsBackup {
				t.Errorf("the remedies are %+v", remedies)
			}
		})
	}
}
