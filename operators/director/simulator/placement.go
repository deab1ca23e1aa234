package simulator

import (
	"cmp"
	"slices"

	"github.com/google/uuid"
)

// A placement says which existing instances an instance group keeps, and the zones of its new ones.
type placement struct {
	group    group
	kept     []*instance
	newZones []string
}

// planPlacements decides what becomes of a deployment's instances. One that no placement keeps is deleted.
func (dep *deployment) planPlacements(groups []group) ([]placement, error) {
	if err := checkMigrations(groups); err != nil {
		return nil, err
	}
	var placements []placement
	var inSomeGroup []*instance
	for _, g := range groups {
		existing, err := dep.candidates(g)
		if err != nil {
			return nil, err
		}
		placed := place(g, existing)
		for _, i := range existing {
			if i.ignored && !slices.Contains(placed.kept, i) {
				return nil, fail(codeIgnoredInstancesModification, "Instance Group '%s' has ignored instance(s). Deleting ignored instances is not allowed.", i.group)
			}
		}
		placements, inSomeGroup = append(placements, placed), append(inSomeGroup, existing...)
	}
	for _, i := range dep.instances {
		if i.ignored && !slices.Contains(inSomeGroup, i) {
			return nil, fail(codeIgnoredInstancesDeletion, "You are trying to delete instance group '%s', which contains ignored instance(s). Operation not allowed.", i.group)
		}
	}
	return placements, nil
}

func checkMigrations(groups []group) error {
	takenBy := map[string]string{}
	for _, g := range groups {
		takenBy[g.name] = g.name
	}
	for _, g := range groups {
		for _, from := range g.migratedFrom {
			if other, taken := takenBy[from.group]; taken && other != g.name {
				return fail(codeInvalidMigration, "Failed to migrate instance group '%s' to '%s'. Its instances belong to '%s'.", from.group, g.name, other)
			}
			takenBy[from.group] = g.name
		}
	}
	return nil
}

// candidates returns the instances that a group may keep, by index. An instance with no zone
// takes the one in migrated_from at once, and keeps it whatever becomes of the deploy.
func (dep *deployment) candidates(g group) ([]*instance, error) {
	var found []*instance
	for _, i := range dep.instances {
		at := slices.IndexFunc(g.migratedFrom, func(from migration) bool { return from.group == i.group })
		if at >= 0 {
			if err := i.migrate(g, g.migratedFrom[at].zone); err != nil {
				return nil, err
			}
		}
		if at >= 0 || i.group == g.name {
			found = append(found, i)
		}
	}
	slices.SortStableFunc(found, func(a, b *instance) int { return a.index - b.index })
	return found, nil
}

func (i *instance) migrate(to group, zone string) error {
	i.zone = cmp.Or(i.zone, zone)
	if i.zone == "" && len(to.zones) > 0 {
		return fail(codeInvalidMigration, "Failed to migrate instance group '%s' to '%s', availability zone of '%[1]s' is not specified", i.group, to.name)
	}
	if zone != "" && zone != i.zone {
		return fail(codeInvalidMigration, "Failed to migrate instance group '%s' to '%s', '%[1]s' belongs to availability zone '%[3]s' and manifest specifies '%s'", i.group, to.name, i.zone, zone)
	}
	return nil
}

// place keeps an instance only in its own zone, where "" is that of a group with no azs. Ignored
// instances stay, then those with a disk, and the rest of the group is spread evenly.
func place(g group, existing []*instance) placement {
	zones := slices.Clone(g.zones)
	if len(zones) == 0 {
		zones = []string{""}
	}
	placed, perZone := placement{group: g}, map[string]int{}
	unplaced := slices.DeleteFunc(slices.Clone(existing), func(i *instance) bool { return !slices.Contains(zones, i.zone) })
	keepFirst := func(matches func(*instance) bool) bool {
		at := slices.IndexFunc(unplaced, matches)
		if at < 0 {
			return false
		}
		placed.kept = append(placed.kept, unplaced[at])
		perZone[unplaced[at].zone]++
		unplaced = slices.Delete(unplaced, at, at+1)
		return true
	}
	slices.SortStableFunc(zones, func(a, b string) int { return countIn(b, existing) - countIn(a, existing) })
	for range g.instances {
		if keepFirst(func(i *instance) bool { return i.ignored }) {
			continue
		}
		if len(g.zones) > 0 && keepFirst(func(i *instance) bool { return len(i.disks) > 0 }) {
			continue
		}
		zone := emptiestZone(zones, perZone, unplaced)
		if !keepFirst(func(i *instance) bool { return i.zone == zone }) {
			placed.newZones = append(placed.newZones, zone)
			perZone[zone]++
		}
	}
	return placed
}

// emptiestZone breaks a tie for the first zone that has an instance to keep, or else by name.
func emptiestZone(zones []string, perZone map[string]int, unplaced []*instance) string {
	fewest := perZone[slices.MinFunc(zones, func(a, b string) int { return perZone[a] - perZone[b] })]
	tied := slices.DeleteFunc(slices.Clone(zones), func(zone string) bool { return perZone[zone] > fewest })
	for _, zone := range tied {
		if countIn(zone, unplaced) > 0 {
			return zone
		}
	}
	return slices.Min(tied)
}

func countIn(zone string, instances []*instance) (count int) {
	for _, i := range instances {
		if i.zone == zone {
			count++
		}
	}
	return count
}

// placeInstances carries out a plan's placements, and returns the instances that it removed and added.
func (d worker) placeInstances(dep *deployment, p plan) (removed, added []*instance) {
	before := dep.instances
	var kept []*instance
	for _, placed := range p.placements {
		name := placed.group.name
		for _, i := range placed.kept {
			if i.group != name {
				i.index, i.group = unusedIndex(name, before), name
			}
			i.errand = i.errand && placed.group.errand // a service that becomes an errand keeps its VM
			kept = append(kept, i)
		}
		for _, zone := range placed.newZones {
			index := unusedIndex(name, slices.Concat(before, added))
			added = append(added, &instance{group: name, id: uuid.NewString(), index: index, zone: zone, errand: placed.group.errand})
		}
	}
	for _, i := range before {
		if !slices.Contains(kept, i) {
			d.setDisks(dep, i, nil)
			removed = append(removed, i)
		}
	}
	dep.instances = slices.Concat(kept, added)
	return removed, added
}

// unusedIndex counts an instance that is about to be deleted, so its replacement has another index.
func unusedIndex(group string, instances []*instance) int {
	used := map[int]bool{}
	for _, i := range instances {
		if i.group == group {
			used[i.index] = true
		}
	}
	index := 0
	for used[index] {
		index++
	}
	return index
}
