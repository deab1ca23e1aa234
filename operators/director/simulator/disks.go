package simulator

import (
	"cmp"
	"crypto/rand"
	"slices"

	"github.com/google/uuid"
)

// Disk is a persistent disk that an instance has.
type Disk struct {
	Instance string // "group/id"
	Name     string // "" for the usual disk, and otherwise its name in persistent_disks
	Zone     string
	// Type is "" if the manifest gave a size. SizeMB is 0 for a type that the cloud config lacks.
	Type   string
	SizeMB int
	// Content stands for the data: a new, empty disk gets a token of its own, and a copy keeps it.
	Content string
}

// Disks returns a deployment's disks, by instance group and index.
func (d *Director) Disks(deployment string) []Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	dep := d.deployments[deployment]
	if dep == nil {
		return nil
	}
	var disks []Disk
	for _, i := range slices.SortedFunc(slices.Values(dep.instances), func(a, b *instance) int {
		return cmp.Or(cmp.Compare(a.group, b.group), a.index-b.index)
	}) {
		for _, held := range i.disks {
			disks = append(disks, Disk{Instance: i.name(), Name: held.name, Zone: i.zone, Type: held.Name, SizeMB: held.SizeMB, Content: held.content})
		}
	}
	return disks
}

// OrphanedDisk is a persistent disk that the director keeps after its instance
// has stopped using it. Its fields are as in [Disk].
type OrphanedDisk struct {
	Deployment string
	Instance   string
	SizeMB     int
	Type       string
	Content    string
}

// OrphanedDisks returns the disks of deleted instances, and those that a deploy
// removed, copied or replaced, oldest first.
func (d *Director) OrphanedDisks() []OrphanedDisk {
	d.mu.Lock()
	defer d.mu.Unlock()
	var disks []OrphanedDisk
	for _, o := range d.orphans {
		disks = append(disks, o.OrphanedDisk)
	}
	return disks
}

// DeleteOrphanedDisks deletes them all, as the director does with each after some days.
func (d *Director) DeleteOrphanedDisks() { d.locked(func() { d.orphans = nil }) }

type orphan struct {
	OrphanedDisk
	cid string
}

// A diskSpec is a disk that an instance group asks for.
type diskSpec struct {
	name string
	diskType
}

type disk struct {
	diskSpec
	cid, content string
}

// updateDisks gives the instances that a deploy reaches the disks of their groups.
func (d worker) updateDisks(dep *deployment, p plan) {
	for _, i := range dep.instances {
		if i.updatable() {
			d.setDisks(dep, i, p.group(i.group).disks)
		}
	}
}

// setDisks orphans every disk of an instance that is not as wanted.
func (d worker) setDisks(dep *deployment, i *instance, wanted []diskSpec) {
	var disks []disk
	for _, spec := range wanted {
		disks = append(disks, i.diskFor(spec))
	}
	for _, old := range i.disks {
		if !slices.ContainsFunc(disks, func(kept disk) bool { return kept.cid == old.cid }) {
			d.orphans = append(d.orphans, orphan{
				OrphanedDisk{Deployment: dep.name, Instance: i.name(), SizeMB: old.SizeMB, Type: old.Name, Content: old.content}, old.cid,
			})
		}
	}
	i.disks = disks
}

// diskFor pairs disks by name, and compares their size and cloud properties. Only
// the usual disk is mounted by the agent, so only its data is copied.
func (i *instance) diskFor(spec diskSpec) disk {
	next := disk{diskSpec: spec, cid: "disk-" + uuid.NewString(), content: rand.Text()}
	at := slices.IndexFunc(i.disks, func(old disk) bool { return old.name == spec.name })
	if at < 0 {
		return next
	}
	old := i.disks[at]
	if old.SizeMB == spec.SizeMB && old.CloudProperties == spec.CloudProperties {
		next.cid, next.content = old.cid, old.content
	} else if spec.name == "" {
		next.content = old.content
	}
	return next
}
