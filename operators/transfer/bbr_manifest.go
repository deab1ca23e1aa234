package transfer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v2"

	"github.com/epoq-broker/epoq/operators/director"
)

// A manifest is what BBR reads of one.
type manifest struct {
	Stemcells []stemcell
	Groups    []manifestGroup `yaml:"instance_groups"`
}

type stemcell struct{ Alias, OS, Name string }

type manifestGroup struct {
	Name, Lifecycle, Stemcell string
	Jobs                      []manifestJob
}

type manifestJob struct {
	Name, Release string
	Properties    bbrProperties
}

// bbrProperties keeps its error, which matters only for a job that has BBR scripts.
type bbrProperties struct {
	oneForAll  bool
	unreadable bool
}

func (p *bbrProperties) UnmarshalYAML(decode func(any) error) error {
	var properties struct {
		BBR struct {
			OneForAll bool `yaml:"backup_one_restore_all"`
		}
	}
	p.unreadable = decode(&properties) != nil
	p.oneForAll = properties.BBR.OneForAll
	return nil
}

func (j Job) readManifest(ctx context.Context) (m manifest, _ error) {
	text, err := j.Director.Manifest(ctx, j.Deployment)
	if err != nil {
		return m, err
	}
	if yaml.Unmarshal(text, &m) != nil { // whose message quotes the manifest
		return m, fmt.Errorf("%w: the instance groups in its manifest cannot be read", ErrMetadata)
	}
	return m, nil
}

func (m manifest) group(name string) manifestGroup {
	return find(m.Groups, func(g manifestGroup) bool { return g.Name == name })
}

// job returns the zero job for one that a runtime config has added.
func (m manifest) job(group, name string) manifestJob {
	return find(m.group(group).Jobs, func(job manifestJob) bool { return job.Name == name })
}

// withScripts returns the instances that may have BBR scripts.
func (m manifest) withScripts(instances []director.Instance) []director.Instance {
	return slices.DeleteFunc(instances, func(i director.Instance) bool {
		return m.group(i.Group).Lifecycle == "errand" || m.onWindows(i.Group)
	})
}

func (m manifest) onWindows(group string) bool {
	alias := m.group(group).Stemcell
	s := find(m.Stemcells, func(s stemcell) bool { return s.Alias == alias })
	return strings.Contains(s.OS+s.Name, "windows")
}

// find returns the first item that matches, or the zero value.
func find[T any](items []T, matches func(T) bool) (item T) {
	if at := slices.IndexFunc(items, matches); at >= 0 {
		return items[at]
	}
	return item
}
