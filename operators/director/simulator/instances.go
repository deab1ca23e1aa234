package simulator

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/google/uuid"
)

type instance struct {
	group, id        string
	index            int
	zone             string
	errand           bool // has a VM only while its errand runs
	ignored, stopped bool
	detached         bool // stopped with --hard, so it has no VM
	failing          bool // its jobs did not start in the last deploy that updated it
	recreations      int
	disks            []disk
	variables        variableSet // of the last deploy that succeeded on it
	vitals
}

func (i *instance) name() string { return i.group + "/" + i.id }

// step names the instance as the event log does.
func (i *instance) step() string { return fmt.Sprintf("%s (%d)", i.name(), i.index) }

// updatable reports whether a deploy changes the instance.
func (i *instance) updatable() bool { return !i.ignored && !i.errand }

func (dep *deployment) hasIgnored() bool {
	return slices.ContainsFunc(dep.instances, func(i *instance) bool { return i.ignored })
}

// firstInstance returns the first instance that matches. If none does, it makes
// one up in the fallback group, so that a test's manifest needs no instances.
func (dep *deployment) firstInstance(fallback string, matches func(*instance) bool) (i *instance, found bool) {
	if at := slices.IndexFunc(dep.instances, matches); at >= 0 {
		return dep.instances[at], true
	}
	return &instance{group: fallback, id: uuid.NewString()}, false
}

// listInstances answers ?format=full with a task.
func (d directorAPI) listInstances(w http.ResponseWriter, r *http.Request, dep *deployment) error {
	if r.URL.Query().Get("format") != "full" {
		listed := []object{}
		for _, i := range dep.instances {
			listed = append(listed, object{"job": i.group, "id": i.id, "index": i.index, "az": orNull(i.zone), "cid": orNull(i.vmCID()), "ips": d.ipsOf(dep, i), "expects_vm": !i.errand})
		}
		reply(w, http.StatusOK, listed)
		return nil
	}
	t := &task{Task: Task{Deployment: dep.name}, description: "retrieve vm-stats", teams: dep.teams}
	for _, i := range dep.instances {
		t.results = appendLine(t.results, i.addVitals(i.details(d.ipsOf(dep, i))))
	}
	d.doneAtOnce(w, t)
	return nil
}

func (i *instance) vmCID() string {
	if i.errand || i.detached {
		return ""
	}
	return fmt.Sprintf("vm-%s-%d", i.id, i.recreations)
}

func (i *instance) details(ips []string) object {
	state, jobState := "started", "running"
	if i.failing {
		jobState = "failing"
	}
	if i.stopped {
		state, jobState = "stopped", "stopped"
	}
	if i.detached {
		state = "detached"
	}
	if i.vmCID() == "" {
		jobState = ""
	}
	disks, usual := []string{}, ""
	for _, d := range i.disks {
		disks = append(disks, d.cid)
		if d.name == "" {
			usual = d.cid
		}
	}
	return object{
		"job_name": i.group, "id": i.id, "index": i.index, "bootstrap": i.index == 0, "ignore": i.ignored,
		"state": state, "job_state": orNull(jobState), "vm_cid": orNull(i.vmCID()),
		"ips": ips, "az": orNull(i.zone), "disk_cid": orNull(usual), "disk_cids": disks,
	}
}
