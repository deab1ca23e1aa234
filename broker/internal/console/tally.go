package console

import (
	"cmp"
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/describe"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// counts are instances that are not deleted. Failed, InProgress and Ready add up
// to Total; an instance in any of them may also be Outdated or Ailing.
type counts struct {
	Total      int `json:"total"`
	Failed     int `json:"failed"`
	InProgress int `json:"in_progress"`
	Ready      int `json:"ready"`
	Outdated   int `json:"outdated"`
	// Ailing are those in which a health check has found something.
	Ailing int `json:"ailing,omitempty"`
	// OutdatedUnknown are those of which it cannot be told.
	OutdatedUnknown int `json:"outdated_unknown,omitempty"`
}

func (c *counts) add(i *describe.Instance) {
	c.Total++
	switch {
	case i.Failed():
		c.Failed++
	case i.InProgress():
		c.InProgress++
	default:
		c.Ready++
	}
	if i.Ailing() {
		c.Ailing++
	}
	if i.Outdated {
		c.Outdated++
	}
	if i.OutdatedUnknown {
		c.OutdatedUnknown++
	}
}

// A tally is the fleet by state and by version.
type tally struct {
	counts
	States map[lifecycle.State]int `json:"states"` // with the deleted
	// Versions are by service, and the newest first. They leave out the unreadable.
	Versions []*version `json:"versions"`
}

// A version is the instances of one service that run one version.
type version struct {
	Service   string   `json:"service"`
	Version   string   `json:"version"`
	Stemcells []string `json:"stemcells"`
	counts
}

// tallyOf counts a fleet.
func tallyOf(instances []*describe.Instance) tally {
	o := tally{States: map[lifecycle.State]int{}, Versions: []*version{}}
	versions := map[[2]string]*version{}
	for _, i := range instances {
		o.States[i.State]++
		if i.State == lifecycle.Deleted {
			continue
		}
		o.add(i)
		if i.State == describe.Unreadable {
			continue
		}
		key := [2]string{i.Service, i.Version}
		if versions[key] == nil {
			versions[key] = &version{Service: i.Service, Version: i.Version, Stemcells: []string{}}
			o.Versions = append(o.Versions, versions[key])
		}
		counted := versions[key]
		counted.add(i)
		if i.Stemcell != "" && !slices.Contains(counted.Stemcells, i.Stemcell) {
			counted.Stemcells = append(counted.Stemcells, i.Stemcell)
			slices.Sort(counted.Stemcells)
		}
	}
	slices.SortFunc(o.Versions, func(a, b *version) int {
		return cmp.Or(cmp.Compare(a.Service, b.Service), record.CompareVersions(b.Version, a.Version), cmp.Compare(b.Version, a.Version))
	})
	return o
}
