package simulation

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Cloud Controller's times, shortened as the service's timeout is.
const (
	pollInterval    = 15 * time.Second
	pollingDuration = 2 * timeout
	firstCleanUp    = 4 * time.Second // doubling
	cleanUpTries    = 7
)

// A platform does what Cloud Controller does: it has one operation on an instance at a time,
// polls, gives up, cleans up after a create that may have half happened, and believes only successes.
type platform struct {
	w       *world
	version string // in the catalog, when it was last read
}

func (p *platform) register(w *world) {
	p.w = w
	p.readCatalog()
}

// readCatalog is `cf update-service-broker`, until it works.
func (p *platform) readCatalog() {
	for p.w.sleep(time.Second) {
		if a := p.call(http.MethodGet, "catalog", nil); a.status == http.StatusOK {
			for _, offered := range a.Services {
				if offered.ID == database {
					p.version = offered.Plans[0].Maintenance.Version
				}
			}
			return
		}
	}
}

func releaseOf(version string) int {
	release, err := strconv.Atoi(strings.Split(version, ".")[1])
	must(err)
	return release
}

func pathOf(in *instance, rest string) string {
	return "service_instances/" + in.id + rest + "?accepts_incomplete=true&service_id=" + string(in.offering) + "&plan_id=" + in.plan
}

func bodyOf(in *instance, r *request) object {
	parameters, name, plan := object{}, in.name, in.plan
	for key, value := range r.settings {
		switch key {
		case "name":
			name = value
		case "plan":
			plan = value
		case "connections":
			parameters[key], _ = strconv.Atoi(value) // the tenant's own number
		default:
			parameters[key] = value
		}
	}
	if r.disk > 0 {
		parameters["disk"] = r.disk
	}
	if r.window != always {
		parameters["maintenanceWindow"] = object{"cron": r.window, "length": "1m"}
	}
	body := object{
		"service_id": in.offering, "plan_id": plan, "parameters": parameters,
		"context": object{"platform": "cloudfoundry", "organization_guid": in.org, "space_guid": in.space, "instance_name": name},
	}
	if r.release > 0 {
		body["maintenance_info"] = object{"version": versionOf(r.release)}
	}
	if r.verb == create {
		body["organization_guid"], body["space_guid"] = in.org, in.space
	} else {
		body["previous_values"] = object{"plan_id": in.plan, "service_id": in.offering, "maintenance_info": object{"version": in.version}}
	}
	if r.verb == create && in.parent != nil {
		parameters["parentReference"] = in.parent.id
	}
	if restores(r) {
		parameters["restoreFrom"] = object{"instance": r.source.id, "backup": r.backup}
	}
	return body
}

// send makes a request, and notes what its answer says.
func (p *platform) send(in *instance, r *request, method string, body object) answer {
	w := p.w
	w.begin(in, r)
	a := p.call(method, pathOf(in, ""), body)
	r.answered, r.operation, r.tooSoon = w.now(), a.Operation, a.Error == "ConcurrencyError"
	asked := ""
	if r.verb != remove {
		asked = fmt.Sprintf(" %v, disk %d, release %d, window %q", r.settings, r.disk, r.release, r.window)
	}
	w.tell(in, "%s%s, sent at %s: %s answers %d %s%s", r.verb, asked, r.sent.Round(100*time.Millisecond), a.replica, a.status, a.Operation, a.Description)
	switch {
	case a.status == http.StatusAccepted:
		r.outcome = accepted
		w.judgeAccepted(in, r)
	case a.status == http.StatusOK, a.status == http.StatusGone && r.verb == remove:
		p.end(in, r, succeeded, "")
	case a.status >= 400 && a.status < 500:
		r.outcome, r.description = refused, a.Description
	}
	return a
}

func (p *platform) end(in *instance, r *request, o outcome, description string) {
	r.outcome, r.ended, r.description = o, p.w.now(), description
	p.w.counts[fmt.Sprint("platform: ", r.verb, " ", o)]++
	if in.parent != nil {
		p.w.counts[fmt.Sprint("platform: ", r.verb, " of a ", in.offering, " ", o)]++
	}
	p.w.watchTasks()
	p.w.judgeOutcome(in, r)
}

func (p *platform) lastOperation(in *instance, r *request) answer {
	return p.call(http.MethodGet, pathOf(in, "/last_operation")+"&operation="+r.operation, nil)
}

// poll follows an accepted request until it ends, or the platform gives up.
func (p *platform) poll(in *instance, r *request) {
	for w := p.w; r.outcome == accepted; {
		switch a := p.lastOperation(in, r); {
		case a.status == http.StatusGone && r.verb == remove, a.State == string(succeeded):
			w.tell(in, "%s says that %s succeeded", a.replica, r.operation)
			p.end(in, r, succeeded, "")
		case a.status == http.StatusBadRequest, a.State == string(failed):
			w.tell(in, "%s says that %s failed: %s", a.replica, r.operation, a.Description)
			p.end(in, r, failed, a.Description)
		case w.now()-r.answered > pollingDuration || !w.sleep(pollInterval):
			w.tell(in, "the platform gives up on %s, last told %d %s", r.operation, a.status, a.Description)
			w.counts["platform: gives up"]++
			return
		}
	}
}

func (p *platform) create(in *instance, r *request) {
	in.plan, in.name, in.version = r.settings["plan"], r.settings["name"], versionOf(r.release)
	a := p.send(in, r, http.MethodPut, bodyOf(in, r))
	p.poll(in, r)
	switch in.belief = createFailed; {
	case r.outcome == succeeded:
		in.belief = created
	case r.outcome == accepted, a.timedOut, a.status >= 500, a.status == http.StatusUnprocessableEntity && a.Error == "":
		p.cleanUp(in)
	case r.outcome == refused:
		in.belief = forgotten
	}
}

// cleanUp is orphan mitigation. It takes a 202 as done, and never polls.
func (p *platform) cleanUp(in *instance) {
	p.w.counts["platform: cleans up"]++
	for try := range cleanUpTries {
		r := &request{verb: remove}
		if p.send(in, r, http.MethodDelete, nil); r.outcome == accepted || r.outcome == succeeded {
			in.belief = forgotten
			return
		}
		if !p.w.sleep(firstCleanUp << try) {
			return
		}
	}
}

func (p *platform) update(in *instance, r *request) {
	p.send(in, r, http.MethodPatch, bodyOf(in, r))
	if p.poll(in, r); r.outcome != succeeded {
		return
	}
	if plan := r.settings["plan"]; plan != "" {
		in.plan = plan
	}
	if name := r.settings["name"]; name != "" {
		in.name = name
	}
	if r.release > 0 {
		in.version = versionOf(r.release)
	}
}

// delete unbinds first, and stops if it cannot.
func (p *platform) delete(in *instance) *request {
	r := &request{verb: remove, outcome: refused}
	for len(in.bindings) > 0 {
		in.unbinding = true
		if !p.unbind(in, in.bindings[0]) {
			return r
		}
		in.unbound, in.bindings = append(in.unbound, in.bindings[0]), in.bindings[1:]
	}
	p.send(in, r, http.MethodDelete, nil)
	if p.poll(in, r); r.outcome == succeeded {
		in.belief = forgotten
	}
	return r
}

// createAndDelete is a delete while the create is still being polled. A refused one leaves the create to go on.
func (p *platform) createAndDelete(in *instance, r *request, after time.Duration) {
	in.plan, in.name, in.version = r.settings["plan"], r.settings["name"], versionOf(r.release)
	p.send(in, r, http.MethodPut, bodyOf(in, r))
	in.belief = createFailed
	p.w.sleep(after)
	p.delete(in)
}

func (p *platform) bind(in *instance) {
	id, sent := fmt.Sprint("b", int(p.w.now()/time.Millisecond)), p.w.now()
	a := p.call(http.MethodPut, pathOf(in, "/service_bindings/"+id), object{"service_id": in.offering, "plan_id": in.plan, "bind_resource": object{"app_guid": "app"}})
	p.w.tell(in, "bind %s: %s answers %d %s%s", id, a.replica, a.status, a.Credentials.Password, a.Description)
	if a.status == http.StatusCreated {
		in.bindings = append(in.bindings, id)
		p.w.counts["platform: bind succeeded"]++
		p.w.judgeCredentials(in, sent, a.Credentials.Password)
	} else if a.timedOut || a.status >= 500 {
		p.unbind(in, id)
	}
}

func (p *platform) unbind(in *instance, id string) bool {
	a := p.call(http.MethodDelete, pathOf(in, "/service_bindings/"+id), nil)
	p.w.tell(in, "unbind %s: %s answers %d %s", id, a.replica, a.status, a.Description)
	done := a.status == http.StatusOK || a.status == http.StatusGone
	if done && in.inherited && !in.asked(is(adopt)) {
		p.w.violate(in, adoptionInPlace, "a binding is said to be gone before the instance is adopted")
	}
	return done
}

// dump asks for a run of an extension, with the platform's login.
func (p *platform) dump(in *instance) {
	r := p.w.begin(in, &request{verb: dump})
	a := p.call(http.MethodPost, "service_instances/"+in.id+"/extensions/dump/runs", object{})
	p.w.tell(in, "dump: %s answers %d %s %s", a.replica, a.status, a.ID, a.Description)
	if r.answered, r.operation = p.w.now(), a.ID; a.status == http.StatusAccepted {
		r.outcome = accepted
	} else if a.status >= 400 && a.status < 500 {
		r.outcome = refused
	}
}
