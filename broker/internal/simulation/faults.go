package simulation

import (
	"cmp"
	"fmt"
	"regexp"
	"time"
)

// A fault is one kind of thing that goes wrong. The director's tasks have theirs in chooseFate.
type fault struct {
	name  string
	share float64 // of the seeds that have it
	most  int64   // times in such a seed
	cause func(*world, dice)
	// shares replaces share in the seeds that have a mode.
	shares map[mode]float64
}

var faults = []fault{
	{name: "crash", share: 0.4, most: 4, cause: (*world).crash},
	{name: "lost replies", share: 0.35, most: 4, cause: troubling(lossy, templatesHost, secretsHost, directorHost, credHubHost, brokerHost)},
	{name: "late pushes", share: 0.35, most: 4, cause: troubling(late, templatesHost, secretsHost)},
	{name: "outage", share: 0.3, most: 3, cause: troubling(down, templatesHost, secretsHost, directorHost, credHubHost)},
	{name: "hung server", share: 0.2, most: 2, cause: troubling(hung, templatesHost, secretsHost, directorHost, credHubHost)},
	{name: "slow server", share: 0.2, most: 2, cause: troubling(slow, templatesHost, secretsHost, directorHost)},
	{name: "restore", share: 0.25, most: 1, cause: (*world).restore, shares: map[mode]float64{hostedChildren: 0.4}},
	{name: "wrong clock", share: 0.2, most: 1, cause: (*world).setClockWrong, shares: map[mode]float64{noDirector: 0.7}},
	{name: "lost deployment", share: 0.2, most: 1, cause: (*world).loseDeployment},
	{name: "edit on the director", share: 0.25, most: 3, cause: (*world).editDeployment},
	{name: "broken record", share: 0.15, most: 1, cause: func(w *world, d dice) { w.operator.breakRecord(d) }},
	{name: "broken pre_delete errand", share: 0.15, most: 1, cause: (*world).breakErrand},
	{name: "nested calls that land late", most: 3, cause: troubling(late, nestedHost), shares: map[mode]float64{nestedBrokers: 0.45}},
	{name: "trouble with nested brokers", most: 3, cause: troubleNested, shares: map[mode]float64{nestedBrokers: 0.45}},
}

// shareIn may be asked of a fault that has a share for at most one of a seed's modes.
func (f fault) shareIn(s scenario) float64 {
	for m, share := range f.shares {
		if s.has(m) {
			return share
		}
	}
	return f.share
}

func troubleNested(w *world, d dice) {
	troubling(oneOf(d, slow, slow, lossy, hung, down), nestedHost)(w, d)
}

func (w *world) causeFaults() {
	for _, f := range w.faults {
		w.plan(f)
	}
}

func (w *world) plan(f fault) {
	d := w.dice(f.name, 0)
	for n := range 1 + d.Int64N(f.most) {
		at := d.between(5*time.Second, turmoil-30*time.Second)
		w.spawn(&w.actors, func() {
			if w.sleep(at) && w.inTurmoil() {
				w.counts["fault: "+f.name]++
				f.cause(w, w.dice(f.name, n+1))
			}
		})
	}
}

// lasting returns how long a fault lasts, which is not beyond the turmoil.
func (w *world) lasting(d dice, most time.Duration) time.Duration {
	return min(d.between(time.Second, most), turmoil-w.now())
}

func troubling(e effect, hosts ...string) func(*world, dice) {
	return func(w *world, d dice) {
		t := &trouble{effect: e, host: w.eitherOf(d, oneOf(d, hosts...)), since: w.now(), until: w.now() + w.lasting(d, oneOf(d, timeout/2, 2*timeout))}
		if t.host != brokerHost && d.chance(0.3) {
			t.from = oneOf(d, w.replicas[:]...).name
		}
		w.troubles = append(w.troubles, t)
		w.tell(nil, "%s %s for %s until %s", t.host, e, cmp.Or(t.from, "all"), t.until.Round(time.Second))
	}
}

// crash kills one replica or all. What they have sent still arrives.
func (w *world) crash(d dice) {
	victims := []*replica{oneOf(d, w.replicas[:]...)}
	if d.chance(0.2) {
		victims = w.replicas[:]
	}
	// The moment after a commit is the worst.
	for before, limit := w.lastCommit, w.now()+20*time.Second; w.lastCommit == before && w.now() < limit; {
		if !w.sleep(200 * time.Millisecond) {
			return
		}
	}
	w.crashFor(victims, w.lasting(d, time.Minute))
}

func (w *world) kill(replicas []*replica) {
	w.crashed = true
	for _, r := range replicas {
		r.kill()
		w.tell(nil, "%s crashes", r.name)
	}
	if w.has(backedUp) {
		w.store.updateMounts()
	}
}

func (w *world) boot(replicas []*replica) {
	for _, r := range replicas {
		if r.alive.Err() != nil {
			r.boot(w)
			w.tell(nil, "%s starts", r.name)
		}
	}
}

// setClockWrong sets the clock of one replica, or the director's, until the turmoil is over.
func (w *world) setClockWrong(d dice) {
	r := oneOf(d, w.replicas[:]...)
	name, wrong := r.name, &r.clock
	if d.chance(0.2) {
		name, wrong = "the director", &clock{}
		w.directorAt(w.eitherOf(d, directorHost)).SetClock(wrong.Now)
	}
	w.skew = oneOf(d, 20*time.Second, -20*time.Second, 10*time.Minute, -10*time.Minute, 100*time.Hour, -100*time.Hour)
	wrong.ahead.Store(int64(w.skew))
	w.tell(nil, "the clock of %s is set %s ahead", name, w.skew)
	w.sleep(turmoil - w.now())
	wrong.ahead.Store(0)
}

// idleDeployment picks one that has served its tenant and has no task, or nil.
func (w *world) idleDeployment(d dice) *instance {
	w.watchTasks()
	return oneOf(d, w.instancesWhere(func(in *instance) bool {
		isDeployed := in.present && w.directorOf(in).Manifest(in.deployment) != "" && !in.awaitsMarker()
		return in.belief == created && isDeployed && !in.busy()
	})...)
}

func (w *world) loseDeployment(d dice) {
	if in := w.idleDeployment(d); in != nil {
		must(w.directorOf(in).Remove(in.deployment))
		in.lost, in.touched, in.reached = true, w.now(), state{}
		w.tell(in, "the director loses its deployment")
		w.deploymentIsGone(in)
	}
}

// breakErrand makes an instance's pre_delete errand fail for good.
func (w *world) breakErrand(d dice) {
	if in := w.idleDeployment(d); in != nil {
		in.errandBroken = true
		w.tell(in, "its pre_delete errand will never pass")
	}
}

var diskLine = regexp.MustCompile(`persistent_disk: \d+`)

// editDeployment is an operator who uses the bosh command.
func (w *world) editDeployment(d dice) {
	in := w.idleDeployment(d)
	if in == nil {
		return
	}
	disk := in.reached.disk + 1000
	edited := diskLine.ReplaceAllString(w.directorOf(in).Manifest(in.deployment), fmt.Sprint("persistent_disk: ", disk))
	switch d.IntN(4) {
	case 3:
		var err error
		if w.outside(func() { err = w.directorOf(in).FailDeploy(in.deployment, edited) }); err == nil {
			in.reached.disk, in.touched, in.failedByHand = disk, w.now(), true
			w.counts["fault: a deploy by hand grows a disk and fails"]++
			w.tell(in, "its disk is raised to %d by a deploy by hand, which fails", disk)
		}
	case 0:
		if w.directorOf(in).SetManifest(in.deployment, edited) == nil { // CredHub may have lost its password
			in.reached.disk, in.touched = disk, w.now()
			w.tell(in, "its disk is raised to %d by hand", disk)
		}
	case 1:
		must(w.directorOf(in).Restart(in.deployment))
		w.tell(in, "bosh restart")
	case 2:
		if w.directorOf(in).Stop(in.deployment, "db", true) == nil {
			w.tell(in, "bosh stop")
			length := w.lasting(d, timeout)
			in.stopped = max(in.stopped, w.now()+length)
			w.sleep(length)
			w.tell(in, "bosh start")
			_ = w.directorOf(in).Stop(in.deployment, "db", false) // it may have been deleted
		}
	}
}
