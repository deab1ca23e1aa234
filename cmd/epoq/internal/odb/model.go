package odb

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"gopkg.in/yaml.v2"
	yamlv3 "gopkg.in/yaml.v3"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/scaffold"
	"github.com/epoq-broker/epoq/templates/yamlfile"
)

const modelHeading = "# Drafted from the on-demand broker's deployments. Read it before you commit it.\n"

// files returns the first plan's manifest, and one for each plan whose own is another.
func (d *draft) files(dir, name string) (files []scaffold.File, _ error) {
	if len(d.samples) == 0 {
		return nil, nil
	}
	for _, p := range d.config.Catalog.Plans {
		text, err := yaml.Marshal(inOrder(d.manifestOf(d.typical[p])))
		if err != nil {
			return nil, fmt.Errorf("the manifest of the plan %s cannot be written as YAML", p.Name)
		}
		file := scaffold.File{Path: path.Join(dir, name+".yml"), Data: append([]byte(modelHeading), text...)}
		if len(files) == 0 {
			files = append(files, file)
		} else if !bytes.Equal(file.Data, files[0].Data) {
			file.Path = path.Join(dir, name+"_"+p.ID+".yml")
			files = append(files, file)
		}
	}
	return files, nil
}

func (d *draft) manifestOf(s *sample) yamlMap {
	var used strings.Builder
	root, _ := mapLeaves("", s.root, func(path string, _ yamlValue) yamlValue {
		if name := d.parameters[path]; name != "" {
			return "((parameters." + name + "))"
		}
		if name := d.planVars[path]; name != "" {
			return "((" + name + "))"
		}
		if text, replaced := d.texts[path]; replaced {
			used.WriteString(text)
			return text
		}
		return s.leaves[path]
	}).(yamlMap)
	variables, _ := root["variables"].([]yamlValue)
	for _, v := range d.result.Generated {
		if strings.Contains(used.String(), "(("+v.Name+"))") {
			variables = append(variables, yamlMap{"name": v.Name, "type": "password", "update_mode": "no-overwrite"})
			root["variables"] = variables
		}
	}
	return root
}

// Keys that come first and last, as people write manifests.
var (
	firstKeys = []string{"name", "alias", "releases", "stemcells", "instance_groups"}
	lastKeys  = []string{"jobs", "properties", "variables"}
)

func inOrder(value yamlValue) yamlValue {
	switch v := value.(type) {
	case []yamlValue:
		items := make([]yamlValue, len(v))
		for n, item := range v {
			items[n] = inOrder(item)
		}
		return items
	case yamlMap:
		fields := yaml.MapSlice{}
		for key, item := range v {
			fields = append(fields, yaml.MapItem{Key: key, Value: inOrder(item)})
		}
		slices.SortFunc(fields, func(a, b yaml.MapItem) int {
			return cmp.Or(rankOf(a.Key)-rankOf(b.Key), strings.Compare(fmt.Sprint(a.Key), fmt.Sprint(b.Key)))
		})
		return fields
	}
	return value
}

func rankOf(key yamlValue) int {
	if n := slices.Index(firstKeys, fmt.Sprint(key)); n >= 0 {
		return n - len(firstKeys)
	}
	return slices.Index(lastKeys, fmt.Sprint(key)) + 1
}

// varsOf returns a plan's vars, or nil.
func (d *draft) varsOf(p *plan) (vars map[string]yamlfile.Verbatim) {
	for path, name := range d.planVars {
		value, has := d.typical[p].leaves[path]
		if !has {
			continue
		}
		if vars == nil {
			vars = map[string]yamlfile.Verbatim{}
		}
		text, _ := yamlv3.Marshal(value) // it was read as YAML
		vars[name] = yamlfile.Verbatim(text)
	}
	return vars
}

// kindAt returns the type in JSON Schema of all the values at a path, or "" if they have no plain one.
func (d *draft) kindAt(path string) (kind string) {
	for _, s := range d.having(path) {
		var own string
		switch v := s.leaves[path].(type) {
		case string:
			if !reference.MatchString(v) {
				own = "string"
			}
		case bool:
			own = "boolean"
		case int:
			own = "integer"
		case float64:
			own = "number"
		}
		if own == "" || kind != "" && kind != own {
			return ""
		}
		kind = own
	}
	return kind
}

// schemaOf returns the schema of a plan's parameters, or nil.
func (d *draft) schemaOf(p *plan, withDefaults bool) map[string]any {
	properties := map[string]any{}
	for path, name := range d.parameters {
		if _, has := d.typical[p].leaves[path]; has {
			properties[name] = d.describeParameter(p, path, withDefaults)
		}
	}
	if len(properties) == 0 {
		return nil
	}
	return map[string]any{"$schema": "http://json-schema.org/draft-04/schema#", "type": "object", "properties": properties}
}

// describeParameter allows a text to be only what some deployment has, and takes the plan's commonest value for its default.
func (d *draft) describeParameter(p *plan, path string, withDefault bool) map[string]any {
	var seen []yamlValue
	var commonest yamlValue
	count := map[yamlValue]int{}
	for _, s := range d.having(path) {
		value := s.leaves[path]
		if !slices.Contains(seen, value) {
			seen = append(seen, value)
		}
		if s.plan != p {
			continue
		}
		if count[value]++; count[value] > count[commonest] {
			commonest = value
		}
	}
	described := map[string]any{"type": d.kindAt(path)}
	if described["type"] == "string" && strings.Contains(path, "/tags/") { // which names one tenant
		commonest = ""
	} else if described["type"] == "string" {
		described["enum"] = seen
	}
	if withDefault {
		described["default"] = commonest
	}
	return described
}
