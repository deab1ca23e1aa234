package assess

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestAWayPastAnObstacleLeadsPastAFailedBackupToo(t *testing.T) {
	s := ready(t, "")
	s.commands(lifecycle.Redeploy)
	s.Record.Operations[len(s.Record.Operations)-1].Transfer.Kind = record.Backup
	s.TransferRun.State = completion.Failed

	var got []string
	for _, remedy := range Assess(s.Observed, s.now).Obstructed(Obstruction{Obstacle: completion.Drift, LosesData: true}).Remedies {
		got = append(got, remedy.CommandLine())
	}
	const forced = "epoq redeploy i1 --overwrite-drift --force"
	if diff := cmp.Diff([]string{forced, forced + " --skip-backup"}, got); diff != "" {
		t.Errorf("remedies (-want +got):\n%s", diff)
	}
}
