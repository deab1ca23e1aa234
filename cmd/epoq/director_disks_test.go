package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/disks"
)

// This file has the cases of TestDirector on what becomes of a disk. Each has one instance, with one disk.

// A fate is what a deploy does to a disk.
type fate string

const (
	diskKept    fate = "kept"
	diskCopied  fate = "copied to a new one"
	diskEmptied fate = "replaced by an empty one"
)

// disk returns the infrastructure's id of the disk.
func (c *trial) disk() string {
	c.t.Helper()
	_, ids := c.machines()
	mustEqual(c.t, "the number of disks", 1, len(ids))
	return ids[0]
}

// fateIn deploys a manifest, and returns what that does to the disk.
func (c *trial) fateIn(manifest []byte) fate {
	c.t.Helper()
	old := c.disk()
	var content string
	if c.sim != nil {
		content = c.sim.Disks(c.deployment)[0].Content
	}
	task := c.deploy(director.Done, manifest).ID
	next := c.disk()
	if next == old {
		return diskKept
	}
	if c.sim != nil && c.sim.Disks(c.deployment)[0].Content == content {
		return diskCopied
	}
	if c.sim == nil && c.migrated(task, old, next) {
		return diskCopied
	}
	return diskEmptied
}

// migrated reports whether a real director has told an agent to copy one disk to another, which is
// its only way to move data. The task's debug log has every message to an agent.
func (c *trial) migrated(task int, from, to string) bool {
	c.t.Helper()
	log, err := c.operator.call(http.MethodGet, fmt.Sprintf("%s/tasks/%d/output?type=debug", c.operator.url, task), "")
	c.must(err)
	if !strings.Contains(log, `"method":"apply"`) {
		c.t.Fatalf("the debug log of task %d has no messages to agents: the director's log_level must be debug", task)
	}
	return strings.Contains(log, `"method":"migrate_disk","arguments":`+c.encode([]string{from, to}))
}

// becomes deploys a manifest, and checks the disk's fate and that Epoq's check has foreseen it.
func (c *trial) becomes(manifest []byte, change string, want ...fate) {
	c.t.Helper()
	lost := disks.Compare([]byte(c.saved()), manifest, disks.Facts{})
	got := c.fateIn(manifest)
	if !slices.Contains(want, got) {
		c.t.Errorf("%s: the disk is %s, want %q", change, got, want)
	}
	if lost.Has(disks.Emptied) != (got == diskEmptied) {
		c.t.Errorf("%s: the disk is %s, and the check says %q", change, got, lost)
	}
}

func (c *trial) withNamedDisk(name, diskType string) []byte {
	return c.reshaped(parameters{"persistent_disk": nil, "persistent_disks": []parameters{{"name": name, "type": diskType}}})
}

func (c *trial) inZones(zones ...string) []byte { return c.reshaped(parameters{"azs": zones}) }

func (c *trial) requiresTwoZones() {
	c.t.Helper()
	c.requires(c.zone != "" && c.otherZone != "", "two zones: set EPOQ_TEST_AZ and EPOQ_TEST_OTHER_AZ")
}

func theUsualDiskIsCopied(c *trial) {
	sized := func(megabytes int) []byte { return c.reshaped(parameters{"persistent_disk": megabytes}) }
	c.deploy(director.Done, sized(1024))
	c.becomes(sized(2048), "it grows", diskCopied, diskKept) // kept with enable_cpi_resize_disk
	c.becomes(sized(1024), "it shrinks", diskCopied)
}

func aNamedDiskIsNeverCopied(c *trial) {
	small, large := c.addDiskTypes()
	c.deploy(director.Done, c.reshaped(parameters{"persistent_disk": nil, "persistent_disk_type": small}))
	c.becomes(c.withNamedDisk("data", small), "the usual disk gets a name", diskEmptied)
	c.recreates(func() { c.set("", "recreate") })
	c.becomes(c.withNamedDisk("data", large), "it gets a larger type", diskEmptied)
	c.becomes(c.withNamedDisk("other", large), "it gets another name", diskEmptied)
}

// diff returns the director's difference between the deployment and the next deploy of its manifest, as the bosh CLI prints it.
func (c *trial) diff() string {
	c.t.Helper()
	answer, err := c.operator.Diff([]byte(c.saved()), c.deployment, false)
	c.must(err)
	marks := map[any]string{nil: " ", "added": "+", "removed": "-"}
	var text strings.Builder
	for _, line := range answer.Diff {
		fmt.Fprintln(&text, marks[line[1]], line[0])
	}
	return text.String()
}

func anEditedDiskTypeReachesTheNextDeploy(c *trial) {
	small, _ := c.addDiskTypes()
	manifest := c.withNamedDisk("data", small)
	c.deploy(director.Done, manifest)
	c.resizeSmallType(2048)
	edit := "  - name: " + small + "\n-   disk_size: 1024\n+   disk_size: 2048\n"
	c.contains(c.diff(), "  disk_types:\n", edit)
	edits, err := c.client.DiskTypeEdits(c.ctx, c.deployment, manifest)
	c.must(err)
	if !slices.Contains(edits, director.TypeEdit{Name: small, FromMB: 1024, ToMB: 2048}) {
		c.t.Errorf("Epoq reads the edits %v", edits)
	}

	// Both of these leave the deployment with the cloud config of its last deploy.
	c.dryRun(manifest)
	c.recreates(func() { c.set("", "recreate") })
	c.contains(c.diff(), edit)

	mustEqual(c.t, "the disk's fate", diskEmptied, c.fateIn(manifest))

	// A deploy that passes over the instance takes the edit out of the difference, and leaves the disk for the next.
	c.ignore("0", true)
	c.resizeSmallType(1024)
	mustEqual(c.t, "the fate of an ignored instance's disk", diskKept, c.fateIn(manifest))
	c.ignore("0", false)
	if diff := c.diff(); strings.Contains(diff, small) {
		c.t.Errorf("after a deploy, the difference still has the type:\n%s", diff)
	}
	mustEqual(c.t, "its fate once it is not ignored", diskEmptied, c.fateIn(manifest))
}

func firstZonesNeedMigratedFrom(c *trial) {
	c.requiresTwoZones()
	c.requires(c.zonelessNetwork != "", "a network in no zone: set EPOQ_TEST_ZONELESS_NETWORK")
	zoneless := c.reshaped(parameters{"azs": nil, "networks": []parameters{{"name": c.zonelessNetwork}}})
	migratedTo := func(zone string) []byte {
		return c.reshaped(parameters{"migrated_from": []parameters{{"name": "node", "az": zone}}})
	}
	c.deploy(director.Done, zoneless)
	c.becomes(c.inZones(c.zone), "the group gets its first azs", diskEmptied)
	c.becomes(zoneless, "it loses them", diskEmptied)
	mustEqual(c.t, "the code for migrated_from with a zone that the group lacks", 190018, c.deploy(director.Failed, migratedTo(c.otherZone)).Code)

	// Even a dry run puts the instance into that zone, where the deployed manifest does not look for it.
	c.dryRun(migratedTo(c.zone))
	mustEqual(c.t, "the disk's fate after a dry run with migrated_from", diskEmptied, c.fateIn(zoneless))

	c.becomes(migratedTo(c.zone), "it gets them with migrated_from", diskKept)
}

func aDiskStaysInItsZone(c *trial) {
	c.requiresTwoZones()
	c.deploy(director.Done, c.inZones(c.zone))
	c.becomes(c.inZones(c.otherZone, c.zone), "a zone is added", diskKept)
	c.becomes(c.inZones(c.otherZone), "the instance's zone is removed", diskEmptied)
}

func aVariableCanMoveAnInstance(c *trial) {
	c.requiresTwoZones()
	c.setZoneVariable(c.zone)
	manifest := c.manifest("zoned", nil)
	c.deploy(director.Done, manifest)
	c.setZoneVariable(c.zone)
	mustEqual(c.t, "the disk's fate with the same value", diskKept, c.fateIn(manifest))
	c.setZoneVariable(c.otherZone)
	mustEqual(c.t, "the disk's fate with another value", diskEmptied, c.fateIn(manifest))
}

// The cases below go through `epoq serve`.

func aNamedDiskOutlivesALargerPlan(c *trial) {
	small, _ := c.addDiskTypes()
	c.install()
	c.told(http.MethodPut, "small", nil, succeeded)
	disk := c.disk()
	c.submits(func() {
		refusal := c.broker.send(http.StatusUnprocessableEntity, http.MethodPatch, "/v2/service_instances/a?accepts_incomplete=true", `{"service_id":"probe","plan_id":"large"}`)
		c.contains(refusal, "empty disk", "create a new instance")
	})
	c.told(http.MethodPatch, "small", parameters{"value": "next"}, succeeded)

	c.resizeSmallType(2048)
	c.submits(func() {
		c.told(http.MethodPatch, "small", parameters{"value": "last"}, failed, "could lose data", "the cloud config has changed the type "+small)
	})
	mustEqual(c.t, "the disk", disk, c.disk())
}

func aZoneInAVariableStopsTheDeploy(c *trial) {
	c.requiresTwoZones()
	c.setZoneVariable(c.zone)
	c.configure()
	c.write("epoq.yml", c.read("epoq.yml")+fmt.Sprintf("credhub: {url: %q, ca_cert: director-ca.pem, client: %q, client_secret: \"${DIRECTOR_SECRET}\", director_name: %q}\n", c.credHub, c.Client, c.directorName()))
	c.broker = c.serve()
	c.told(http.MethodPut, "zoned", nil, succeeded)
	disk := c.disk()
	c.told(http.MethodPatch, "zoned", parameters{"value": "next"}, succeeded)

	c.setZoneVariable(c.otherZone)
	c.submits(func() {
		c.told(http.MethodPatch, "zoned", parameters{"value": "last"}, failed, "could lose data", "leaves an availability zone")
	})
	c.setZoneVariable(c.zone)
	c.told(http.MethodPatch, "zoned", parameters{"value": "last"}, succeeded)
	mustEqual(c.t, "the disk", disk, c.disk())
}
