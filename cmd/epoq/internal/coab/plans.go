package coab

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/epoq-broker/epoq/templates/service"
)

// changeKey matches a key of COAB's allow-list. The plan's name is exact inside
// brackets and relaxed outside them, and an index may follow it.
var changeKey = regexp.MustCompile(`(?i)^plans[._]upgrade[._]supported[-_]?from[-_]?to(?:\.?\[([^\]]+)\]|[._](.+?))(?:\[\d+\])?$`)

// envIndex is how an environment variable's name ends in an index.
var envIndex = regexp.MustCompile(`_\d+_?$`)

// planChanges returns, by plan name, the plans that an instance may move to.
func (c *conversion) planChanges(offerings []*service.Offering) map[string][]string {
	var names []string
	for _, o := range offerings {
		names = append(names, planNames(o)...)
	}
	changes := map[string][]string{}
	for _, key := range c.env.keys() {
		match := changeKey.FindStringSubmatch(key)
		if match == nil {
			continue
		}
		from := match[1]
		if from == "" {
			from = findPlanName(names, match[2], envIndex.ReplaceAllString(match[2], ""))
		}
		targets := c.env.asWords(key, c.env.values[key])
		delete(c.env.values, key)
		for _, to := range targets {
			if !slices.Contains(names, from) || !slices.Contains(names, to) {
				c.env.skip(key, "it names a plan that is not in the catalog; the list goes by names, not ids")
			} else if !slices.Contains(changes[from], to) {
				changes[from] = append(changes[from], to)
			}
		}
	}
	return changes
}

// findPlanName returns the first name that matches a spelling, exactly or by Spring's relaxed rules, or "".
func findPlanName(names []string, spellings ...string) string {
	for _, spelling := range spellings {
		if slices.Contains(names, spelling) {
			return spelling
		}
		for _, name := range names {
			if relaxed(name) == relaxed(spelling) {
				return name
			}
		}
	}
	return ""
}

func planNames(o *service.Offering) (names []string) {
	for _, p := range o.Plans {
		names = append(names, p.Name)
	}
	return names
}

// allow returns an offering's part of the list. COAB goes by the list alone, but
// Epoq also needs plan_updateable, so that is set where the catalog is silent.
func (c *conversion) allow(o *service.Offering, changes map[string][]string) map[string][]string {
	names, own := planNames(o), map[string][]string{}
	for _, p := range o.Plans {
		for _, to := range changes[p.Name] {
			if slices.Contains(names, to) {
				own[p.Name] = append(own[p.Name], to)
			}
		}
	}
	if len(own) == 0 && len(names) > 1 {
		c.note("COAB refuses every plan change of %s, and so will Epoq. To allow some, fill in supported_upgrades_from_to and set plan_updateable.", o.Name)
	}
	if len(own) > 0 && o.PlanUpdateable == nil {
		o.PlanUpdateable = new(true)
		c.note("plan_updateable was added to %s, or platforms and Epoq would refuse the plan changes that COAB's list allows.", o.Name)
	}
	for _, p := range o.Plans {
		if len(own[p.Name]) > 0 && !*cmp.Or(p.PlanUpdateable, o.PlanUpdateable) {
			c.note("The plan %s of %s cannot be changed, whatever the list says, while its plan_updateable is false.", p.Name, o.Name)
		}
	}
	return own
}
