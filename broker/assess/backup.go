package assess

import (
	"fmt"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

const withoutBackup = "If the database is too broken to be backed up, and you accept that"

// halfRestored finds data that a restore has begun to replace. That lasts until a restore succeeds.
func (a Assessment) halfRestored() Condition {
	failed := a.seen.FailedRestore
	if failed == nil || !a.serves() {
		return Condition{}
	}
	if from := failed.Transfer.From; from.InstanceID != a.id() { // a copy, whose create a restore of git has obscured
		return Condition{
			HalfRestored, fmt.Sprintf("The copy of the backup %s of %s may have stopped half way, so the data may be incomplete.", from.ID, from.InstanceID),
			byHandf("Have its tenant make another copy. If its data is good, take a backup of it and restore that."),
		}
	}
	remedy := Remedy{
		Command: RestoreBackup, InstanceID: a.id(), Purpose: "To restore it again",
		Backup: failed.Transfer.From.ID, SkipBackup: a.seen.BackupsFail,
	}
	remedies := []Remedy{remedy}
	if !remedy.SkipBackup { // half a database may give no backup, which the next restore is the first to find
		remedies = append(remedies, skippingBackup(remedies)...)
	}
	byHand := fmt.Sprintf("`epoq action list %s` has the cause: remove it. `epoq backup list %[1]s` has the other backups, and the one taken before the restore.", a.id())
	if a.seen.DeployMayStart(a.seen.Deployer, a.now) {
		byHand, remedies = sentences(byHand, "It can be restored again once its update has a result."), nil
	}
	return Condition{
		HalfRestored, fmt.Sprintf("The restore of the backup %s failed half way, so the data may be incomplete.", remedy.Backup),
		advise(byHand, remedies),
	}
}

// afterFailedBackup says what to do when an operation has failed for lack of the backup that comes first.
func (a Assessment) afterFailedBackup() Advice {
	cause := fmt.Sprintf("Nothing was changed, since the backup that comes first failed. `epoq show %s` has that run: remove the cause.", a.id())
	if a.last().Kind == record.Delete {
		return advise(cause+" Then have the instance deleted again.", a.offerDelete(withoutBackup, lifecycle.Skips{Backup: true}))
	}
	again := a.Offer(Redeploy, "To try again")
	for n := range again {
		again[n].Allow = again[n].Allow.With(a.last().Allow)
	}
	return advise(cause, again, skippingBackup(again))
}

// skippingBackup returns the same commands without the backup that comes first.
func skippingBackup(remedies []Remedy) (skipping []Remedy) {
	for _, remedy := range remedies {
		remedy.Purpose, remedy.SkipBackup = withoutBackup, true
		skipping = append(skipping, remedy)
	}
	return skipping
}
