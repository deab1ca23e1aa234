package assess

import (
	"fmt"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// halfRestored finds data that a restore has begun to replace. That lasts until a restore succeeds.
func (a Assessment) halfRestored() Condition {
	failed := a.seen.FailedRestore
	if failed == nil || !a.serves() {
		return Condition{}
	}
	remedy := Remedy{
		Command: RestoreBackup, InstanceID: a.id(), Purpose: "To restore it again",
		Backup: failed.Transfer.From.ID, SkipBackup: a.seen.BackupsFail,
	}
	return Condition{
		HalfRestored, fmt.Sprintf("The restore of the backup %s failed half way, so the data may be incomplete.", remedy.Backup),
		advise(fmt.Sprintf("`epoq action list %s` has the cause: remove it. `epoq backup list %[1]s` has the other backups, and the one taken before the restore.", a.id()), []Remedy{remedy}),
	}
}

// afterFailedBackup says what to do when an operation has failed for lack of the backup that comes first.
func (a Assessment) afterFailedBackup() Advice {
	const without = "If the database is too broken to be backed up, and you accept that"
	cause := fmt.Sprintf("Nothing was changed, since the backup that comes first failed. `epoq show %s` has that run: remove the cause.", a.id())
	if a.last().Kind == record.Delete {
		return advise(cause+" Then have the instance deleted again.", a.offerDelete(without, lifecycle.Skips{Backup: true}))
	}
	again, skipping := a.Offer(Redeploy, "To try again"), a.Offer(Redeploy, without)
	for n := range again {
		again[n].Allow = again[n].Allow.With(a.last().Allow)
		skipping[n].Allow, skipping[n].SkipBackup = again[n].Allow, true
	}
	return advise(cause, again, skipping)
}
