package templates

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
)

// ParentKey is the parameter that holds the instance id of a child's parent.
const ParentKey = "parentReference"

// A Scope says how near to its parent a child must be.
type Scope string

// The scopes.
const (
	InSpace        Scope = "space"
	InOrganization Scope = "organization"
	Anywhere       Scope = "any"
)

// A ParentRule makes every instance of a service the child of another instance.
type ParentRule struct {
	Services    []string `yaml:"services"` // names of service files
	Scope       Scope    `yaml:"scope"`
	MaxChildren *int     `yaml:"max_children"` // of this service, on one parent
}

// A Parent is what a child's record keeps of its parent.
type Parent struct {
	InstanceID string `json:"instance_id"`
	Deployment string `json:"deployment"`
}

// Hosted reports whether the service's instances live on their parents.
func (s *Service) Hosted() bool { return s.Parent != nil && s.Model == "" }

// Hosted reports whether the instance lives on its parent. Then nothing exists
// under its Deployment, which is never the parent's name.
func (r *Record) Hosted() bool {
	return r.Parent != (Parent{}) && r.Desired.Frozen == "" && r.Desired.Linked == ""
}

// Host returns the name of the deployment that the instance runs in.
func (r *Record) Host() string {
	if r.Hosted() {
		return r.Parent.Deployment
	}
	return r.Deployment
}

// HasNestedBroker reports whether a broker in the instance's Host serves it.
func (r *Record) HasNestedBroker() bool { return r.Hosted() || r.Terms.NestedBroker.URL != "" }

// Children returns the records that name an instance as their parent, whatever
// their service and state. The error is as for Records.
func (r *Reader) Children(templates fs.FS, id string) ([]*Record, error) {
	return r.recordsThat(templates, func(record *Record) bool { return record.Parent.InstanceID == id })
}

func (c *checker) parent() {
	rule := c.Parent
	if rule == nil {
		return
	}
	c.require(len(rule.Services) > 0, "parent.services", "must list the services whose instances can be parents")
	c.require(slices.Contains([]Scope{"", InSpace, InOrganization, Anywhere}, rule.Scope), "parent.scope", "must be %s, %s or %s", InSpace, InOrganization, Anywhere)
	rule.Scope = cmp.Or(rule.Scope, InSpace)
	for i := range c.Catalog.Plans {
		requireParent(&c.Catalog.Plans[i].Schemas.Instance.Create)
	}
	if !c.Hosted() {
		return
	}
	nested := cmp.Or(c.NestedBroker, &NestedBroker{})
	for _, needsModel := range []struct {
		key string
		set bool
	}{
		{"layout", c.Layout != ""},
		{"retain_deleted", c.RetainDeleted != 0},
		{"errands", len(c.Errands.PostDeploy)+len(c.Errands.PreDelete) > 0},
		{"credentials", c.Credentials != nil},
		{"auto_upgrade", c.AutoUpgrade != nil},
		{"nested_broker.url", nested.URL != ""},
		{"nested_broker.skip_deprovision", nested.SkipDeprovision},
	} {
		c.require(!needsModel.set, needsModel.key, "needs a model: without one, instances live on their parents and go through the parents' nested broker")
	}
	nested.ForwardUpdates = true
	c.NestedBroker, c.Alias = nested, cmp.Or(c.Alias, "hosted")
}

// requireParent makes a create schema say that the parent is required, for the catalog's readers.
func requireParent(schema *Schema) {
	if schema.Parameters == nil {
		schema.Parameters = map[string]any{"$schema": draft4URL, "type": "object"}
	}
	// A keyword of the wrong type is left for the compiler to report.
	if properties, ok := schema.Parameters["properties"].(map[string]any); !ok && schema.Parameters["properties"] == nil {
		schema.Parameters["properties"] = map[string]any{ParentKey: parentProperty()}
	} else if ok && properties[ParentKey] == nil {
		properties[ParentKey] = parentProperty()
	}
	if required, ok := schema.Parameters["required"].([]any); (ok || schema.Parameters["required"] == nil) && !slices.Contains(required, any(ParentKey)) {
		schema.Parameters["required"] = append(required, ParentKey)
	}
}

func parentProperty() map[string]any {
	return map[string]any{"type": "string", "description": "The instance id (GUID) of the parent instance"}
}

// parents checks a service's parents against the rest of the catalog. Another
// broker may serve them, so one that is missing is only a doubt.
func (c *checker) parents(catalog *Catalog, doubts *checker) {
	for i, name := range cmp.Or(c.Parent, &ParentRule{}).Services {
		key := fmt.Sprintf("parent.services[%d]", i)
		parent := catalog.find(func(s *Service) bool { return s.Name == name })
		doubts.require(parent != nil, key, "there is no service file of the name %q here", name)
		if parent != nil {
			c.require(!parent.Hosted(), key, "the service %s has no deployments, so it cannot be a parent", name)
			c.require(!c.Hosted() || parent.NestedBroker != nil, key, "the service %s needs a nested_broker, or this one a model", name)
		}
	}
}
