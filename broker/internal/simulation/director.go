package simulation

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

const lastRelease = 3

// A task is one of the director's, as seen from there.
type task struct {
	simulator.Task
	in               *instance // nil for an upload, and for a deploy by hand
	state            state     // of a deploy
	submitted, ended time.Duration
	failsAt          simulator.Point
	lift             func()
	isStep           bool // of a rollout
	isSaved          bool
	beforeMarker     bool // it is no run, and its deployment was not adopted yet
	owesScripts      bool // when it ended, the last post-deploy scripts had not passed
}

func (t *task) running() bool { return t.ended == 0 }

func (w *world) startDirectors() {
	w.startDirector(&bosh{name: broker.DefaultDirector})
	if w.has(twoDirectors) {
		w.startDirector(&bosh{name: secondDirector, prefix: secondPrefix})
	}
	w.spawn(&w.others, func() {
		for w.sleep(time.Second) {
			w.watchTasks()
		}
	})
}

func (w *world) startDirector(b *bosh) {
	options := simulator.Options{
		TaskDuration: taskDuration, CancelDelay: time.Second, Stemcells: []simulator.Stemcell{{Name: "jammy", OS: "ubuntu-jammy", Version: "1"}},
		Serve: func(server simulator.Point, handler http.Handler) string {
			host := b.prefix + string(server) + ".invalid"
			w.hosts[host] = handler
			return "https://" + host
		},
	}
	for release := 1; release <= lastRelease && !w.has(uploads); release++ {
		options.Releases = append(options.Releases, simulator.Release{Name: "db", Version: fmt.Sprint(release)})
	}
	var err error
	b.Director, err = simulator.Start(options)
	must(err)
	w.directors = append(w.directors, b)
}

// secretAt returns the value behind a reference, or "" if CredHub has none.
func secretAt(director *bosh, deployment, reference string) string {
	name := strings.TrimSuffix(strings.Trim(reference, "()"), ".value")
	credential, _ := director.Credential("/" + director.Name() + "/" + deployment + "/" + name)
	fields, _ := credential.Value.(map[string]any)
	value, _ := fields["value"].(string)
	return value
}

// directorAnswered notes a request, and takes up the task that it may have started.
func (w *world) directorAnswered(b *bosh, machine string, r *http.Request) {
	if r.Method == http.MethodGet {
		if in := w.instanceOf(strings.TrimPrefix(r.URL.Path, "/deployments/")); in != nil {
			in.read[machine] = w.now()
		}
		return
	}
	w.watchTasks()
	for _, submitted := range b.Tasks()[len(b.tasks):] {
		t := &task{Task: submitted, in: w.instanceOf(submitted.Deployment), submitted: w.now(), lift: func() {}}
		if t.User != b.Client() || t.Kind == simulator.Upload || isDrill(t.Deployment) {
			w.takeUpOther(b, t, machine)
			continue
		}
		if t.in == nil {
			w.violate(nil, knownToPlatform, "task %d is for %q, which nobody has asked for", t.ID, t.Deployment)
			return
		}
		t.beforeMarker = t.in.awaitsMarker() && t.Errand != onRequest && t.Errand != onSchedule
		w.judgePlacement(t, b)
		what := strings.TrimSpace(string(t.Kind) + " " + t.Errand)
		if t.Kind == simulator.Deploy {
			t.state = w.stateOf(t.Manifest, t.Deployment)
			what += " " + t.state.String()
		}
		w.counts["task: "+strings.TrimSpace(string(t.Kind)+" "+t.Errand)]++
		w.tell(t.in, "%s submits task %d: %s%s", machine, t.ID, what, w.chooseFate(t))
		w.judgeTask(t, machine)
		b.tasks, t.in.tasks = append(b.tasks, t), append(t.in.tasks, t)
		t.in.present = t.in.present || t.Kind == simulator.Deploy
	}
}

// takeUpOther takes up a task that is no instance's.
func (w *world) takeUpOther(b *bosh, t *task, machine string) {
	t.in = nil
	if t.Kind == simulator.Upload {
		w.counts["task: upload"]++
		w.tell(nil, "%s submits task %d: upload %s", machine, t.ID, t.URL)
		w.judgeUpload(b, t)
		if w.inTurmoil() && w.dice(t.URL, int64(t.ID)).chance(w.failingRate) {
			w.counts["fault: a task fails at upload"]++
			t.lift = b.Inject(simulator.Fault{At: simulator.Upload, Match: t.URL, Times: 1, Reason: "the download broke off"})
		}
	}
	b.tasks = append(b.tasks, t)
}

// chooseFate may make a task fail or hang at one of its stages, and says so.
func (w *world) chooseFate(t *task) string {
	d := w.dice(t.Deployment, int64(len(t.in.tasks)))
	fault := simulator.Fault{At: t.Kind, Deployment: t.Deployment, Times: 1}
	if t.Kind == simulator.Deploy {
		fault.At = oneOf(d, simulator.Compile, simulator.Deploy, simulator.PostDeploy)
	}
	fails, hangs, fate := d.chance(w.failingRate), d.chance(w.hangingRate), ""
	changesLinked := t.Kind == simulator.Deploy && w.has(linkedModels) && t.in.present
	if changesLinked && d.chance(0.2) {
		// The worst for an update is to leave its values unused, and for an edit to fail among the machines.
		fails, fault.At = true, simulator.Compile
		if t.followsAnother() {
			fault.At = simulator.Deploy
		}
	}
	if t.beforeMarker { // it has no machine to fail on
		fault.At = simulator.Compile
	}
	spared, goesWrong := !w.inTurmoil() || t.in.busy(), fails || hangs
	if t.Errand == preDelete && t.in.errandBroken {
		fails, hangs = true, false
	} else if spared || !goesWrong {
		return ""
	}
	if hangs {
		length := d.between(timeout/2, 2*timeout)
		fault.Hold, fate = true, fmt.Sprintf(", which will hang for %s", length.Round(time.Second))
		w.counts["fault: a task hangs"]++
		w.spawn(&w.others, func() {
			w.sleep(length)
			t.lift()
		})
	}
	if fails {
		// A director's message may quote any property.
		password := t.state.settings["password"]
		if held := t.in.heldSince(w.now()); t.Kind != simulator.Deploy && len(held) > 0 {
			password = held[0].settings["password"]
		}
		fault.Reason, t.failsAt = "it refused "+password, fault.At
		if t.Kind == simulator.Errand {
			fault.ExitCode = 1
		}
		fate += ", which will fail at " + string(fault.At)
		w.counts["fault: a task fails at "+string(fault.At)]++
	}
	t.lift = w.directorOf(t.in).Inject(fault)
	return fate
}

// watchTasks notes what the running tasks have done.
func (w *world) watchTasks() {
	for _, b := range w.directors {
		w.watchTasksOf(b)
	}
}

func (w *world) watchTasksOf(b *bosh) {
	var now []simulator.Task
	for n, t := range b.tasks {
		if !t.running() {
			continue
		}
		if now == nil {
			now = b.Tasks()
		}
		t.Task = now[n]
		awaitsSaving := t.in != nil && t.Kind == simulator.Deploy && !t.isSaved
		if awaitsSaving && b.Manifest(t.Deployment) == t.Manifest {
			t.isSaved = true
			t.in.saved = append(t.in.saved, savedState{t.state, w.now()})
			t.in.reached, t.in.failedByHand = t.state, false
		}
		if t.State == "queued" || t.State == "processing" || t.State == "cancelling" {
			continue
		}
		t.ended = w.now()
		t.lift()
		if t.State == "done" && t.failsAt == simulator.Errand {
			t.State = "error"
		}
		w.tell(t.in, "task %d is %s %s", t.ID, t.State, t.Reason)
		if t.in == nil {
			continue
		}
		if t.beforeMarker {
			w.judgeMarker(t)
		}
		if strings.Contains(t.Reason, "Release") && w.has(uploads) {
			w.violate(t.in, everythingSettle, "task %d was submitted before its release was uploaded", t.ID)
		}
		if t.Updated && w.has(builtinPipeline) { // no other knows of post-deploy scripts
			t.in.owesScripts = t.State != "done"
		}
		t.owesScripts = t.in.owesScripts
		switch reached := &t.in.reached; {
		case t.Kind == simulator.Delete && t.State == "done":
			w.deploymentIsGone(t.in)
		case t.failsAt == simulator.Deploy && strings.HasPrefix(t.Reason, "it refused"):
			reached.disk, reached.nodes, reached.release = max(reached.disk, t.state.disk), max(reached.nodes, t.state.nodes), max(reached.release, t.state.release)
		}
	}
}
