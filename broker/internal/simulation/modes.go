package simulation

import (
	"slices"

	"github.com/epoq-broker/epoq/broker"
)

// A mode is one way to use Epoq. Each seed has one deployer, and any of the others that go with it.
type mode string

const (
	builtinPipeline  mode = "builtin"
	anotherCI        mode = "external"
	underCOA         mode = "coa"
	noDirector       mode = "no-director" // in the replicas' configuration; only another CI has one
	nestedBrokers    mode = "nested"
	asyncNested      mode = "nested-async"
	strictNested     mode = "nested-409" // they answer any repeated create so
	hostedChildren   mode = "hosted-children"
	deployedChildren mode = "deployed-children"
	linkedModels     mode = "linked"
	uploads          mode = "uploads"
	backedUp         mode = "backups"
	dashboards       mode = "dashboard"
	adoptions        mode = "adoption"
	twoDirectors     mode = "two-directors"
)

// twoDirectorsFrom is the first seed that may have two. Those below it have the same story as with no such mode.
const twoDirectorsFrom = 200_001

func chooseModes(d dice) []mode {
	deployer := oneOf(d, builtinPipeline, builtinPipeline, builtinPipeline, builtinPipeline, anotherCI, anotherCI, underCOA)
	modes := []mode{deployer}
	for _, m := range []struct {
		mode, needs mode
		share       float64
	}{
		{noDirector, anotherCI, 0.4},
		{nestedBrokers, deployer, 0.45},
		{asyncNested, nestedBrokers, 0.4},
		{strictNested, nestedBrokers, 0.3},
		{hostedChildren, nestedBrokers, 0.6},
		{deployedChildren, deployer, 0.25},
		{linkedModels, deployer, 0.25},
		{uploads, builtinPipeline, 0.3},
		{dashboards, deployer, 0.25},
	} {
		if d.chance(m.share) && slices.Contains(modes, m.needs) {
			modes = append(modes, m.mode)
		}
	}
	return modes
}

func (s scenario) has(m mode) bool { return slices.Contains(s.modes, m) }

func (s scenario) deployer() broker.Deployer { return broker.Deployer(s.modes[0]) }

// childOfferings returns the services whose instances need a parent.
func (s scenario) childOfferings() (offerings []offering) {
	if s.has(hostedChildren) {
		offerings = append(offerings, schema)
	}
	if s.has(deployedChildren) {
		offerings = append(offerings, standby)
	}
	return offerings
}
