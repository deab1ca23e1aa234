package simulation

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates/record"
)

const (
	// firstAdoptionSeed leaves the seeds below it their stories.
	firstAdoptionSeed = 100001
	// earlierBinding is the id of the one that the on-demand broker has made for each of its instances.
	earlierBinding = "earlier"
	// mostAdoptions is how often the command may have to be run once the faults have stopped.
	mostAdoptions = 4
)

// mayAdopt reports whether a seed's other modes leave room for adoption.
func (s scenario) mayAdopt() bool {
	inTheWay := s.has(underCOA) || s.has(noDirector) || s.has(nestedBrokers) || s.has(uploads)
	return s.seed >= firstAdoptionSeed && !inTheWay
}

// inherit gives a tenant an instance that the on-demand broker has made, and has the operator adopt it some time.
func (w *world) inherit(tenant int) *instance {
	in := w.newInstance(fmt.Sprintf("i%cod", 'a'+tenant), database, nil, "acme")
	in.deployment, in.inherited, in.director = record.OnDemandPrefix+in.id, true, w.directors[0]
	in.belief, in.plan, in.bindings = created, "small", []string{earlierBinding}
	r := w.begin(in, &request{verb: create, disk: 10, settings: map[string]string{"plan": "small", "connections": w.unique(""), "password": w.unique(secretMark)}})
	r.outcome, r.answered, r.ended = succeeded, w.now(), w.now()
	w.directorOf(in).SetConfig(simulator.Config{Type: "cloud", Name: in.deployment}, "vm_extensions: [{name: "+in.id+"}]")
	w.deployOnDemand(in)
	w.spawn(&w.actors, func() { w.operator.adoptUntilDone(in) })
	return in
}

// deployOnDemand is the on-demand broker's upgrade to what the operator's files say. Its
// adapter writes one instance's password in clear, and has the other's kept in CredHub.
func (w *world) deployOnDemand(in *instance) {
	o, created := &w.operator, in.requests[0]
	s := state{disk: created.disk, nodes: 1, release: o.release, edition: o.edition, settings: created.settings}
	if o.files[overridePath(in)] != "" {
		s.disk = overriddenDisk
	}
	password := s.settings["password"]
	if w.dice(in.id, 0).chance(0.5) {
		path := record.OnDemandSecrets(string(database), in.deployment) + "password"
		w.directorOf(in).SetCredential(path, "value", password)
		password = "((" + path + "))"
	}
	must(w.directorOf(in).SetManifest(in.deployment, strings.NewReplacer(
		"((deployment_name))", in.deployment, "((nodes))", "1", "((context.name))", `""`, "((parameters.disk))", fmt.Sprint(s.disk),
		"((parameters.connections))", s.settings["connections"], "((parameters.password))", password,
	).Replace(w.model(o.release, o.edition))))
	in.present, in.reached, in.version, in.touched = true, s, versionOf(o.release), w.now()
	in.saved = append(in.saved, savedState{s, w.now()})
	w.tell(in, "the on-demand broker deploys release %d, edition %d, disk %d", s.release, s.edition, s.disk)
}

// awaitsMarker reports whether the director's manifest is still the on-demand broker's.
func (in *instance) awaitsMarker() bool {
	return in.inherited && in.saved[len(in.saved)-1].epoq.IsZero()
}

func (o *operator) adoptUntilDone(in *instance) {
	w, d := o.w, o.w.dice("adoption of "+in.id, 0)
	for calm := 0; w.sleep(d.between(time.Second, time.Minute)); {
		if !w.inTurmoil() {
			calm++
			o.pushFiles("Bring back what a restore may have taken")
		}
		result := o.adopt(in, d)
		why := strings.Join(result.Reasons, "; ")
		switch {
		case result.Outcome != "" && result.Outcome != broker.NotAdopted:
			return
		case !in.awaitsMarker() && in.asked(is(remove)) && !in.restored: // the pipeline has finished it, and it was deleted since
			return
		case calm > 0 && in.lost && !in.present: // nothing is left to adopt, and atRest requires a finding
			return
		case calm > mostAdoptions && in.restored: // atRest requires a finding
			return
		case calm > mostAdoptions:
			w.violate(in, everythingSettle, "with no fault left, it is not adopted: %s", why)
		case in.awaitsMarker() && !in.busy() && strings.Contains(why, " there"):
			w.deployOnDemand(in)
		}
	}
}

// adopt runs `epoq adopt`, and during the turmoil sometimes kills it.
func (o *operator) adopt(in *instance, d dice) (result broker.AdoptionResult) {
	w := o.w
	p, lifetime := w.newProcess("epoq adopt", &clock{}, true), patience
	defer p.kill()
	if w.inTurmoil() && d.chance(0.5) {
		lifetime = d.between(0, 20*time.Second)
	}
	killer := time.AfterFunc(lifetime, p.kill)
	defer killer.Stop()

	r := w.begin(in, &request{verb: adopt})
	order := broker.AdoptionOrder{Service: serviceName, Deployments: []string{in.deployment}, Plan: in.plan, Organization: in.org, Space: "space"}
	pipelines := map[string]broker.AdoptingPipeline{}
	for n, b := range w.directors {
		pipelines[b.name] = p.pipelines[n].Adopting()
	}
	var err error
	w.outside(func() {
		err = p.broker.Adopt(p.alive, order, pipelines, func(said broker.AdoptionResult) { result = said })
	})
	r.answered = w.now()
	said := fmt.Sprint(result.Outcome, " ", result.Reasons, result.Notes, " ", cmp.Or(err, context.Cause(p.alive)))
	w.judgeText("the output of epoq adopt", said)
	w.counts["operator: adopt: "+cmp.Or(string(result.Outcome), "stopped")]++
	w.tell(in, "epoq adopt, run at %s: %s", r.sent.Round(100*time.Millisecond), said)
	return result
}

// judgeMarker judges a task that has ended, and that began while the deployment had no marker.
func (w *world) judgeMarker(t *task) {
	// The director has no compare-and-swap, so nothing can notice the other broker's deploy between the check and the task.
	overtaken := t.in.touched > t.submitted-inFlight
	if t.Kind != simulator.Deploy || t.Updated && !overtaken {
		w.violate(t.in, adoptionInPlace, "task %d has touched its machines", t.ID)
	}
}

// judgeOnDemandLeftovers requires an instance's BOSH config to last exactly as long as its deployment.
func (w *world) judgeOnDemandLeftovers(in *instance) {
	kept := strings.Contains(fmt.Sprint(w.directorOf(in).Configs()), in.deployment)
	if in.present && !kept {
		w.violate(in, noHarmUnasked, "its BOSH config is gone, and its deployment is not")
	}
	// A replica that fails to remove it tries again only after an hour.
	undisturbed := !in.restored && !in.lost && !w.hadTroubleWith(directorHost, credHubHost, templatesHost, secretsHost)
	if !in.present && kept && undisturbed {
		w.violate(in, everythingSettle, "its deployment is gone, and its BOSH config is not")
	}
}
