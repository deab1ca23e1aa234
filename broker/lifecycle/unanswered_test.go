package lifecycle

import (
	"testing"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestDeployMayStart(t *testing.T) {
	changing := inState(Updating)
	withFailureFile := changing
	withFailureFile.Actual.Failed = changing.Record.Last().Epoq
	afterBackup := func(i Instance) Instance {
		rec, last := i.edit()
		last.Transfer.Kind = record.Backup
		return withRecord(i, rec)
	}
	deleteAfterTimeout := afterBackup(withRecord(changing, must(Deprovision(changing, nil, patch(Request{}), true, late)).Record))
	lostResult := inState(Ready)
	lostResult.Actual = completion.Actual{Enabled: true}
	for name, c := range map[string]struct {
		i    Instance
		by   Deployer
		now  time.Time
		want bool
	}{
		"timed out under COA":                     {changing, COA, late, true},
		"timed out under another CI":              {changing, External, late, true},
		"the built-in pipeline has claims":        {changing, Builtin, late, false},
		"backups do not wait for a dead deployer": {changing, COA, late.Add(24 * time.Hour), false},
		"deployed late":                           {arrived(changing), COA, late, false},
		"reported as failed":                      {failed(changing), External, late, false},
		"has a failure file":                      {withFailureFile, COA, late, false},
		"superseded":                              {superseded(changing), COA, late, false},
		"its success is on record":                {lostResult, COA, start, false},
		"waits for this very backup":              {afterBackup(changing), External, start, false},
		"COA does not know of a delete yet":       {deleteAfterTimeout, COA, late, true},
		"another CI's job may be under way":       {deleteAfterTimeout, External, late, true},
		"a delete does not fail for the wait":     {deleteAfterTimeout, COA, late.Add(time.Hour), false},
	} {
		t.Run(name, func(t *testing.T) { equal(t, c.want, c.i.DeployMayStart(c.by, c.now)) })
	}
}
