package simulation

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates/record"
)

func isDrill(deployment string) bool { return strings.Contains(deployment, "_drill-") }

// watchStore judges an instance's backups that have come or gone.
func (w *world) watchStore(in *instance) {
	s, ctx := w.store, context.Background()
	listed, err := s.catalog.List(ctx, in.id)
	if err != nil {
		w.violate(in, backupsHoldData, "its backups cannot be listed: %v", err)
		return
	}
	known := s.backupsOf(in)
	for _, b := range listed {
		if slices.ContainsFunc(known, func(k *stored) bool { return k.ID == b.ID }) {
			continue
		}
		data, err := s.read(b)
		if _, missing := s.catalog.Get(ctx, in.id, b.ID); errors.Is(missing, backups.ErrNotFound) { // it was withdrawn just now
			continue
		}
		dump := w.dumpThatWrote(data)
		if err != nil || dump == nil || !dump.whole || dump.output() != data || dump.deployment != in.deployment {
			w.violate(in, backupsHoldData, "the backup %s holds %q, which is no whole dump of it: %v", b.ID, data, err)
			return
		}
		w.counts["store: a backup, "+string(b.Reason)]++
		w.tell(in, "the store lists the backup %s, %s, from %s", b.ID, b.Reason, dump)
		s.seen = append(s.seen, &stored{Backup: b, dump: dump})
	}
	for _, k := range known {
		if !k.gone && !slices.ContainsFunc(listed, func(b backups.Backup) bool { return b.ID == k.ID }) {
			w.judgePruned(in, k)
		}
	}
}

func (w *world) judgePruned(in *instance, b *stored) {
	b.gone = true
	w.counts["store: a backup is pruned"]++
	w.tell(in, "the backup %s is gone", b.ID)
	hasNewer := slices.ContainsFunc(w.store.backupsOf(in), func(other *stored) bool { return !other.gone && other.dump.began > b.dump.began })
	if isOld := time.Since(b.Started) > 24*time.Hour; !hasNewer || !isOld {
		w.violate(in, newestBackupStays, "the backup %s is gone; there is a newer one: %t", b.ID, hasNewer)
	}
}

// hasBackup reports whether the store lists one whose dump passes a test.
func (w *world) hasBackup(in *instance, test func(dump *command) bool) bool {
	w.watchStore(in)
	return slices.ContainsFunc(w.store.backupsOf(in), func(b *stored) bool { return !b.gone && test(b.dump) })
}

func begunSince(moment time.Duration) func(*command) bool {
	return func(c *command) bool { return c.began >= moment }
}

func isRunning(c *command) bool { return c.running }

func skipsBackup(r *request) bool { return r.skipBackup }

// judgeCommand judges one as it starts. in is nil for a drill.
func (w *world) judgeCommand(in *instance, c *command) {
	if in == nil || in.restored { // with git's claims gone, nothing keeps work apart
		return
	}
	if others := w.commandsOn(c.deployment, isRunning); len(others) > 0 {
		w.violate(in, transfersApart, "%s starts during %s", c, others[0])
	}
	w.watchTasks()
	for _, t := range in.tasks {
		if t.running() && t.Kind != simulator.Errand && w.keepsWorkApart(in) {
			w.violate(in, transfersApart, "%s starts during task %d", c, t.ID)
		}
	}
}

// judgeTaskWithBackups judges a task as it is submitted.
func (w *world) judgeTaskWithBackups(t *task) {
	in := t.in
	if t.Kind == simulator.Errand || in.restored {
		return
	}
	if running := w.commandsOn(in.deployment, isRunning); len(running) > 0 && w.keepsWorkApart(in) {
		w.violate(in, transfersApart, "task %d starts during %s", t.ID, running[0])
	}
	if t.Kind != simulator.Deploy || !w.backsUpFirst() || !in.present || len(in.saved) == 0 || t.followsAnother() {
		return
	}
	since, cause := in.lastDeploy(), w.causeOf(t)
	if cause != nil && cause.force && cause.operation == "" { // it got no answer, so another may have landed in its place
		cause = cmp.Or(in.lastAsked(func(r *request) bool { return !r.force && w.mayCause(t)(r) }), cause)
	}
	if cause != nil && (cause.skipBackup || cause.rebuild && !cause.force) {
		return
	}
	isForced := false
	if cause != nil {
		since, isForced = max(since, cause.sent), cause.force
	}
	changesVersion := t.state.release != in.saved[len(in.saved)-1].release
	if (changesVersion || isForced) && !w.hasBackup(in, begunSince(since)) {
		w.violate(in, backupComesFirst, "task %d is forced or changes its version, and it has no backup since %s", t.ID, since.Round(time.Second))
	}
}

// keepsWorkApart reports whether deploys and transfers exclude each other. Only the built-in pipeline has claims for that.
// The others rely on the broker, which goes by a run's deadline, and is not asked about an edit of a linked model.
// A delete waits for a late deploy for one timeout, and then takes its backup.
func (w *world) keepsWorkApart(in *instance) bool {
	if w.has(builtinPipeline) {
		return true
	}
	deleteHasWaitedEnough := in.asked(func(r *request) bool {
		isUnderWay := r.operation != "" && r.ended == 0
		return r.verb == remove && isUnderWay && w.now()-r.sent >= timeout
	})
	return w.skew == 0 && !w.has(linkedModels) && !deleteHasWaitedEnough
}

// judgeFinalBackup judges what drops an instance's data. first is the earliest delete that nothing has taken back.
func (w *world) judgeFinalBackup(in *instance, what string, first *request) {
	// Git may not show, after a restore, that it was ever deployed.
	mayLookEmpty := in.restored && w.restoredTo < in.requests[0].ended
	if !in.wasReady() || in.hosted() || mayLookEmpty || w.diskOf(in) == nil {
		return
	}
	if !in.askedSince(first, skipsBackup) && !w.hasBackup(in, begunSince(first.sent)) {
		w.violate(in, backupComesFirst, "%s, and it has no backup since its delete", what)
	}
}

// restores reports whether a request asks for a backup's data.
func restores(r *request) bool { return r.source != nil }

// judgeLoad judges a restore command that is about to change the data.
func (w *world) judgeLoad(c *command, data string) {
	in := w.instanceOf(c.deployment)
	if c.source == nil || data != c.source.output() || !c.source.whole {
		w.violate(in, restoresAreTrue, "%s gets %q, which is no whole dump", c, data)
		return
	}
	loads := w.commandsOn(c.deployment, func(other *command) bool { return other.source != nil })
	if slices.ContainsFunc(loads, func(other *command) bool { return other != c && other.user == c.user }) {
		w.violate(in, restoresAreTrue, "%s repeats a restore", c)
	}
	if in == nil {
		return
	}
	asked := in.lastAsked(func(r *request) bool { return restores(r) && w.answers(c, r) })
	switch {
	case asked == nil:
		w.violate(in, restoresAreTrue, "%s loads %s, which nobody has asked for", c, c.source)
	case asked.source.space != in.space:
		w.violate(in, restoresAreTrue, "%s loads the data of %s, which is in another space", c, asked.source.id)
	case in.asked(func(r *request) bool { return r.skipBackup && restores(r) && w.answers(c, r) }):
	case !w.hasBackup(in, func(dump *command) bool { return dump.user == c.user }):
		w.violate(in, backupComesFirst, "%s changes the data, and its run has stored no backup", c)
	}
}

// answers reports whether a command loads what a request for a restore or a copy has asked for.
func (w *world) answers(load *command, r *request) bool {
	if load.source == nil || load.began < r.sent {
		return false
	}
	w.watchStore(r.source)
	return slices.ContainsFunc(w.store.backupsOf(r.source), func(b *stored) bool {
		isNamed := r.backup == b.ID || r.backup == record.LatestBackup && w.mayBeLatest(b, r)
		return isNamed && b.dump == load.source
	})
}

// mayBeLatest reports whether a request for the latest backup may have got one. Backups are dated by their workers' clocks.
func (w *world) mayBeLatest(b *stored, r *request) bool {
	if b.Reason == backups.BeforeRestore {
		return false
	}
	return w.skew != 0 || !slices.ContainsFunc(w.store.backupsOf(r.source), func(other *stored) bool {
		wasListed := other.Finished.Sub(w.start) < r.sent
		return wasListed && other.Reason != backups.BeforeRestore && other.dump.began > b.dump.began
	})
}

// judgeTransfer compares the final answer to a backup, a restore or a copy with the store and the machines.
func (w *world) judgeTransfer(in *instance, r *request) {
	if r.verb == backUp {
		if r.outcome == succeeded && !w.hasBackup(in, begunSince(r.sent)) {
			w.violate(in, backupsHoldData, "the backup is said to have succeeded, and the store has none")
		}
		return
	}
	loads := w.commandsOn(in.deployment, func(c *command) bool { return w.answers(c, r) })
	if r.outcome == succeeded && !slices.ContainsFunc(loads, func(c *command) bool { return c.whole }) {
		w.violate(in, restoresAreTrue, "the %s is said to have succeeded, and the backup's data was not loaded", r.verb)
	}
	admitsChange := strings.Contains(r.description, "half way") || strings.Contains(r.description, "has reported no result")
	mayBeAnothers := in.asked(func(other *request) bool { return other != r && restores(other) && other.ended == 0 })
	mayBeUnknown := w.skew != 0 || in.restored // to a replica that takes the run for timed out
	if r.verb == restoreBackup && r.outcome == failed && len(loads) > 0 && !admitsChange && !mayBeAnothers && !mayBeUnknown {
		w.violate(in, restoresAreTrue, "%s has changed the data, and the restore only says %q", loads[0], r.description)
	}
}

// backupsAtRest requires a finding for data that a restore has left half replaced.
func (w *world) backupsAtRest(in *instance, findings []broker.Finding) *complaint {
	if !w.has(backedUp) {
		return nil
	}
	if running := w.commandsOn(in.deployment, isRunning); len(running) > 0 {
		return &complaint{in, everythingSettle, running[0].String() + " still runs"}
	}
	if w.isHalfRestored(in) && !in.has(findings, "half-restored") {
		return &complaint{in, restoresAreTrue, "a restore has left its data half replaced"}
	}
	return nil
}

// isHalfRestored leaves out an instance of which git may have lost that.
func (w *world) isHalfRestored(in *instance) bool {
	on := w.diskOf(in)
	return on != nil && on.halfLoaded && slices.Contains(w.inUse(), in) && !in.restored
}

// judgeBackupsAtEnd is for a world at rest, in which the operator has followed doctor's advice.
func (w *world) judgeBackupsAtEnd() {
	for _, in := range w.instances {
		w.watchStore(in)
		if w.isHalfRestored(in) {
			w.violate(in, remedyWorks, "its data is still half replaced")
		}
		if in.restored { // git may have lost the claim that tells the next worker to clean up
			continue
		}
		if users := w.directorOf(in).SSHUsers(in.deployment); len(users) > 0 {
			w.violate(in, transfersTidyUp, "its machines have the users %q", users)
		}
		// What could not be removed while the store was down goes with the instance's next backup.
		if halves, err := w.store.catalog.Abandoned(context.Background(), in.id); err != nil || len(halves) > 0 && !w.store.wasDown {
			w.violate(in, transfersTidyUp, "the store has the half uploads %v: %v", halves, err)
		}
	}
	for _, b := range w.directors {
		w.judgeDrillsLeft(b)
	}
}

// judgeDrillsLeft gives a delete that has failed the time to be tried again.
func (w *world) judgeDrillsLeft(b *bosh) {
	limit := w.now() + 3*timeout
	for name := w.unexplainedDrill(b); name != "" && w.sleep(pollInterval); name = w.unexplainedDrill(b) {
		if w.now() > limit {
			w.violate(nil, transfersTidyUp, "the director still has the drill %s", name)
		}
	}
}

// unexplainedDrill returns one that a director has, or "". It allows one only after a restore of git or with a wrong clock, and with a finding.
func (w *world) unexplainedDrill(b *bosh) string {
	drills := slices.DeleteFunc(b.Deployments(), func(name string) bool { return !isDrill(name) })
	if len(drills) == 0 {
		return ""
	}
	findings, _ := w.operator.doctor() // an error leaves the drill unexplained
	for _, name := range drills {
		isNamed := slices.ContainsFunc(findings, func(f broker.Finding) bool { return f.Deployment == name })
		if !isNamed || w.restoredAt == 0 && w.skew == 0 {
			return name
		}
	}
	return ""
}
