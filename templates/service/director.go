package service

import (
	"maps"
	"slices"

	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/yamlfile"
)

// OnDirector is what a service has on one director.
type OnDirector struct {
	// Vars take the place of the service's and the plan's of the same name.
	Vars map[string]yamlfile.Verbatim `yaml:"vars"`
	// Plans, unless it is nil, names the only ones that an instance there may take.
	Plans []string `yaml:"plans"`
}

// DirectorKey returns the key of the file that is about a director.
func DirectorKey(name string) string { return "directors." + name }

// DirectorNames returns those that the file lists, in order. A service that lists none is on every director.
func (s *Service) DirectorNames() []string { return slices.Sorted(maps.Keys(s.Directors)) }

// OffersOn reports whether an instance on a director may take a plan.
func (s *Service) OffersOn(director string, plan *Plan) bool {
	if s.Directors == nil {
		return true
	}
	there, listed := s.Directors[director]
	return listed && (there.Plans == nil || slices.Contains(there.Plans, plan.Name))
}

// DirectorVars returns the vars of each director that the file lists, as a version keeps them. It is nil if it lists none.
func (s *Service) DirectorVars() record.DirectorVars {
	if s.Directors == nil {
		return nil
	}
	all := record.DirectorVars{}
	for name, there := range s.Directors {
		all[name] = map[string]string{}
		maps.Copy(all[name], recipeOf("", nil, nil, there.Vars).Vars)
	}
	return all
}

func (c *checker) directors() {
	c.require(c.Directors == nil || len(c.Directors) > 0, "directors", "must not be empty: name a director, or remove the key to use every one")
	for _, name := range c.DirectorNames() {
		there, key := c.Directors[name], DirectorKey(name)
		c.require(record.ValidDirectorName(name), key, "its name "+record.DirectorNameRule)
		c.require(there.Vars == nil || !c.Hosted(), key+".vars", "needs a model, and this service's instances live on their parents")
		c.vars(there.Vars, key+".vars")
		for _, plan := range there.Plans {
			c.planName(plan, key+".plans")
		}
	}
}
