package manifests

import (
	"fmt"
	"slices"
)

// choosingKeys are, by section of a cloud config, the keys with which an instance group chooses its items.
var choosingKeys = map[string][]string{
	"azs":           {"azs"},
	"vm_types":      {"vm_type"},
	"vm_extensions": {"vm_extensions"},
	"disk_types":    {"persistent_disk_type", "persistent_disk_pool", "persistent_disks"},
	"networks":      {"networks"},
}

// MayChoose reports whether a manifest names an item of a cloud config's section, or may by a variable.
func MayChoose(manifest []byte, section, name string) bool {
	var read struct {
		Groups []map[string]yamlValue `yaml:"instance_groups"`
	}
	if decode("", manifest, &read, "") != nil || choosingKeys[section] == nil {
		return true
	}
	for _, group := range read.Groups {
		for _, key := range choosingKeys[section] {
			if mayName(group[key], name) {
				return true
			}
		}
	}
	return false
}

func mayName(value yamlValue, name string) bool {
	has := func(item yamlValue) bool { return mayName(item, name) }
	switch v := value.(type) {
	case []yamlValue:
		return slices.ContainsFunc(v, has)
	case map[yamlValue]yamlValue:
		return has(v["name"]) || has(v["type"])
	}
	return value != nil && (fmt.Sprint(value) == name || variableText.MatchString(fmt.Sprint(value)))
}
