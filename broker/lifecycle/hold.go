package lifecycle

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

const maxHoldReason = 300

// HeldPrefix starts the reason for which a rollout leaves a held instance behind.
const HeldPrefix = "it is held"

// Hold decides to keep an instance at its version, in place of any earlier hold. until may be zero.
func Hold(i Instance, reason string, until, now time.Time) (Decision, error) {
	reason = strings.TrimSpace(reason)
	switch state := i.State(now); {
	case reason == "", utf8.RuneCountInString(reason) > maxHoldReason, !utf8.ValidString(reason), strings.ContainsFunc(reason, unicode.IsControl):
		return Decision{}, decline("the reason must be one line of 1 to %d characters", maxHoldReason)
	case !until.IsZero() && !until.After(now):
		return Decision{}, decline("the hold would end at %s, which has passed", until.UTC().Format(time.RFC3339))
	case state == Absent:
		return Decision{}, decline("there is no record of it")
	case state == Deleted, state == CreateFailed: // a new create starts a new record
		return Decision{}, decline("its state is %q, so it has no version to keep", state)
	case i.Adopted && state != Ready: // a record would make a failure of what COA may yet deploy
		return Decision{}, decline("COAB's last change of it is not deployed; hold it when that is settled")
	}
	rec, _ := i.edit()
	rec.Hold = &record.Hold{Reason: reason, Since: stamp(now), Until: stamp(until)}
	if i.upgradeIsOpen(now) {
		rec.Hold.Stops = rec.Desired.Epoq
	}
	return Decision{Record: rec, Write: RecordOnly, Verb: "hold"}, nil
}

// Unhold decides to lift an instance's hold. It writes nothing if there is none.
func Unhold(i Instance) (Decision, error) {
	if i.Record == nil {
		return Decision{}, decline("there is no record of it")
	}
	if i.Record.Hold == nil {
		return Decision{Record: i.Record}, nil
	}
	rec, _ := i.edit()
	rec.Hold = nil
	return Decision{Record: rec, Write: RecordOnly, Verb: "unhold"}, nil
}

// holdAgainst returns the hold that deploying a version would break, or nil.
func (i Instance) holdAgainst(version string, now time.Time) *record.Hold {
	if hold := i.Record.HoldAt(now); hold != nil && higher(version, i.LowestVersion(now)) {
		return hold
	}
	return nil
}

// upgradeIsOpen reports whether a pipeline may yet deploy a higher version, also one that has timed out.
func (i Instance) upgradeIsOpen(now time.Time) bool {
	status := i.Status(now)
	return i.Record.Last().Kind == record.Update && (status.State == completion.InProgress || status.Cause == completion.TimedOut) &&
		higher(i.Record.Desired.Version, i.LowestVersion(now))
}

// Held is why an operator's upgrade passes an instance by.
func Held(hold *record.Hold) *Refusal { return decline("it is %s", hold) }

// HoldWarnings says what a hold cannot keep from an instance.
func HoldWarnings(i Instance, now time.Time) []string {
	warnings := []string{}
	switch running, attempts, rec := i.Running(now), i.MayRun(now), i.Record; {
	case i.upgradeIsOpen(now):
		warnings = append(warnings, fmt.Sprintf("its upgrade to %s has begun, and goes on if the director has been given the deploy, or if the pipeline is COA", rec.Desired.Version))
	case i.State(now) == UpdateFailed && higher(running.Version, i.LowestVersion(now)):
		warnings = append(warnings, fmt.Sprintf("a failed rollback may be partly applied, so its tenant cannot change it until you run `epoq redeploy %s`", rec.InstanceID))
	case len(attempts) > 0 && higher(attempts[len(attempts)-1].Version, running.Version):
		warnings = append(warnings, fmt.Sprintf("a failed upgrade may be partly applied, so its tenant cannot change it until you run `epoq rollback %s`", rec.InstanceID))
	}
	if i.Record.Desired.Linked != "" {
		warnings = append(warnings, "it is linked, so an edit of its model still reaches it at once")
	}
	return warnings
}
