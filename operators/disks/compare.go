package disks

import (
	"reflect"
	"slices"
)

// Facts are what only the director knows. Any may be missing.
type Facts struct {
	// Sizes has the megabytes of the cloud config's disk types.
	Sizes map[string]int64
	// Zones has, by instance group, the zone of each of its instances.
	Zones map[string][]string
}

// Compare returns what deploying the manifest after in place of before may lose.
func Compare(before, after []byte, facts Facts) Losses {
	was, err := read(before)
	if err != nil {
		return Losses{CannotTell("%v", err)}
	}
	if !was.mayHoldData() {
		return nil
	}
	is, err := read(after)
	if err != nil {
		return Losses{CannotTell("%v", err)}
	}
	if len(variablesIn(was.identities(), is.identities())) > 0 {
		names := variablesIn(was.Groups, was.Releases, is.Groups, is.Releases)
		return Losses{{Kind: Unresolved, Change: "the instance groups depend on", Variables: names, Unchanged: reflect.DeepEqual(was, is)}}
	}
	old, oldOK := was.readIdentities()
	next, nextOK := is.readIdentities()
	if !oldOK || !nextOK {
		return Losses{CannotTell("a manifest's instance_groups do not have the shape that BOSH asks for")}
	}

	var lost Losses
	for n, g := range was.groups() {
		if !g.mayHoldData() {
			continue
		}
		heir := slices.IndexFunc(next, func(i identity) bool { return i.succeeds(old[n].Name) })
		if heir < 0 {
			lost = append(lost, Loss{Kind: Emptied, Group: old[n].Name, Change: "is removed, or renamed without migrated_from"})
			continue
		}
		c := change{facts: facts, name: old[n].Name, before: g, after: is.groups()[heir], heir: next[heir], releases: [2]node{was.Releases, is.Releases}}
		for m, merged := range was.groups() {
			if next[heir].succeeds(old[m].Name) {
				c.counts = append(c.counts, merged["instances"])
			}
		}
		lost = append(lost, c.losses()...)
	}
	return lost
}

// An identity is a group's name, and the groups whose instances it takes over.
type identity struct {
	Name         string
	MigratedFrom []migration `yaml:"migrated_from"`
}

// readIdentities reports false unless there is one for each of the groups.
func (m manifest) readIdentities() ([]identity, bool) {
	all, readable := decode[[]identity](m.identities())
	return all, readable && len(all) == len(m.groups())
}

type migration struct{ Name, AZ string }

func (i identity) succeeds(name string) bool {
	return i.Name == name || slices.ContainsFunc(i.MigratedFrom, func(m migration) bool { return m.Name == name })
}

// A change is what becomes of one instance group that has a disk.
type change struct {
	facts         Facts
	name          string
	before, after group
	heir          identity
	// counts are the instances of every group that the heir takes over.
	counts   []node
	releases [2]node // before and after
}

func (c change) losses() Losses {
	return slices.Concat(
		judge(c, "disks", c.before.only(diskKeys...), c.after.only(diskKeys...), c.disks),
		judge(c, "instances", c.counts, []node{c.after["instances"]}, c.instances),
		judge(c, "zones", c.before["azs"], c.after["azs"], c.zones),
		judge(c, "static IPs", c.staticIPs(c.before), c.staticIPs(c.after), c.addresses),
		c.strays(),
		c.olderReleases(),
	)
}

// judge has a rule compare one of a group's settings, if that has changed and can be read as a T.
func judge[T any](c change, setting string, before, after node, rule func(before, after T) Losses) Losses {
	unchanged := reflect.DeepEqual(before, after)
	if names := variablesIn(before, after); len(names) > 0 {
		return Losses{{Kind: Unresolved, Group: c.name, Change: "has " + setting + " that depend on", Variables: names, Unchanged: unchanged}}
	}
	if unchanged {
		return nil
	}
	was, wasOK := decode[T](before)
	is, isOK := decode[T](after)
	if !wasOK || !isOK {
		return c.loss(Unknown, "has "+setting+" that do not have the shape that BOSH asks for", "", "")
	}
	return rule(was, is)
}

func (c change) loss(kind Kind, what, from, to string) Losses {
	return Losses{{Kind: kind, Group: c.name, Change: what, From: from, To: to}}
}
