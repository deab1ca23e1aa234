package service

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/epoq-broker/epoq/templates/record"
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

// Hosted reports whether the service's instances live on their parents. Such a service
// has no model and no deployments, and its NestedBroker stands for the parent's, if that has one.
func (s *Service) Hosted() bool { return s.Parent != nil && s.Model == "" }

// HasOwnBroker reports whether the service's instances have a nested broker that is not their parent's.
func (s *Service) HasOwnBroker() bool { return s.NestedBroker != nil && !s.Hosted() }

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
	nested := cmp.Or(c.NestedBroker, &record.NestedBroker{})
	for _, needsModel := range []struct {
		key string
		set bool
	}{
		{"layout", c.Layout != ""},
		{"errands", len(c.ErrandLists.PostDeploy)+len(c.ErrandLists.PreDelete)+len(c.ErrandLists.PreUpgrade) > 0},
		{"manifest", c.Manifest != ""},
		{"ops", c.Ops != nil},
		{"vars_files", c.VarsFiles != nil},
		{"vars", c.Vars != nil},
		{"plans", c.Variants != nil},
		{"database", c.Database != nil},
		{"adapter", c.Adapter != ""},
		{"auto_upgrade", c.AutoUpgrade != nil},
		{"nested_broker.url", nested.URL != ""},
		{"nested_broker.skip_deprovision", nested.SkipDeprovision},
	} {
		c.require(!needsModel.set, needsModel.key, "needs a model: without one, instances live on their parents, and are made by the parents' database or nested broker")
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
	keywords := schema.Parameters
	if keywords["properties"] == nil {
		keywords["properties"] = map[string]any{}
	}
	if properties, ok := keywords["properties"].(map[string]any); ok && properties[ParentKey] == nil {
		properties[ParentKey] = map[string]any{"type": "string", "description": "The instance id (GUID) of the parent instance"}
	}
	if keywords["required"] == nil {
		keywords["required"] = []any{}
	}
	if required, ok := keywords["required"].([]any); ok && !slices.Contains(required, any(ParentKey)) {
		keywords["required"] = append(required, ParentKey)
	}
}

// parents checks a service's parents against the rest of the catalog. Another
// broker may serve them, so one that is missing is only a doubt.
func (c *checker) parents(catalog *Catalog, doubts *checker) {
	for i, name := range cmp.Or(c.Parent, &ParentRule{}).Services {
		key := fmt.Sprintf("parent.services[%d]", i)
		parent := catalog.Named(name)
		doubts.require(parent != nil, key, "there is no service file of the name %q here", name)
		if parent != nil {
			c.require(!parent.Hosted(), key, "the service %s has no deployments, so it cannot be a parent", name)
		}
		if parent != nil && c.Hosted() {
			c.host(parent, key)
		}
	}
}

// host checks that a parent can make a child with no model, and do all that its file asks for.
func (c *checker) host(parent *Service, key string) {
	c.require(parent.NestedBroker != nil || parent.Database != nil, key, "the service %s needs a database or a nested_broker, or this one a model", parent.Name)
	c.backupsOn(parent)
	if parent.Database != nil {
		const needsBroker = "needs a parent with a nested_broker, and the service %s has a database"
		c.require(c.NestedBroker.ServiceID == "" && c.NestedBroker.PlanID == "", "nested_broker", needsBroker, parent.Name)
		c.require(!slices.ContainsFunc(c.Extensions, func(e Extension) bool { return e.Proxy != nil }), "extensions", needsBroker, parent.Name)
		return
	}
	const needsDatabase = "needs a model, or a parent with a database, which the service %s has not"
	c.require(c.RetainDeleted == 0, "retain_deleted", needsDatabase, parent.Name)
	c.require(c.Credentials == nil, "credentials", needsDatabase, parent.Name)
	c.require(!c.CredHubRef, "credhub_ref", needsDatabase, parent.Name)
}
