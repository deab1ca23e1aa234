package simulation

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/templates/record"
)

// backupTimeout leaves time for another worker to take a claim over.
const backupTimeout = 100 * time.Second

// backupSettings has a schedule that is due once. A clock that is 100 hours ahead is past keep_after_delete.
const backupSettings = `backups:
  schedule: "2 0 1 1 *"
  spread: 1m
  keep: {daily: 2}
  keep_after_delete: 3d
  timeout: %s
  before_upgrade: %t
  machine: db/first
  backup: ` + dumpCommand + `
  restore: ` + loadCommand + "\n"

// transfers is what a world with backups has besides.
type transfers struct {
	store            *store
	disks            map[string]*disk
	commands         []*command
	latestConnection connection
	restoresGit      bool // a restore of git is planned or done, of which a seed has one
}

// withBackups returns a scenario that may have backups. It rolls dice of its own, so that any other keeps its story.
func (s scenario) withBackups() scenario {
	d := s.dice("backups", 0)
	if !d.chance(0.15) || s.has(noDirector) || s.has(adoptions) {
		return s
	}
	s.modes, s.backups = append(s.modes, backedUp), false // they take the place of the errand
	s.commandFaultRate = oneOf(d, 0.1, 0.2, 0.35)
	return s
}

// backsUpFirst reports whether a backup must come before an upgrade or a forced deploy. COA would not wait for it.
func (s scenario) backsUpFirst() bool { return s.has(backedUp) && !s.has(underCOA) }

// useBackups starts the apps that write, the operator's work with backups, and their faults.
func (w *world) useBackups() {
	w.disks = map[string]*disk{}
	w.restoresGit = slices.ContainsFunc(w.faults, func(f fault) bool { return f.name == "restore" })
	for _, b := range w.directors {
		b.AnswerScripts(w.answerScript)
	}
	w.spawn(&w.actors, w.writeRows)
	w.spawn(&w.actors, w.operator.workWithBackups)
	for _, f := range []fault{
		{name: "outage of the store", share: 0.25, most: 2, cause: (*world).takeStoreDown},
		{name: "database that gives no dump", share: 0.25, most: 1, cause: (*world).ruinDatabase},
	} {
		if w.dice(f.name, -1).chance(f.share) {
			w.plan(f)
		}
	}
}

func (w *world) inUse() []*instance {
	return w.instancesWhere(func(in *instance) bool { return in.belief == created && !in.hosted() && !in.mayBeDeleted() })
}

// writeRows is all the tenants' apps. They leave a database alone until its restore is complete.
func (w *world) writeRows() {
	for d := w.dice("apps", 0); w.sleep(d.between(2*time.Second, 6*time.Second)) && w.inTurmoil(); {
		for _, in := range w.inUse() {
			if w.watchStore(in); len(w.store.backupsOf(in)) == 0 && len(in.requests) == 1 && d.chance(0.5) {
				w.plantOldBackups(in)
			}
			if on := w.diskOf(in); on != nil && !on.halfLoaded {
				on.rows = w.unique("rows ")
			}
		}
	}
}

func (w *world) ruinDatabase(d dice) {
	if in := w.idleDeployment(d); in != nil && w.diskOf(in) != nil {
		w.diskOf(in).unreadable = true
		w.tell(in, "its database will give no dump")
	}
}

// givesNoDump reports whether every backup of an instance must fail.
func (w *world) givesNoDump(in *instance) bool {
	if !w.has(backedUp) {
		return false
	}
	on := w.diskOf(in)
	return on == nil || on.unreadable
}

// chooseBackup returns the id of one that an instance has had, or asks for the latest.
func (w *world) chooseBackup(d dice, in *instance) string {
	w.watchStore(in)
	if b := oneOf(d, w.store.backupsOf(in)...); b != nil && d.chance(0.6) {
		return b.ID
	}
	return record.LatestBackup
}

// perhapsRestoreGit takes git back, a while later, to before a restore that has just been asked for was claimed.
func (w *world) perhapsRestoreGit(d dice) {
	if w.restoresGit || !w.inTurmoil() || !d.chance(0.2) {
		return
	}
	w.restoresGit = true
	w.counts["fault: git is restored to before a backup's restore"]++
	own := w.dice("restore of git", int64(w.now()))
	w.spawn(&w.actors, func() { w.restore(own) })
}

// perhapsCopy may have a create ask for a copy of any instance that has had a backup, also of a deleted one or in another space.
func (w *world) perhapsCopy(d dice, in *instance, r *request) {
	source := oneOf(d, w.instancesWhere(func(other *instance) bool { return other.offering == in.offering && len(w.store.backupsOf(other)) > 0 })...)
	if source == nil || d.chance(0.3) {
		return
	}
	r.source, r.backup, r.skipBackup = source, w.chooseBackup(d, source), true
	w.tell(in, "it is to be a copy of the backup %s of %s", r.backup, source.id)
	own := w.dice("copy "+in.id, 0)
	w.spawn(&w.actors, func() {
		if w.sleep(own.between(2*time.Second, 8*time.Second)) && r.outcome == accepted {
			w.perhapsRestoreGit(own)
		}
	})
}

// transfer asks for a backup or a restore, with the platform's login, and follows the run to its end.
func (p *platform) transfer(d dice, in *instance) {
	w, r, body := p.w, &request{verb: backUp}, object{}
	if len(w.store.backupsOf(in)) > 0 && d.chance(0.75) {
		r = &request{verb: restoreBackup, source: in, backup: w.chooseBackup(d, in), skipBackup: d.chance(0.4)}
		body = object{"backup": r.backup, "skip_backup": r.skipBackup}
	}
	w.begin(in, r)
	runs := fmt.Sprintf("service_instances/%s/extensions/%s/runs", in.id, r.verb)
	a := p.call(http.MethodPost, runs, body)
	w.tell(in, "%s %v: %s answers %d %s %s", r.verb, body, a.replica, a.status, a.ID, a.Description)
	if r.answered, r.operation = w.now(), a.ID; a.status/100 == 4 {
		r.outcome = refused
	}
	if a.status != http.StatusAccepted {
		return
	}
	if r.outcome = accepted; r.verb == restoreBackup {
		w.perhapsRestoreGit(d)
	}
	for w.now()-r.answered < 3*backupTimeout && w.sleep(pollInterval/2) {
		a := p.call(http.MethodGet, runs+"/"+r.operation, nil)
		if ended := outcome(a.State); ended == succeeded || ended == failed {
			r.outcome, r.ended, r.description = ended, w.now(), a.Description
			w.tell(in, "%s says that the %s %s has %s: %s", a.replica, r.verb, r.operation, ended, a.Description)
			w.counts[fmt.Sprint("platform: ", r.verb, " ", ended)]++
			w.judgeTransfer(in, r)
			return
		}
	}
}

func (o *operator) workWithBackups() {
	w, d := o.w, o.w.dice("operator's backups", 0)
	// The other deployers and the nested brokers that are simulated know only the platform's instances.
	mayDrill := w.has(builtinPipeline) && !w.has(nestedBrokers)
	for w.sleep(d.between(20*time.Second, 70*time.Second)) && w.inTurmoil() {
		switch in, roll := oneOf(d, w.inUse()...), d.IntN(6); {
		case in == nil:
		case roll < 2 && mayDrill:
			o.drill(in, w.chooseBackup(d, in))
		case roll < 3:
			o.restoreBackup(in, w.chooseBackup(d, in), d.chance(0.4))
		case roll < 5:
			o.repair(in, redeploy, broker.RepairOptions{Force: true, SkipBackup: d.chance(0.2)})
		default:
			o.command(in, &request{verb: backUp}, func() error {
				_, err := o.broker.Runs.BackUp(o.alive, in.id)
				return err
			})
		}
	}
}

func (o *operator) restoreBackup(in *instance, backup string, skipBackup bool) outcome {
	return o.command(in, &request{verb: restoreBackup, source: in, backup: backup, skipBackup: skipBackup}, func() error {
		plan, err := o.broker.Runs.PlanRestore(o.alive, in.id, backup)
		if err == nil {
			_, err = o.broker.Runs.Restore(o.alive, plan, skipBackup)
		}
		return err
	})
}

func (o *operator) drill(in *instance, backup string) {
	var deployment string
	err := o.run(func() error {
		started, err := o.broker.Instances.StartDrill(o.alive, in.id, backup)
		deployment = started.Deployment
		return err
	})
	o.w.tell(in, "epoq backup drill %s: %s %s", backup, deployment, said(err))
	if err == nil {
		o.w.counts["operator: drill"]++
	}
}

// withoutDoomed leaves out the remedies that begin with a backup which must fail, if doctor offers to skip that.
func (w *world) withoutDoomed(in *instance, remedies []assess.Remedy) []assess.Remedy {
	skipping := slices.DeleteFunc(slices.Clone(remedies), func(remedy assess.Remedy) bool { return !remedy.SkipBackup })
	if len(skipping) > 0 && w.givesNoDump(in) {
		return skipping
	}
	return remedies
}
