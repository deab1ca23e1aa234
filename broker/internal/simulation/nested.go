package simulation

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"time"

	"github.com/epoq-broker/epoq/broker"
)

var nestedLogin = broker.NestedLogin{Username: "nested", Password: "nested-password"}

// A nestedInstance is what a nested broker has under one instance's id.
type nestedInstance struct {
	settings map[string]string // nil unless it is provisioned
	history  []savedState
	bindings map[string]bool
	taken    bool       // something else has that id there
	job      *nestedJob // what an asynchronous broker is doing
}

type nestedJob struct {
	verb
	settings map[string]string // nil for a delete
}

// A nestedReply is a status, and its body.
type nestedReply struct {
	status int
	body   object
}

// startNestedBrokers serves the broker inside each deployment, under that deployment's name.
func (w *world) startNestedBrokers() {
	mux := http.NewServeMux()
	handle := func(method, path string, serve func(*instance, *http.Request) nestedReply) {
		mux.HandleFunc(method+" /{deployment}/v2/"+path, func(out http.ResponseWriter, r *http.Request) {
			w.watchTasks()
			reply, in := nestedReply{status: http.StatusBadGateway}, w.instanceWithID(r.PathValue("id"))
			switch host := w.instanceOf(r.PathValue("deployment")); {
			case in != nil && in.host() != host:
				w.violate(in, nestedAgrees, "the broker of %s gets %s %s", r.PathValue("deployment"), method, r.URL.Path)
			case host != nil && w.directorOf(host).Manifest(host.deployment) != "":
				reply = serve(in, r)
			}
			if method != http.MethodGet {
				w.tell(in, "the nested broker answers %s %s with %d", method, r.URL.Path, reply.status)
			}
			out.Header().Set("Date", time.Now().UTC().Format(http.TimeFormat))
			writeJSON(out, reply.status, reply.body)
		})
	}
	const path, binding = "service_instances/{id}", "service_instances/{id}/service_bindings/{binding}"
	handle(http.MethodGet, "catalog", func(*instance, *http.Request) nestedReply {
		return nestedReply{http.StatusOK, object{"services": []object{{"id": "inner", "plans": []object{{"id": "only"}}}}}}
	})
	handle(http.MethodPut, path, w.nestedProvision)
	handle(http.MethodPatch, path, w.nestedUpdate)
	handle(http.MethodDelete, path, w.nestedDeprovision)
	handle(http.MethodGet, path+"/last_operation", w.nestedPoll)
	for _, method := range []string{http.MethodPut, http.MethodGet, http.MethodDelete} {
		handle(method, binding, nestedBinding)
	}
	w.hosts[nestedHost] = mux
}

func writeJSON(out http.ResponseWriter, status int, body object) {
	if body == nil {
		body = object{}
	}
	out.Header().Set("Content-Type", "application/json")
	out.WriteHeader(status)
	must(json.NewEncoder(out).Encode(body))
}

// nestedSettings are those that a nested broker keeps.
var nestedSettings = []string{"connections", "password"}

func settingsIn(r *http.Request) map[string]string {
	var body struct{ Parameters object }
	must(json.NewDecoder(r.Body).Decode(&body))
	settings := map[string]string{}
	for _, key := range nestedSettings {
		settings[key] = fmt.Sprint(body.Parameters[key])
	}
	return settings
}

func (w *world) nestedProvision(in *instance, r *http.Request) nestedReply {
	settings := settingsIn(r)
	switch {
	case in.nested.taken:
		w.counts["fault: a nested broker has something else of that id"]++
		return nestedReply{status: http.StatusConflict}
	case in.nested.settings == nil, in.nested.job != nil:
		return w.nestedBegin(in, nestedJob{create, settings}, http.StatusCreated)
	case w.has(strictNested), !maps.Equal(settings, in.nested.settings):
		// If a restore has taken the note of the first request, this looks like the answer to that.
		movedOn := in.asked(func(r *request) bool { return r.verb != create && r.sent > w.restoredAt })
		in.mistaken = in.mistaken || in.restored && !movedOn
		return nestedReply{status: http.StatusConflict}
	}
	return nestedReply{status: http.StatusOK}
}

func (w *world) nestedUpdate(in *instance, r *http.Request) nestedReply {
	if in.nested.taken {
		w.judgeTaken(in, "Epoq updates")
		return nestedReply{status: http.StatusOK}
	}
	if in.nested.settings == nil && in.nested.job == nil {
		// Git does not show that the deployment was built anew, if nobody asked for that or a restore has taken it.
		gitShowsRebuild := !in.restored && in.host().asked(func(r *request) bool { return r.rebuild })
		in.mistaken = in.mistaken || in.host().lost && !gitShowsRebuild
		return nestedReply{http.StatusBadRequest, object{"description": "there is no such instance"}}
	}
	return w.nestedBegin(in, nestedJob{update, settingsIn(r)}, http.StatusOK)
}

func (w *world) nestedDeprovision(in *instance, _ *http.Request) nestedReply {
	switch {
	case in.nested.taken:
		w.judgeTaken(in, "Epoq deprovisions")
		return nestedReply{status: http.StatusOK}
	case in.nested.job != nil:
	case in.nested.settings == nil:
		return nestedReply{status: http.StatusGone}
	default:
		w.judgeRemoval(in, "its nested broker is told to deprovision it", longestDelay)
	}
	return w.nestedBegin(in, nestedJob{verb: remove}, http.StatusOK)
}

// nestedBegin does a job at once and answers with done, or else starts it. It does one at a time.
func (w *world) nestedBegin(in *instance, job nestedJob, done int) nestedReply {
	accepted := nestedReply{http.StatusAccepted, object{"operation": job.verb}}
	if running := in.nested.job; running != nil && running.verb == job.verb && maps.Equal(running.settings, job.settings) {
		return accepted
	} else if running != nil {
		return nestedReply{http.StatusUnprocessableEntity, object{"error": "ConcurrencyError"}}
	}
	if w.nestedRefuses(in, job.settings) {
		w.counts["fault: a nested broker refuses"]++
		return nestedReply{http.StatusBadRequest, object{"description": "it refused " + job.settings["password"]}}
	}
	w.counts["nested broker: "+string(job.verb)]++
	if !w.has(asyncNested) {
		w.nestedFinish(in, job)
		return nestedReply{status: done}
	}
	in.nested.job = &job
	w.spawn(&w.others, func() {
		if w.sleep(w.dice(in.id, int64(w.now())).between(time.Second, 10*time.Second)) && in.nested.job == &job {
			w.nestedFinish(in, job)
		}
	})
	return accepted
}

// nestedRefuses makes up its mind about each of a child's values when it first sees it, and keeps to that.
func (w *world) nestedRefuses(in *instance, settings map[string]string) (refuses bool) {
	for _, value := range settings {
		if _, seen := w.refusedValues[value]; !seen {
			w.refusedValues[value] = in.hosted() && w.inTurmoil() && w.dice(value, 0).chance(w.failingRate/2)
		}
		refuses = refuses || w.refusedValues[value]
	}
	return refuses
}

func (w *world) nestedFinish(in *instance, job nestedJob) {
	if !maps.Equal(job.settings, in.nested.settings) {
		w.tell(in, "the nested broker has %v", job.settings)
	}
	w.judgeNestedChange(in, job.settings)
	if job.verb != update {
		in.nested.bindings = map[string]bool{}
	}
	in.nested.settings, in.nested.job = job.settings, nil
	in.nested.history = append(in.nested.history, savedState{state{settings: job.settings}, w.now()})
}

func (w *world) nestedPoll(in *instance, _ *http.Request) nestedReply {
	switch {
	case !w.has(asyncNested), in.nested.taken:
		return nestedReply{status: http.StatusBadRequest}
	case in.nested.job != nil:
		return nestedReply{http.StatusOK, object{"state": "in progress"}}
	case in.nested.settings == nil:
		return nestedReply{status: http.StatusGone}
	}
	return nestedReply{http.StatusOK, object{"state": succeeded}}
}

func nestedBinding(in *instance, r *http.Request) nestedReply {
	id, credentials := r.PathValue("binding"), object{"credentials": object{"password": in.nested.settings["password"]}}
	switch {
	case r.Method == http.MethodPut && in.nested.settings != nil:
		in.nested.bindings[id] = true
		return nestedReply{http.StatusCreated, credentials}
	case r.Method == http.MethodGet && in.nested.bindings[id]:
		return nestedReply{http.StatusOK, credentials}
	case r.Method != http.MethodDelete:
		return nestedReply{status: http.StatusNotFound}
	case !in.nested.bindings[id]:
		return nestedReply{status: http.StatusGone}
	}
	delete(in.nested.bindings, id)
	return nestedReply{status: http.StatusOK}
}

// deploymentIsGone takes with it all that its broker had.
func (w *world) deploymentIsGone(host *instance) {
	host.present = false
	for _, in := range w.instances {
		if in.host() == host {
			w.nestedFinish(in, nestedJob{verb: remove})
		}
	}
}
