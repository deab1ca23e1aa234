package disks

import (
	"slices"
	"strconv"
	"strings"
)

// The director keeps an instance, and so its disk, only in the zone that it is in.

// instances compares the counts of the groups that are merged with their heir's.
func (c change) instances(before, after []*int) Losses {
	was, is := total(before), total(after)
	if is <= 0 {
		return c.loss(Emptied, "loses all its instances", "", "")
	}
	if is < was && len(before) > 1 { // the director may keep only those of the other group
		return c.loss(Emptied, "is merged into a group with too few instances", strconv.Itoa(was), strconv.Itoa(is))
	}
	if is < was {
		return c.loss(FewerNodes, "gets fewer instances", strconv.Itoa(was), strconv.Itoa(is))
	}
	return nil
}

// total counts a group that does not say as one instance.
func total(counts []*int) (sum int) {
	for _, count := range counts {
		if count == nil {
			sum++
		} else {
			sum += *count
		}
	}
	return sum
}

func (c change) zones(before, after []string) Losses {
	if len(before) == 0 {
		return c.firstZones(after)
	}
	if contains(after, before) {
		return nil
	}
	from, to := strings.Join(before, ", "), strings.Join(after, ", ")
	if !c.keepsAllThatRemain(before, after) {
		return c.loss(Emptied, "leaves an availability zone, and gets empty disks in place of those there", from, to)
	}
	if _, known := c.facts.Zones[c.name]; !known {
		return c.loss(UnknownZones, "leaves an availability zone, and gets empty disks if too few of its instances are in the others", from, to)
	}
	return c.loss(FewerNodes, "leaves an availability zone, with the instances there", from, to)
}

// strays finds the instances that are in a zone which neither manifest has. A dry run
// with migrated_from leaves them so, and the next deploy replaces them.
func (c change) strays() Losses {
	before, beforeOK := decode[[]string](c.before["azs"])
	after, afterOK := decode[[]string](c.after["azs"])
	if !beforeOK || !afterOK || len(variablesIn(c.before["azs"], c.after["azs"])) > 0 {
		return nil // the zones are judged for that
	}
	for _, zone := range c.facts.Zones[c.name] {
		if zone != "" && !slices.Contains(slices.Concat(before, after), zone) {
			return c.loss(Emptied, "has an instance in a zone that its azs lack, which gets an empty disk; add that zone", "", "")
		}
	}
	return nil
}

func (c change) firstZones(after []string) Losses {
	placed := slices.ContainsFunc(c.heir.MigratedFrom, func(m migration) bool { return m.Name == c.name && slices.Contains(after, m.AZ) })
	if len(after) == 0 || placed {
		return nil
	}
	return c.loss(Emptied, "gets its first azs, and with them empty disks, unless it has `migrated_from: [{name: "+c.name+", az: ZONE}]`", "", "")
}

// keepsAllThatRemain reports whether a group gets fewer instances, and has as many in the zones that it keeps.
func (c change) keepsAllThatRemain(before, after []string) bool {
	was, wasOK := decode[int](c.before["instances"])
	is, isOK := decode[int](c.after["instances"])
	if !wasOK || !isOK || is >= was {
		return false
	}
	isLeft := func(zone string) bool { return !slices.Contains(after, zone) }
	if actual, known := c.facts.Zones[c.name]; known {
		return len(slices.DeleteFunc(slices.Clone(actual), isLeft)) >= is
	}
	// The director spreads new instances evenly, and the odd ones may all be in the zones that are left.
	// That is only an estimate: a group that gained a zone and no instance has none there.
	zones := slices.Compact(slices.Sorted(slices.Values(before)))
	all, kept := len(zones), len(slices.DeleteFunc(zones, isLeft))
	return was/all*kept+max(was%all-(all-kept), 0) >= is
}

// staticIPs returns a group's static IPs, where they can decide an instance's zone.
func (c change) staticIPs(g group) node {
	if zones, isList := c.after["azs"].([]node); c.after["azs"] == nil || isList && len(zones) < 2 {
		return nil
	}
	return g["networks"]
}

type network struct {
	StaticIPs []string `yaml:"static_ips"`
}

// addresses goes by the director's rule: an instance that loses its address is replaced, unless a new one lies in its zone.
func (c change) addresses(before, after []network) Losses {
	was, is := allIPs(before), allIPs(after)
	onlyAdded, onlyRemoved := len(was) > 0 && contains(is, was), contains(was, is)
	if onlyAdded || onlyRemoved {
		return nil
	}
	return c.loss(Unknown, "gets other static IPs, which may lie in other zones than its disks", "", "")
}

func allIPs(networks []network) (ips []string) {
	for _, n := range networks {
		ips = append(ips, n.StaticIPs...)
	}
	return ips
}

func contains(all, some []string) bool {
	return !slices.ContainsFunc(some, func(item string) bool { return !slices.Contains(all, item) })
}
