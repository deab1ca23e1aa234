package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/describe"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/service"
)

const inventoryTimeout = 45 * time.Second

// An Inventory has what each director says that its deployments use, by the director's name.
type Inventory map[string]directorsWord

type directorsWord struct {
	deployments map[string]manifests.Artifacts
	err         error
}

var errNoAddress = errors.New("the configuration gives no way to it")

// TakeInventory asks all directors side by side. One that cannot be asked is part of the result.
func (d Doctor) TakeInventory(ctx context.Context) Inventory {
	ctx, cancel := context.WithTimeout(ctx, inventoryTimeout)
	defer cancel()
	words := make([]directorsWord, len(d.Fleet.Directors))
	var all sync.WaitGroup
	for n, director := range d.Fleet.Directors {
		if words[n].err = errNoAddress; director.Artifacts != nil {
			all.Go(func() { words[n].deployments, words[n].err = director.Artifacts(ctx) })
		}
	}
	all.Wait()
	inventory := Inventory{}
	for n, director := range d.Fleet.Directors {
		inventory[director.Name] = words[n]
	}
	return inventory
}

// A Listing is the instances that pass a filter, with what the reader should know of the answer.
type Listing struct {
	Instances []*describe.Instance
	Warnings  []string
}

// List is Census.List on a fresh reading of git and, if the filter needs that, of the directors.
func (d Doctor) List(ctx context.Context, f Filter) (Listing, error) {
	c, err := d.freshCensus(ctx)
	if err != nil {
		return Listing{}, err
	}
	return c.List(f, func() Inventory { return d.TakeInventory(ctx) })
}

// List is Select, and also judges the filter's Stemcells and Releases. It keeps the instances that run any
// of those, retained ones included, and all of which that cannot be told. Their lines say which and why.
func (c *Census) List(f Filter, take func() Inventory) (Listing, error) {
	ranges, err := f.ranges()
	if err != nil {
		return Listing{}, err
	}
	if len(ranges) > 0 {
		f.State = cmp.Or(f.State, "all")
	}
	selected, err := c.Select(f)
	if err != nil || len(ranges) == 0 {
		return Listing{Instances: selected}, err
	}
	s := survey{census: c, inventory: take(), hosts: map[string]lifecycle.Instance{}, ranges: ranges, seen: map[seenName]manifests.Artifact{}}
	for _, account := range c.accounts {
		s.hosts[account.Instance().Record.Deployment] = account.Instance()
	}
	listing := Listing{Instances: []*describe.Instance{}}
	for _, line := range selected {
		judged := *line
		if judged.Runs, err = s.judge(line); err != nil {
			judged.RunsUnknown = err.Error()
		}
		if len(judged.Runs) > 0 || err != nil {
			listing.Instances = append(listing.Instances, &judged)
		}
	}
	listing.Warnings = s.warnings()
	return listing, nil
}

// A survey finds the instances that run some versions.
type survey struct {
	census    *Census
	inventory Inventory
	hosts     map[string]lifecycle.Instance // by deployment
	ranges    []versionRange
	seen      map[seenName]manifests.Artifact // one of each name that an instance uses
}

type seenName struct {
	kind     manifests.ArtifactKind
	name, os string
}

// judge returns what an instance runs of the ranges, as "name/version". The error says why it may run more.
func (s survey) judge(line *describe.Instance) (runs []string, _ error) {
	i, readable := s.census.instance(line)
	if !readable {
		return nil, errors.New("its files in git cannot be read")
	}
	if i.Record.Hosted() {
		if i.DeploymentIsGone() {
			return nil, nil
		}
		if i, readable = s.hosts[i.Record.Host()]; !readable {
			return nil, errors.New("its parent's record cannot be read")
		}
	}
	used, doubt := s.usedBy(i)
	for _, r := range s.ranges {
		for _, a := range used[r.kind] {
			s.seen[seenName{r.kind, a.Name, a.OS}] = a
			contains, err := r.contains(a)
			if doubt = cmp.Or(doubt, err); contains && !slices.Contains(runs, a.Label()+"/"+a.Version) {
				runs = append(runs, a.Label()+"/"+a.Version)
			}
		}
	}
	return runs, doubt
}

// usedBy goes by the director, which alone knows of "latest", add-ons and changes by hand. The error says why there may be more.
func (s survey) usedBy(i lifecycle.Instance) (manifests.Artifacts, error) {
	name := i.Record.DirectorName()
	word, isConfigured := s.inventory[name]
	used, has := word.deployments[i.Record.Deployment]
	state := i.State(s.census.view.Now)
	switch {
	case len(used) > 0:
		return used, nil
	case i.DeploymentIsGone():
		return nil, nil
	case errors.Is(word.err, errNoAddress):
		return s.inGit(i)
	case word.err != nil || !isConfigured:
		used, _ = s.inGit(i) // it is in doubt anyway
		return used, fmt.Errorf("the director %s could not be asked", name)
	case state == lifecycle.Creating:
		return nil, errors.New("its first deploy has yet to begin")
	case !has && i.Actual.HasManifest:
		return nil, fmt.Errorf("the director %s lacks its deployment", name)
	}
	return nil, nil
}

// inGit returns what the manifests that were deployed or tried name.
func (s survey) inGit(i lifecycle.Instance) (manifests.Artifacts, error) {
	v, used := s.census.view, manifests.Artifacts{}
	paths := v.Reader.Paths(i.Record.Deployment)
	var doubt error
	for _, path := range []string{paths.Manifest, paths.Applied, paths.Failure} {
		manifest, err := fs.ReadFile(v.Secrets, path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		for _, kind := range []manifests.ArtifactKind{manifests.Stemcell, manifests.Release} {
			artifacts, _ := kind.In(templates.Section(manifest, string(kind)+"s")) // the whole is tried next
			if len(artifacts) == 0 && err == nil {
				artifacts, err = kind.In(manifest)
			}
			if err != nil || len(artifacts) == 0 {
				doubt = fmt.Errorf("%s does not show its %ss", path, kind)
			}
			used[kind] = append(used[kind], artifacts...)
		}
	}
	switch state := i.State(v.Now); {
	case doubt != nil:
	case state == lifecycle.Creating || state == lifecycle.Updating:
		doubt = errors.New("a deploy may be under way")
	case len(used) == 0, state == lifecycle.UpdateFailed && !i.Actual.HasFailure:
		doubt = errors.New("git lacks the manifest of its last deploy")
	}
	return used, doubt
}

func (s survey) warnings() (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(s.inventory)) {
		if err := s.inventory[name].err; errors.Is(err, errNoAddress) {
			warnings = append(warnings, fmt.Sprintf("the director %s is not asked, since %v: its instances go by the manifests in git, which show no add-on and no change by hand", name, err))
		} else if err != nil {
			warnings = append(warnings, fmt.Sprintf("the director %s could not be asked, so all its instances are listed: %v", name, err))
		}
	}
	for _, r := range s.ranges {
		var names []string
		isUsed := false
		for seen, a := range s.seen {
			if seen.kind == r.kind {
				names, isUsed = append(names, a.Label()), isUsed || r.kind.Is(a, r.name)
			}
		}
		if !isUsed {
			warnings = append(warnings, fmt.Sprintf("none of the instances searched is known to run a %s named %.60q%s", r.kind, r.name, service.Suggest(r.name, names)))
		}
	}
	return slices.Compact(warnings)
}
