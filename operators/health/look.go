package health

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

var (
	errBusy    = errors.New("it is being changed")
	errForeign = errors.New("the director, or its deployment of that name, is not the instance's")
)

// look asks the director about one deployment. It has one task there, and waits for that.
func (w *Watcher) look(ctx context.Context, v repos.View, s subject) (*record.Look, error) {
	i, err := w.instance(v, s)
	if err != nil {
		return nil, err
	}
	look := &record.Look{Deployment: i.Deployment(), Service: i.Record.Service, Director: w.name, At: w.now()}
	if look.Deploy, err = w.source.Reader.LatestDeploy(v.Secrets, look.Deployment); err != nil {
		return nil, err
	}
	if err := w.checkAtRest(ctx, i); err != nil {
		return nil, err
	}
	if err := w.ask(ctx, i, look); err != nil {
		return nil, err
	}
	if !look.Down() && !look.Drift {
		return look, nil
	}
	// Bad news may be the doing of a deploy that has begun meanwhile, or whose result this replica has yet to hear.
	if v, err = w.source.Stores.Cached(); err != nil {
		return nil, err
	}
	if i, err = w.instance(v, s); err != nil {
		return nil, err
	}
	if len(look.Faults) > 0 && w.isTransferring(i) {
		return nil, errBusy
	}
	return look, w.checkAtRest(ctx, i)
}

// isTransferring reports whether a backup or a restore is running, whose scripts may stop processes.
func (w *Watcher) isTransferring(i work.Instance) bool {
	runs, err := w.source.Reader.Runs(i.Templates, i.Record.InstanceID)
	if err != nil { // bad news is not held back on a guess
		return false
	}
	run, err := w.source.Run(i.View, work.ID{Instance: i.Record.InstanceID, Run: runs.Last})
	return err == nil && run.IsTransfer() && work.Claimed(run.Report())
}

// checkAtRest returns errBusy while git or the director shows work on a deployment. An errand, such as a backup, changes nothing.
func (w *Watcher) checkAtRest(ctx context.Context, i work.Instance) error {
	if i.Record.Last().Kind == record.Delete || w.checks.InFlight(i) {
		return errBusy
	}
	tasks, err := w.director.UnfinishedTasks(ctx)
	if err != nil {
		return err
	}
	w.directorBusy = len(tasks) > 0
	if slices.ContainsFunc(tasks, func(t director.Task) bool { return t.Deployment == i.Deployment() && !t.IsErrand() }) {
		return errBusy
	}
	return nil
}

// ask fills in a look.
func (w *Watcher) ask(ctx context.Context, i work.Instance, look *record.Look) error {
	difference, err := w.checks.AtRest(ctx, i)
	switch {
	case err != nil:
		return err
	case difference.Obstacle == completion.MissingDeployment:
		look.Missing = true
		return nil
	case difference.Obstacle == completion.Drift:
		look.Drift, look.LosesData = true, difference.LosesData
	case difference.Fails():
		return errForeign
	}
	machines, err := w.servingMachines(ctx, i.Deployment())
	if err != nil {
		return err
	}
	names := &names{source: w.source, instance: i}
	for _, m := range machines {
		addFault(ctx, look, m, names)
		addFullDisks(ctx, look, m, names)
	}
	look.DiskPercent = diskPercent(machines)
	return w.addCertificates(ctx, i, look, names)
}

// servingMachines returns a deployment's instances, without those of errands that do not run.
func (w *Watcher) servingMachines(ctx context.Context, deployment string) ([]director.Instance, error) {
	machines, err := w.checks.Machines(ctx, deployment)
	mayBeErrand := func(m director.Instance) bool { return faultOf(m) != "" && !m.Stopped }
	if err != nil || !slices.ContainsFunc(machines, mayBeErrand) {
		return machines, err
	}
	expectsVM, err := w.director.ExpectsVM(ctx, deployment)
	return slices.DeleteFunc(machines, func(m director.Instance) bool {
		expects, listed := expectsVM[m.ID]
		return mayBeErrand(m) && listed && !expects
	}), err
}

// faultOf returns "" for a machine that serves. The agent's verdict counts, as for BOSH's own monitor, and not its list of processes.
func faultOf(m director.Instance) record.Fault {
	switch {
	case m.Stopped:
		return record.StoppedByHand
	case !m.HasVM:
		return record.LostVM
	case m.Silent:
		return record.SilentAgent
	case m.Failing:
		return record.FailingProcess
	}
	return ""
}

func addFault(ctx context.Context, look *record.Look, m director.Instance, names *names) {
	fault := record.MachineFault{Fault: faultOf(m)}
	if fault.Fault == "" {
		return
	}
	fault.Machine = record.Machine{Group: names.safe(ctx, m.Group), Index: m.Index}
	if fault.Fault == record.FailingProcess {
		for _, process := range slices.Sorted(slices.Values(m.FailingProcesses)) {
			if name := names.safe(ctx, process); name != "" {
				fault.Processes = append(fault.Processes, name)
			}
		}
	}
	look.Faults = append(look.Faults, fault)
}

func addFullDisks(ctx context.Context, look *record.Look, m director.Instance, names *names) {
	for _, disk := range []string{"persistent", "ephemeral", "system"} {
		if percent := m.DiskUse[disk]; percent >= record.FullDiskPercent {
			machine := record.Machine{Group: names.safe(ctx, m.Group), Index: m.Index}
			look.FullDisks = append(look.FullDisks, record.FullDisk{Machine: machine, Disk: disk, Percent: percent})
		}
	}
}

// diskPercent returns the use of the disk that matters to a tenant. An ephemeral one does only where there is no other.
func diskPercent(machines []director.Instance) *int {
	disk := "ephemeral"
	if slices.ContainsFunc(machines, func(m director.Instance) bool { return len(m.Disks) > 0 }) {
		disk = "persistent"
	}
	var percents []int
	for _, m := range machines {
		if percent, told := m.DiskUse[disk]; told {
			percents = append(percents, percent)
		}
	}
	if len(percents) == 0 {
		return nil
	}
	return new(slices.Max(percents))
}

// addCertificates keeps what git has of them if the director cannot list them, as when its CredHub
// is down. That must not hide a failing process.
func (w *Watcher) addCertificates(ctx context.Context, i work.Instance, look *record.Look, names *names) error {
	certificates, err := w.director.Certificates(ctx, look.Deployment)
	if outage := w.outageBehind(ctx, err); outage != nil {
		return outage
	}
	if err != nil {
		look.CertificatesUnread = look.At
		before, _ := w.source.Reader.Look(i.Secrets, look.Deployment) // one that cannot be read is none
		if before != nil && before.Deploy == look.Deploy {
			look.Certificates = before.Certificates
		}
		if before != nil && !before.CertificatesUnread.IsZero() {
			look.CertificatesUnread = before.CertificatesUnread
		}
		return nil
	}
	look.Certificates = firstToEnd(certificates, func(name string) string { return names.safe(ctx, path.Base(name)) })
	return nil
}

// firstToEnd returns the certificate that ends first, and those that need an operator before it has.
func firstToEnd(certificates []director.Certificate, nameOf func(path string) string) (first []record.Certificate) {
	slices.SortFunc(certificates, func(a, b director.Certificate) int {
		return cmp.Or(a.Ends.Compare(b.Ends), cmp.Compare(a.Name, b.Name))
	})
	for _, c := range certificates {
		if c.Ends.Sub(certificates[0].Ends) <= record.CertificateWarning {
			first = append(first, record.Certificate{Name: nameOf(c.Name), Ends: c.Ends.UTC()})
		}
	}
	return first
}

// reasonFor says why a look has failed, and logs what is no ordinary reason.
func (w *Watcher) reasonFor(s subject, err error) record.MissReason {
	if errors.Is(err, errBusy) {
		return record.MissedBusy
	}
	w.source.Log.Warn("a deployment's health cannot be checked", "instance", s.id, "deployment", s.deployment, "error", err)
	switch {
	case errors.Is(err, errForeign):
		return record.MissedForeign
	case errors.As(err, new(*director.ScopeError)):
		return record.MissedScope
	}
	return record.MissedNoAnswer
}
