package datasafety

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
)

// A setting is one thing of an instance group that bears on its data.
type setting struct {
	name string
	// text is its place in the group, around the value.
	text   string
	values []string // as JSON
}

var (
	diskSettings = []setting{
		{"disk", "persistent_disk: %s", []string{"2048", "4096", "10240", "0"}},
		{"disk", "persistent_disk_type: %s", []string{`"small"`, `"large"`, `"5GB"`, `"50GB"`}},
		{"disk", "persistent_disks: [{name: data, type: %s}]", []string{`"small"`, `"large"`, `"5GB"`}},
		{"disk", "persistent_disks: %s", []string{`[{"name":"data","type":"small"}]`, `[{"name":"data","type":"small"},{"name":"log","type":"5GB"}]`, `[{"name":"log","type":"large"}]`}},
	}
	zoneSettings = []setting{
		{"zones", "azs: %s", []string{`["z1"]`, `["z1","z2"]`, `["z1","z2","z3"]`, `["z2"]`}},
		{"zones", "vm_type: %s", []string{`"no-zones"`}},
		{"zones", "azs: [%s]", []string{`"z1"`, `"z2"`}},
	}
	nodeSetting    = setting{"nodes", "instances: %s", []string{"1", "2", "3", "0"}}
	nameSetting    = setting{"group", "name: %s", []string{`"db"`, `"database"`}}
	releaseSetting = setting{"build", "%s", []string{`"2"`, `"3"`, `"1"`}}

	diskTypes = map[string]int{"small": 1024, "large": 20480, "5GB": 5120, "50GB": 51200}
	plans     = []string{"small", "medium", "large"}
)

// A source is where a model takes a setting from.
type source int

const (
	literal source = iota
	planVar
	parameter
	credHub
)

// A choice is a setting as one model has it.
type choice struct {
	setting
	source source
	// byPlan has each plan's value, or its default. A literal has the first for all.
	byPlan [3]string
}

// A model is one version of a generated service.
type model struct {
	version int
	choices [5]choice // the group's, and then the release
}

type dice struct{ *rand.Rand }

func oneOf[T any](d dice, items ...T) T { return items[d.IntN(len(items))] }

// early prefers the first values, which make an instance that has data.
func (d dice) early(values []string) string {
	return values[min(d.IntN(len(values)), d.IntN(len(values)))]
}

func (d dice) choose(n int) choice {
	c := choice{setting: [...]setting{nameSetting, nodeSetting, oneOf(d, zoneSettings...), oneOf(d, diskSettings...), releaseSetting}[n]}
	c.source = oneOf(d, literal, literal, planVar, parameter, parameter, credHub)
	for plan := range plans {
		if c.byPlan[plan] = d.early(c.values); plan > 0 && d.IntN(2) == 0 {
			c.byPlan[plan] = c.byPlan[0]
		}
	}
	return c
}

func (d dice) model() (m model) {
	for n := range m.choices {
		m.choices[n] = d.choose(n)
	}
	return m
}

// edit returns the next version, in which one setting is chosen anew.
func (d dice) edit(m model) model {
	n := d.IntN(len(m.choices))
	m.version, m.choices[n] = m.version+1, d.choose(n)
	return m
}

// variable is the name of a choice in the parameters and in CredHub. Another shape has another name.
func (c choice) variable() string { return fmt.Sprintf("%s%d", c.name, len(c.text)) }

func (c choice) String() string {
	return fmt.Sprintf(c.text, [...]string{c.byPlan[0], "((" + c.name + "))", "((parameters." + c.variable() + "))", "((/" + c.variable() + "))"}[c.source])
}

func (m model) versionText() string { return fmt.Sprintf("1.%d.0", m.version) }

// files returns the model and its service file. That has no key that protects data.
func (m model) files(extraKeys string) map[string]string {
	const dir = root + "/db/template/"
	c := m.choices
	files := map[string]string{dir + "db.yml": fmt.Sprintf(`name: ((deployment_name))
stemcells: [{alias: default, os: ubuntu-jammy, version: "1"}]
releases: [{name: db, version: %s}]
instance_groups:
- %s
  %s
  %s
  %s
  stemcell: default
  jobs: [{name: db, release: db, properties: ((parameters))}]
`, c[4], c[0], c[1], c[2], c[3])}

	service := fmt.Sprintf("model: db\nalias: d\nmaintenance_info: {version: %s}\n%s\ncatalog:\n"+
		"  id: db\n  name: db\n  description: A database\n  bindable: false\n  plan_updateable: true\n  plans:\n", m.versionText(), extraKeys)
	for n, plan := range plans {
		var vars, defaults []string
		for _, c := range m.choices {
			vars = append(vars, c.name+": "+c.byPlan[n])
			if c.source == parameter {
				defaults = append(defaults, fmt.Sprintf("%s: {default: %s}", c.variable(), c.byPlan[n]))
			}
		}
		files[dir+"db-vars_"+plan+".yml"] = strings.Join(vars, "\n")
		service += fmt.Sprintf("  - {id: %s, name: %[1]s, description: A plan, schemas: {service_instance: {create: {parameters: {properties: {%s}}}}}}\n", plan, strings.Join(defaults, ", "))
	}
	files["services/db.yml"] = service
	return files
}

// A request is the body of a PUT or a PATCH.
type request struct {
	Service      string                     `json:"service_id"`
	Organization string                     `json:"organization_guid,omitempty"`
	Space        string                     `json:"space_guid,omitempty"`
	Plan         string                     `json:"plan_id,omitempty"`
	Parameters   map[string]json.RawMessage `json:"parameters,omitempty"`
	Version      map[string]string          `json:"maintenance_info,omitempty"`
}

func (d dice) update(m model) request {
	r := request{Service: "db", Parameters: map[string]json.RawMessage{}}
	if d.IntN(3) == 0 {
		r.Plan = oneOf(d, plans...)
	}
	if d.IntN(3) == 0 {
		r.Version = map[string]string{"version": m.versionText()}
	}
	r.Parameters["connections"] = json.RawMessage(fmt.Sprint(d.IntN(1000)))
	for _, c := range m.choices {
		if c.source == parameter && d.IntN(3) == 0 {
			r.Parameters[c.variable()] = json.RawMessage(oneOf(d, oneOf(d, c.values...), oneOf(d, c.values...), oneOf(d, c.values...), "null", `"1"`, "-1"))
		}
	}
	return r
}
