package simulator

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// maxErrandOutput is the size of the largest answer that an agent sends.
const maxErrandOutput = 1 << 20

// errands maps each name that can be run to its instance groups. The simulator
// cannot see which jobs of a release are errands, so any job counts as one.
func (dep *deployment) errands() map[string][]string {
	groups := map[string][]string{}
	for _, group := range items(dep.saved.resolved, "instance_groups") {
		name := text(group, "name")
		if text(group, "lifecycle") == "errand" {
			groups[name] = union(groups[name], name)
		}
		for _, job := range items(group, "jobs") {
			groups[text(job, "name")] = union(groups[text(job, "name")], name)
		}
	}
	return groups
}

func (d directorAPI) listErrands(w http.ResponseWriter, _ *http.Request, dep *deployment) error {
	listed := []object{}
	for _, name := range slices.Sorted(maps.Keys(dep.errands())) {
		listed = append(listed, object{"name": name})
	}
	reply(w, http.StatusOK, listed)
	return nil
}

func (d directorAPI) postErrand(w http.ResponseWriter, r *http.Request, dep *deployment) error {
	var body struct{ Instances []struct{ Group, ID string } }
	if err := decode(r, &body); err != nil {
		return err
	}
	var chosen []string
	for _, filter := range body.Instances {
		chosen = append(chosen, strings.TrimSuffix(filter.Group+"/"+filter.ID, "/"))
	}
	errand := r.PathValue("errand")
	d.submit(w, &task{
		Task:        Task{Kind: Errand, Deployment: dep.name, ContextID: contextID(r), Errand: errand, Instances: strings.Join(chosen, ",")},
		description: "run errand " + errand + " from deployment " + dep.name,
		work:        d.withLock(d.runErrand),
	})
	return nil
}

// checkStopped refuses an errand if any of the chosen instances is stopped, even
// one that does not have the errand.
func checkStopped(chosen []*instance) error {
	var stopped []string
	for _, i := range chosen {
		if i.stopped {
			stopped = append(stopped, "'"+i.name()+"'")
		}
	}
	if len(stopped) > 0 {
		return fail(codeRunErrand, "Instance(s) %s is stopped, unable to run errand. Maybe start vm?", strings.Join(stopped, ","))
	}
	return nil
}

// matching returns the instances of "group", "group/index", "group/id" or
// "group/first", which is the one with the lowest id. "" matches all.
func (dep *deployment) matching(filter string) []*instance {
	group, which, _ := strings.Cut(filter, "/")
	found := slices.DeleteFunc(slices.Clone(dep.instances), func(i *instance) bool {
		return filter != "" && (i.group != group || !slices.Contains([]string{"", "first", i.id, strconv.Itoa(i.index)}, which))
	})
	if which == "first" && len(found) > 0 {
		return []*instance{slices.MinFunc(found, func(a, b *instance) int { return cmp.Compare(a.id, b.id) })}
	}
	return found
}

// prepareErrand returns the instances that will run a task's errand.
func (d worker) prepareErrand(t *task, dep *deployment) (runners []*instance, err error) {
	var chosen []*instance
	var unmatched []string
	for filter := range strings.SplitSeq(t.Instances, ",") {
		found := dep.matching(filter)
		if chosen = union(chosen, found...); filter != "" && len(found) == 0 {
			unmatched = append(unmatched, filter)
		}
	}
	if err := checkStopped(chosen); err != nil {
		return nil, err
	}
	err = t.stage("Preparing deployment", "Preparing deployment", func() error {
		groups, known := dep.errands()[t.Errand]
		if !known {
			return fail(codeJobNotFound, "Errand '%s' doesn't exist", t.Errand)
		}
		if len(unmatched) > 0 {
			return fail(codeGeneric, "No instances match selection criteria: [%s]", strings.Join(unmatched, ", "))
		}
		for _, i := range chosen {
			switch {
			case !slices.Contains(groups, i.group), i.errand && dep.matching(i.group)[0] != i:
			case !i.errand && (i.ignored || i.detached):
				t.log(object{"type": "warning", "message": "Skipping instance: " + i.step() + " no matching VM reference was found"})
			default:
				runners = append(runners, i)
			}
		}
		return d.pause(t, d.preparation())
	})
	return runners, err
}

// runErrand does the same on each instance.
func (d worker) runErrand(t *task, dep *deployment) (string, error) {
	const summary = "%d succeeded, %d errored, 0 canceled"
	runners, err := d.prepareErrand(t, dep)
	if err != nil || len(runners) == 0 {
		return fmt.Sprintf(summary, 0, 0), err
	}
	for _, i := range runners {
		if i.errand { // it gets its disks with its VM, and keeps them
			d.setDisks(dep, i, dep.saved.group(i.group).disks)
		}
	}
	var f Fault
	err = t.stage("Running errand", runners[0].step(), func() (err error) {
		f, err = d.workThenApplyFault(t, Errand)
		if err == nil && len(f.Stdout)+len(f.Reason) > maxErrandOutput {
			return fail(codeRPCRemoteException, "Response exceeded maximum allowed length")
		}
		return err
	})
	if err != nil {
		return "", err
	}
	stdout := "Ran " + t.Errand + "\n"
	if strings.Contains(t.Errand, "backup") && f.ExitCode == 0 && dep.broker != nil {
		stdout += "Stored the backup " + dep.broker.addBackup() + "\n"
	}
	for _, runner := range runners {
		t.results = appendLine(t.results, object{
			"instance": object{"group": runner.group, "id": runner.id}, "errand_name": t.Errand,
			"exit_code": f.ExitCode, "stdout": cmp.Or(f.Stdout, stdout), "stderr": f.Reason,
			"logs": object{"blobstore_id": nil, "sha1": nil},
		})
	}
	if f.ExitCode != 0 {
		return fmt.Sprintf(summary, 0, len(runners)), nil
	}
	return fmt.Sprintf(summary, len(runners), 0), nil
}
