package lifecycle

import "testing"

func TestGivingUpARollbackThatMayHaveArrivedIsAnUpgrade(t *testing.T) {
	const errands = "errands: {pre_upgrade: [snapshot]}"
	old, current := serviceAt("1.0.0", errands), serviceAt("2.0.0", errands)
	rolledBack := func(i Instance) Instance { return withRecord(i, must(Rollback(i, current, start)).Record) }
	upgrading := updating(ready(old, Request{}), current, Request{Version: "2.0.0"})

	forward := rolledBack(failed(rolledBack(succeeded(upgrading)))).Record
	equal(t, "2.0.0", forward.Desired.Version)
	equal(t, true, forward.Last().PreUpgrade != nil)

	back := rolledBack(failed(upgrading)).Record
	equal(t, false, back.Last().PreUpgrade != nil) // the errand might fail on what the upgrade has left
}
