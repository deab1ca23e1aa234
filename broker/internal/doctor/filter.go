package doctor

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/describe"
	"github.com/epoq-broker/epoq/broker/lifecycle"
)

// A Filter selects instances. The zero Filter selects all but the deleted.
type Filter struct {
	Service string // the service file's name
	// State is one of States. A space will do for its hyphen.
	State    string
	Version  string
	Outdated bool
	Director string
	// Search is words, each of which must be part of an id, a name, the service,
	// the plan, the organization, the space, the version or the stemcell.
	Search string
	// Stemcells and Releases are names, alone or with bounds, as in "postgres>=55,<56.0.5". Only List judges them.
	Stemcells, Releases []string
}

// IsZero reports whether the filter is the one that selects all but the deleted.
func (f Filter) IsZero() bool { return reflect.ValueOf(f).IsZero() }

// AsksWhatRuns reports whether the filter names a stemcell or a release.
func (f Filter) AsksWhatRuns() bool { return len(f.Stemcells)+len(f.Releases) > 0 }

// States returns what a Filter's State may be: five groups, and then each state.
func (Filter) States() []string {
	return []string{
		"failed", "in-progress", "held", "ailing", "all",
		"ready", "creating", "updating", "deleting", "create-failed", "update-failed", "delete-failed", "unreadable", "deleted",
	}
}

// ErrOutdatedUnknown refuses to list the outdated instances while some cannot be judged.
var ErrOutdatedUnknown = errors.New("a service file is broken or missing, so what is outdated cannot be told: run `epoq check`")

// Check refuses a State that does not exist or a version that makes no sense, which would quietly select nothing.
func (f Filter) Check() error {
	if f.State != "" && !slices.Contains(f.States(), strings.ReplaceAll(f.State, " ", "-")) {
		return fmt.Errorf("state: %.40q is not a state: use one of %s", f.State, strings.Join(f.States(), ", "))
	}
	_, err := f.ranges()
	return err
}

// Select returns the instances that pass a filter, the failed first, or the best matches
// of a search. The list is never nil.
func (c *Census) Select(f Filter) ([]*describe.Instance, error) {
	if err := f.Check(); err != nil {
		return nil, err
	}
	if known := c.Directors(); f.Director != "" && !slices.Contains(known, f.Director) {
		return nil, fmt.Errorf("there is no director %.70q: the directors are %s", f.Director, strings.Join(known, ", "))
	}
	words, selected := searchFor(f.Search), []*describe.Instance{}
	for _, i := range c.Instances {
		if !f.admits(i) || !words.finds(i) {
			continue
		}
		if f.Outdated && i.OutdatedUnknown {
			return nil, ErrOutdatedUnknown
		}
		selected = append(selected, i)
	}
	return words.rank(selected), nil
}

// admits judges all but the search.
func (f Filter) admits(i *describe.Instance) bool {
	// A record that cannot be read may be of any service.
	if f.Service != "" && i.Service != "" && f.Service != i.Service {
		return false
	}
	if f.Director != "" && i.Director != "" && f.Director != i.Director {
		return false
	}
	if f.Version != "" && f.Version != i.Version {
		return false
	}
	if f.Outdated && !i.Outdated && !i.OutdatedUnknown {
		return false
	}
	return hasState(i, strings.ReplaceAll(f.State, "-", " "))
}

func hasState(i *describe.Instance, state string) bool {
	switch state {
	case "":
		return i.State != lifecycle.Deleted
	case "all":
		return true
	case "failed":
		return i.Failed()
	case "ailing":
		return i.Ailing()
	case "held":
		return i.Hold != nil
	case "in progress":
		return i.InProgress()
	}
	return string(i.State) == state
}
