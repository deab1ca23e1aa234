package archive_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/broker/internal/runs"
	"github.com/epoq-broker/epoq/completion"
)

func TestScheduledBackupsWaitForTheirTurn(t *testing.T) {
	s := newSite(t, fileCommands+"\n  schedule: '0 3 * * *'")
	const fleet = 6
	for n := range fleet {
		s.Ready(fmt.Sprint("i", n))
	}
	start := func() (ids []string) {
		s.Sync()
		for _, order := range s.Runner().Due(map[runs.Order]bool{}) {
			_, err := s.Runner().Start(t.Context(), order)
			s.Must(err)
			ids = append(ids, order.InstanceID)
		}
		return ids
	}
	day := 24 * time.Hour
	s.Pass(s.Now().Truncate(day).Add(day + 5*time.Hour).Sub(s.Now()))
	first := start()
	if again := start(); len(first) != 4 || len(again) != 0 {
		t.Fatalf("started %v, and then %v", first, again)
	}
	// Long after an errand's tick would have been skipped, the others still get theirs.
	for _, id := range first {
		s.ReportRun(id, completion.Succeeded)
	}
	s.Pass(18 * time.Hour)
	if rest := start(); len(rest) != fleet-len(first) {
		t.Fatalf("started %v, and then %v", first, rest)
	}
}

func TestCheckJudgesBackups(t *testing.T) {
	s := newSite(t, fileCommands+"\n  schedule: '* * * * *'")
	review := func(r *brokertest.Replica) (errors, warnings string) {
		found, err := r.Broker.Checker.Check(t.Context(), nil)
		s.Must(err)
		return strings.Join(found.Errors, "\n"), strings.Join(found.Warnings, "\n")
	}
	s.Ready("a")
	errors, warnings := review(s.Replica)
	s.Lacks(errors+warnings, "backups")

	s.Must(os.RemoveAll(s.store))
	review(s.Replica)
	s.Contains(s.Log.String(), "the store of backups was not checked", "create or mount it")

	s.Ready("b")
	s.Edit(brokertest.ServiceFile, "db/first", "db/2", "((admin_password))", "((admin_pasword))")
	errors, warnings = review(s.Idle(func(o *broker.Options) { o.Deployer = broker.External }))
	s.Contains(errors, "add backups.store")
	s.Contains(warnings, "does not fit the fleet", "no instance db/2", "((admin_pasword)) is in no vars")
}
