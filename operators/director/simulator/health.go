package simulator

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// This file has what goes wrong with a deployment between its deploys. The methods take effect at once.

// usualDiskUse is how many percent of a disk are used until [Director.FillDisk] says otherwise.
const usualDiskUse = 7

// vitals are what an instance's agent would report.
type vitals struct {
	stoppedProcess, silent bool
	// filled is the percentage that FillDisk gave a disk of filledMB.
	filled, filledMB int
}

// StopProcess makes the first process of a group's instances fail, or run again. So does
// `bosh restart`, and a deploy that updates them. An empty group stands for all.
func (d *Director) StopProcess(deployment, group string, stopped bool) error {
	return d.changeVitals(deployment, group, func(i *instance) { i.stoppedProcess = stopped })
}

// SilenceAgent makes the agents of a group's instances unresponsive, or answer again. So does
// recreating their VMs. An empty group stands for all.
func (d *Director) SilenceAgent(deployment, group string, silent bool) error {
	return d.changeVitals(deployment, group, func(i *instance) { i.silent = silent })
}

// FillDisk sets how many percent of the persistent disk of a group's instances are used, or of the ephemeral
// one where they have no other. A deploy that grows the disk lowers that. An empty group stands for all.
func (d *Director) FillDisk(deployment, group string, percent int) error {
	if percent < 1 || percent > 100 {
		return fmt.Errorf("a disk cannot be %d%% full: give 1 to 100", percent)
	}
	return d.changeVitals(deployment, group, func(i *instance) {
		usual, _ := i.usualDisk()
		i.filled, i.filledMB = percent, usual.SizeMB
	})
}

func (d *Director) changeVitals(deployment, group string, change func(*instance)) error {
	if group != "" {
		return d.changeGroup(deployment, group, change)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	dep, err := d.findDeployment(deployment)
	if err != nil {
		return err
	}
	if len(dep.instances) == 0 {
		return fmt.Errorf("the deployment %q has no instance", deployment)
	}
	for _, i := range dep.instances {
		change(i)
	}
	return nil
}

// AgeCertificates makes the director say that each certificate which it generated for a deployment,
// and has deployed, ends after a time. A version that is generated later lasts a year again.
func (d *Director) AgeCertificates(deployment string, left time.Duration) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	dep, err := d.findDeployment(deployment)
	if err != nil {
		return err
	}
	deployed := d.deployedCertificates(dep)
	if len(deployed) == 0 {
		return fmt.Errorf("the deployment %q has no certificate", deployment)
	}
	for _, c := range deployed {
		aged := *c.certificate.parsed
		aged.NotAfter = d.clock().Add(left)
		c.certificate.parsed = &aged
	}
	return nil
}

// deployedCertificates returns those that the last deploy which succeeded has read.
func (d *Director) deployedCertificates(dep *deployment) (certificates []Credential) {
	for _, key := range slices.Sorted(maps.Keys(dep.deployedVariables)) {
		if c, found := d.credentials[key].version(dep.deployedVariables[key].id); found && c.certificate != nil {
			certificates = append(certificates, c)
		}
	}
	return certificates
}

func (d directorAPI) listCertificateExpiry(w http.ResponseWriter, _ *http.Request, dep *deployment) error {
	if dep.deployedVariables == nil {
		return errors.New("no deploy has succeeded")
	}
	listed := []object{}
	for _, c := range d.deployedCertificates(dep) {
		ends := c.certificate.parsed.NotAfter
		listed = append(listed, object{
			"name": c.Name, "id": c.id, "expiry_date": ends.UTC().Format(time.RFC3339),
			"days_left": math.Floor(ends.Sub(d.clock()).Hours() / 24),
		})
	}
	reply(w, http.StatusOK, listed)
	return nil
}

// usualDisk returns the persistent disk that has no name. An agent reports no other.
func (i *instance) usualDisk() (_ disk, found bool) {
	at := slices.IndexFunc(i.disks, func(d disk) bool { return d.name == "" })
	if at < 0 {
		return disk{}, false
	}
	return i.disks[at], true
}

// addVitals adds to an instance's line in a full listing what its agent says. Its one process is named for its group.
func (i *instance) addVitals(line object) object {
	line["vitals"], line["processes"] = nil, []object{}
	if i.vmCID() == "" {
		return line
	}
	if i.silent {
		line["job_state"] = "unresponsive agent"
		return line
	}
	state := "running"
	if i.stopped {
		state = "unknown"
	} else if i.failing || i.stoppedProcess {
		state, line["job_state"] = "failing", "failing"
	}
	line["processes"] = []object{{"name": i.group, "state": state}}

	use := func(percent int) object { return object{"percent": strconv.Itoa(percent), "inode_percent": "1"} }
	disks := object{"system": use(40), "ephemeral": use(cmp.Or(i.filled, usualDiskUse))}
	if usual, found := i.usualDisk(); found {
		percent := cmp.Or(i.filled, usualDiskUse)
		if i.filledMB > 0 && usual.SizeMB > 0 {
			percent = min(percent*i.filledMB/usual.SizeMB, 100)
		}
		disks["ephemeral"], disks["persistent"] = use(usualDiskUse), use(percent)
	}
	line["vitals"] = object{"disk": disks}
	return line
}
