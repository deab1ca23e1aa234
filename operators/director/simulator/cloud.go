package simulator

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"gopkg.in/yaml.v3"
)

// A cloudConfig is one version of the cloud config. An edit makes a new one.
type cloudConfig struct {
	id        int // 0 in a deployment that has never been saved
	created   time.Time
	diskTypes map[string]diskType
	named     map[Config]string // the content of all other configs
}

type diskType struct {
	Name   string `yaml:"name"`
	SizeMB int    `yaml:"disk_size"`
	// CloudProperties names the type to the IaaS, so that no two types make the same disk.
	CloudProperties struct {
		Type string `yaml:"type"`
	} `yaml:"cloud_properties"`
}

func newDiskType(name string, sizeMB int) diskType {
	t := diskType{Name: name, SizeMB: sizeMB}
	t.CloudProperties.Type = name
	return t
}

func firstCloudConfig(sizes map[string]int) cloudConfig {
	config := cloudConfig{id: 1, created: time.Now(), diskTypes: map[string]diskType{}}
	for name, sizeMB := range sizes {
		config.diskTypes[name] = newDiskType(name, sizeMB)
	}
	return config
}

func (d *Director) latestCloudConfig() cloudConfig { return d.cloudConfigs[len(d.cloudConfigs)-1] }

// SetDiskType is an operator's edit of the cloud config that adds a disk type or
// changes its size. It reaches a deployment with its next deploy.
func (d *Director) SetDiskType(name string, sizeMB int) {
	d.editDiskType(name, func(t *diskType) { t.SizeMB = sizeMB })
}

// SetDiskCloudType is like [Director.SetDiskType] for the "type" in a disk type's
// cloud properties, which at first is its name.
func (d *Director) SetDiskCloudType(name, cloudType string) {
	d.editDiskType(name, func(t *diskType) { t.CloudProperties.Type = cloudType })
}

func (d *Director) editDiskType(name string, edit func(*diskType)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	latest := d.latestCloudConfig()
	edited := latest.diskType(name)
	edit(&edited)
	next := cloudConfig{id: latest.id + 1, created: time.Now(), diskTypes: maps.Clone(latest.diskTypes), named: latest.named}
	next.diskTypes[name] = edited
	d.cloudConfigs = append(d.cloudConfigs, next)
}

// diskType makes up a type of no size for a name that the config lacks.
func (c cloudConfig) diskType(name string) diskType {
	if t, known := c.diskTypes[name]; known {
		return t
	}
	return newDiskType(name, 0)
}

func (c cloudConfig) sortedDiskTypes() []diskType {
	return slices.SortedFunc(maps.Values(c.diskTypes), func(a, b diskType) int { return strings.Compare(a.Name, b.Name) })
}

// chosenCloudConfig returns the version that a deploy's "context" names, or else the latest.
func (d directorAPI) chosenCloudConfig(r *http.Request) (cloudConfig, error) {
	if !r.URL.Query().Has("context") {
		return d.latestCloudConfig(), nil
	}
	var chosen struct {
		IDs []int `json:"cloud_config_ids"`
	}
	if err := json.Unmarshal([]byte(r.URL.Query().Get("context")), &chosen); err != nil {
		return cloudConfig{}, err
	}
	for _, config := range d.cloudConfigs {
		if slices.Equal(chosen.IDs, []int{config.id}) {
			return config, nil
		}
	}
	return cloudConfig{}, fail(codeInvalidConfigReference, "Context includes invalid config ID")
}

// listConfigs lists the latest configs. The cloud config belongs to no team, so a team's client does not see it.
func (d directorAPI) listConfigs(w http.ResponseWriter, r *http.Request) error {
	q := r.URL.Query()
	asked := slices.Contains([]string{"", "cloud"}, q.Get("type")) && slices.Contains([]string{"", "default"}, q.Get("name"))
	if !asked || !d.hasOneOf(d.readScopes(nil)) {
		reply(w, http.StatusOK, d.listNamedConfigs(r))
		return nil
	}
	config := d.latestCloudConfig()
	content, err := yaml.Marshal(map[string][]diskType{"disk_types": config.sortedDiskTypes()})
	if err != nil {
		return err
	}
	reply(w, http.StatusOK, append([]object{{
		"id": strconv.Itoa(config.id), "type": "cloud", "name": "default", "team": nil, "current": true,
		"content": string(content), "created_at": config.created.UTC().Format("2006-01-02 15:04:05 UTC"),
	}}, d.listNamedConfigs(r)...))
	return nil
}

// A diffLine is a line of YAML, and "added", "removed" or null.
type diffLine [2]*string

func lineOf(change, format string, args ...any) diffLine {
	return diffLine{new(fmt.Sprintf(format, args...)), orNull(change)}
}

// postDiff compares only the configs: those of the last deploy that was saved, and the latest.
func (d directorAPI) postDiff(w http.ResponseWriter, r *http.Request) error {
	manifest, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	if _, err := ParseManifest(manifest); err != nil {
		reply(w, http.StatusOK, object{"diff": []diffLine{}, "error": "Unable to diff manifest: " + err.Error()})
		return nil //nolint:nilerr // the director reports it in a 200
	}
	var deployed cloudConfig
	if dep := d.deployments[r.PathValue("name")]; dep != nil {
		deployed = dep.saved.cloud
	}
	latest := d.latestCloudConfig()
	reply(w, http.StatusOK, object{
		"context": object{"cloud_config_ids": []int{latest.id}, "runtime_config_ids": []int{}},
		"diff":    append(diffDiskTypes(deployed, latest), diffNamedConfigs(deployed, latest)...),
	})
	return nil
}

func diffDiskTypes(before, after cloudConfig) []diffLine {
	var lines []diffLine
	for _, next := range after.sortedDiskTypes() {
		old, existed := before.diskTypes[next.Name]
		if !existed {
			lines = append(lines,
				lineOf("added", "- name: %s", next.Name), lineOf("added", "  disk_size: %d", next.SizeMB),
				lineOf("added", "  cloud_properties:"), lineOf("added", "    type: %s", next.CloudProperties.Type))
			continue
		}
		if old != next {
			lines = append(lines, lineOf("", "- name: %s", next.Name))
		}
		if old.SizeMB != next.SizeMB {
			lines = append(lines, lineOf("removed", "  disk_size: %d", old.SizeMB), lineOf("added", "  disk_size: %d", next.SizeMB))
		}
		if old.CloudProperties != next.CloudProperties {
			lines = append(lines, lineOf("", "  cloud_properties:"),
				lineOf("removed", "    type: %s", old.CloudProperties.Type), lineOf("added", "    type: %s", next.CloudProperties.Type))
		}
	}
	if len(lines) == 0 {
		return []diffLine{}
	}
	heading := lineOf("", "disk_types:")
	if len(before.diskTypes) == 0 {
		heading = lineOf("added", "disk_types:")
	}
	return slices.Insert(lines, 0, heading)
}
