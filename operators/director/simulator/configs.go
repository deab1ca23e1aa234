package simulator

import (
	"cmp"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"
)

// Configs besides the default cloud config are kept in each version of that, so a deploy's context chooses them too.

// A Config names one.
type Config struct{ Type, Name string }

func (c Config) compare(other Config) int {
	return cmp.Or(strings.Compare(c.Type, other.Type), strings.Compare(c.Name, other.Name))
}

// SetConfig is "bosh update-config". Of its content, only the named items of top-level lists count:
// a deploy updates instances for a changed addon, or an item that one of its groups names.
func (d *Director) SetConfig(config Config, content string) {
	d.locked(func() { d.editConfigs(func(named map[Config]string) { named[config] = content }) })
}

// Configs returns those that [Director.SetConfig] has made and nobody has deleted, sorted.
func (d *Director) Configs() []Config {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.SortedFunc(maps.Keys(d.latestCloudConfig().named), Config.compare)
}

func (d *Director) editConfigs(edit func(map[Config]string)) {
	next := d.latestCloudConfig()
	named := map[Config]string{}
	maps.Copy(named, next.named)
	edit(named)
	next.id, next.created, next.named = next.id+1, time.Now(), named
	d.cloudConfigs = append(d.cloudConfigs, next)
}

// listNamedConfigs lists those that a request's filters leave. They belong to no team either.
func (d directorAPI) listNamedConfigs(r *http.Request) []object {
	listed, q, named := []object{}, r.URL.Query(), d.latestCloudConfig().named
	for _, c := range slices.SortedFunc(maps.Keys(named), Config.compare) {
		if c == (Config{cmp.Or(q.Get("type"), c.Type), cmp.Or(q.Get("name"), c.Name)}) && d.hasOneOf(d.readScopes(nil)) {
			listed = append(listed, object{"id": "0", "type": c.Type, "name": c.Name, "team": nil, "current": true, "content": named[c]})
		}
	}
	return listed
}

func (d directorAPI) deleteConfig(w http.ResponseWriter, r *http.Request) error {
	config := Config{r.URL.Query().Get("type"), r.URL.Query().Get("name")}
	if _, exists := d.latestCloudConfig().named[config]; !exists {
		w.WriteHeader(http.StatusNotFound)
		return nil
	}
	if err := d.isAdmin(r); err != nil {
		return err
	}
	d.editConfigs(func(named map[Config]string) { delete(named, config) })
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// A configItem is an entry of a list such as vm_extensions or addons.
type configItem struct{ section, name string }

func (c cloudConfig) items() map[configItem]object {
	all := map[configItem]object{}
	for _, content := range c.named {
		parsed, _ := ParseManifest([]byte(content)) // what is no YAML has no items
		for section := range parsed {
			for _, item := range items(parsed, section) {
				all[configItem{section, text(item, "name")}] = item
			}
		}
	}
	return all
}

func changedItems(before, after cloudConfig) []configItem {
	was, is := before.items(), after.items()
	either := maps.Clone(was)
	maps.Copy(either, is)
	maps.DeleteFunc(either, func(key configItem, _ object) bool { return reflect.DeepEqual(was[key], is[key]) })
	return slices.SortedFunc(maps.Keys(either), func(a, b configItem) int {
		return cmp.Or(strings.Compare(a.section, b.section), strings.Compare(a.name, b.name))
	})
}

// diffNamedConfigs names each changed item, and hides what has changed in it.
func diffNamedConfigs(before, after cloudConfig) (lines []diffLine) {
	for _, item := range changedItems(before, after) {
		lines = append(lines, lineOf("", "%s:", item.section), lineOf("", "- name: %s", item.name), lineOf("added", "  properties: <redacted>"))
	}
	return lines
}

// bringsNewConfig reports whether a deploy has something from the named configs that the last one had not.
func bringsNewConfig(last, next plan) bool {
	return slices.ContainsFunc(changedItems(last.cloud, next.cloud), func(item configItem) bool {
		return item.section == "addons" || slices.ContainsFunc(items(next.resolved, "instance_groups"), func(group object) bool {
			extensions, _ := group["vm_extensions"].([]any)
			return text(group, "vm_type") == item.name || slices.Contains(extensions, any(item.name))
		})
	})
}
