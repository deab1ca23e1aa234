package service

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/epoq-broker/epoq/templates/internal/repofs"
	"github.com/epoq-broker/epoq/templates/record"
)

// ErrandLists are the errands of operations, as a service file writes them.
type ErrandLists struct {
	PostDeploy []Errand `yaml:"post_deploy"`
	PreDelete  []Errand `yaml:"pre_delete"`
	PreUpgrade []Errand `yaml:"pre_upgrade"`
}

// An Errand is written as its name alone, unless it is for chosen instances.
type Errand struct {
	Name      string   `yaml:"name" yamlfile:"alone"`
	Instances []string `yaml:"instances"`
}

// over returns base with each list that is given in its place.
func (l ErrandLists) over(base record.Errands) record.Errands {
	if l.PostDeploy != nil {
		base.PostDeploy, base.PostDeployInstances = namesAndInstances(l.PostDeploy)
	}
	if l.PreDelete != nil {
		base.PreDelete, base.PreDeleteInstances = namesAndInstances(l.PreDelete)
	}
	if l.PreUpgrade != nil {
		base.PreUpgrade, base.PreUpgradeInstances = namesAndInstances(l.PreUpgrade)
	}
	return base
}

func namesAndInstances(errands []Errand) (names []string, instances map[string][]string) {
	for _, errand := range errands {
		names = append(names, errand.Name)
		if errand.Instances != nil {
			if instances == nil {
				instances = map[string][]string{}
			}
			instances[errand.Name] = errand.Instances
		}
	}
	return names, instances
}

// An ErrandUse is an errand, with the key of the file that names it.
type ErrandUse struct {
	Errand
	Key                   string
	PreUpgrade, PreDelete bool
}

// ErrandsOf returns every errand that a plan's instances may run.
func (s *Service) ErrandsOf(plan *Plan) (uses []ErrandUse) {
	add := func(list string, shared, own []Errand) {
		key, errands := "errands."+list, shared
		if own != nil {
			key, errands = variantKey(plan.Name)+"."+key, own
		}
		for n, errand := range errands {
			uses = append(uses, ErrandUse{errand, fmt.Sprintf("%s[%d]", key, n), list == "pre_upgrade", list == "pre_delete"})
		}
	}
	own := s.Variants[plan.Name].Errands
	add("post_deploy", s.ErrandLists.PostDeploy, own.PostDeploy)
	add("pre_delete", s.ErrandLists.PreDelete, own.PreDelete)
	add("pre_upgrade", s.ErrandLists.PreUpgrade, own.PreUpgrade)
	for n, e := range s.Extensions {
		if e.Errand != "" && s.Offers(&e, plan.ID) {
			uses = append(uses, ErrandUse{Errand: Errand{Name: e.Errand}, Key: fmt.Sprintf("extensions[%d].errand", n)})
		}
	}
	return uses
}

// An instance's own id cannot be known to a service file.
var chosenInstances = regexp.MustCompile(`^\w[\w.-]*(/(0|[1-9]\d{0,5}|first))?$`)

func (c *checker) errandLists(lists ErrandLists, key string) {
	c.errandList(lists.PostDeploy, key+".post_deploy")
	c.errandList(lists.PreDelete, key+".pre_delete")
	c.errandList(lists.PreUpgrade, key+".pre_upgrade")
}

func (c *checker) errandList(errands []Errand, listKey string) {
	for n, errand := range errands {
		key := fmt.Sprintf("%s[%d]", listKey, n)
		c.require(repofs.PlainName.MatchString(errand.Name), key, "must name an errand, in %s", plainLetters)
		c.require(errand.Instances == nil || len(errand.Instances) > 0, key+".instances", "must not be empty; without the key, the errand runs on every instance that has it")
		for i, instance := range errand.Instances {
			c.require(chosenInstances.MatchString(instance), fmt.Sprintf("%s.instances[%d]", key, i), "must be an instance group, alone or as in postgres/0 or postgres/first")
		}
		c.require(!slices.ContainsFunc(errands[:n], func(earlier Errand) bool {
			return earlier.Name == errand.Name && !slices.Equal(earlier.Instances, errand.Instances)
		}), key, "is earlier in the list with other instances; name it once, with all of them")
	}
}
