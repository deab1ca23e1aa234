package service

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/epoq-broker/epoq/templates/record"
)

// Review finds what the broker can serve but should not. Faults are what Cloud
// Foundry refuses when the broker is registered, and what the director would
// refuse later; doubts are probably not what the author meant.
func (c *Catalog) Review() (faults, doubts []error) {
	for i, s := range c.Services {
		hard, soft := checker{Service: s}, checker{Service: s}
		hard.cloudFoundry()
		for _, other := range c.Services[:i] {
			hard.distinctFrom(other)
		}
		hard.parents(c, &soft)
		hard.reviewBackups(c, &soft)
		hard.usesOfDefaultSecrets()
		soft.doubts()
		soft.schedulesMeetMaxAge()
		soft.rulesHaveParameters()
		soft.secretsHaveParameters()
		faults, doubts = append(faults, hard.errs...), append(doubts, soft.errs...)
	}
	return faults, doubts
}

func (c *checker) cloudFoundry() {
	o := &c.Catalog
	c.names()
	c.atMost(o.Description, 10_000, "catalog.description")
	c.atMost(strings.Join(o.Tags, ""), 2048, "catalog.tags")
	known := []string{"syslog_drain", "route_forwarding", "volume_mount"}
	for i, permission := range o.Requires {
		c.require(slices.Contains(known, permission), fmt.Sprintf("catalog.requires[%d]", i), "must be one of %s", strings.Join(known, ", "))
	}
	if shareable := o.Metadata["shareable"]; shareable != nil {
		_, ok := shareable.(bool)
		c.require(ok, "catalog.metadata.shareable", "must be true or false, without quotes")
	}
	if client := o.DashboardClient; client != nil {
		c.text(client.ID, "catalog.dashboard_client.id")
		c.text(client.Secret, "catalog.dashboard_client.secret")
		c.text(client.RedirectURI, "catalog.dashboard_client.redirect_uri")
	}
	c.atMostAsJSON(c.MaintenanceInfo, 2000, "maintenance_info")
	for i := range o.Plans {
		plan, key := &o.Plans[i], planKey(i)
		c.atMost(plan.Description, 10_000, key+".description")
		if plan.MaintenanceInfo != c.MaintenanceInfo {
			c.atMostAsJSON(plan.MaintenanceInfo, 2000, key+".maintenance_info")
		}
		for name, schema := range plan.Schemas.all() {
			c.draft4(schema, key+name)
		}
	}
}

const draft4URL = "http://json-schema.org/draft-04/schema#"

func (c *checker) draft4(schema *Schema, key string) {
	c.require(schema.Parameters["$schema"] != nil, key, "Cloud Foundry needs a $schema key: add `$schema: %q`", draft4URL)
	c.atMostAsJSON(schema.Parameters, 65_536, key)
	c.require(!refersOutside(schema.Parameters), key, "Cloud Foundry takes only a $ref that starts with #; copy what it refers to into the schema")
	meta, err := draft4Schema()
	if err == nil {
		err = judgement{}.explain(meta.Validate(schema.Parameters))
	}
	c.require(err == nil, key, "Cloud Foundry takes only schemas that are valid in draft-04: %w", err)
}

// refersOutside finds what compiling lets through: references to the meta-schemas,
// which the library has built in, and those in unused definitions.
func refersOutside(value any) bool {
	switch v := value.(type) {
	case map[string]any:
		ref, isRef := v["$ref"].(string)
		return isRef && !strings.HasPrefix(ref, "#") || slices.ContainsFunc(slices.Collect(maps.Values(v)), refersOutside)
	case []any:
		return slices.ContainsFunc(v, refersOutside)
	}
	return false
}

func (c *checker) atMost(text string, limit int, key string) {
	length := utf8.RuneCountInString(text)
	c.require(length <= limit, key, "has %d characters, and Cloud Foundry takes %d at most; shorten it", length, limit)
}

func (c *checker) atMostAsJSON(value any, limit int, key string) {
	data, err := json.Marshal(value)
	c.noError(err, key)
	c.atMost(string(data), limit, key)
}

func (c *checker) distinctFrom(other *Service) {
	o := &c.Catalog
	c.require(!sameName(o.Name, other.Catalog.Name), "catalog.name", "is also the name in the service file %s, since Cloud Foundry ignores case; give each service its own", other.Name)
	// The director reads "_" as "-", so a_b-c and a-b_c would be one name.
	mine, theirs := c.Alias+"-", other.Alias+"-"
	confusable := strings.HasPrefix(mine, theirs) || strings.HasPrefix(theirs, mine)
	// Services of one model may share its prefix, as those of one COAB do: ids are unique among them.
	shared := c.Model == other.Model && c.Prefix() == other.Prefix()
	if !c.Hosted() && !other.Hosted() {
		c.require(shared || !confusable, "alias", "cannot be told from the alias %s of the service %s in deployment names; choose another", other.Alias, other.Name)
	}
	for i, plan := range o.Plans {
		c.require(other.Plan(plan.ID) == nil, planKey(i)+".id", "is also a plan id of the service %s, and Cloud Foundry needs plan ids to be unique in the catalog", other.Name)
	}
	if o.DashboardClient != nil && other.Catalog.DashboardClient != nil {
		c.require(o.DashboardClient.ID != other.Catalog.DashboardClient.ID, "catalog.dashboard_client.id", "is also that of the service %s; give each its own", other.Name)
	}
}

func (c *checker) doubts() {
	bindable, versioned := false, true
	var reviewed []*Schema
	for i := range c.Catalog.Plans {
		plan := &c.Catalog.Plans[i]
		bindable = bindable || c.Bindable(plan.ID)
		versioned = versioned && plan.Version() != ""
		for name, schema := range plan.Schemas.all() {
			// Plans share a schema through an anchor, and one warning will do.
			if !slices.ContainsFunc(reviewed, func(other *Schema) bool { return reflect.DeepEqual(other.Parameters, schema.Parameters) }) {
				reviewed = append(reviewed, schema)
				c.schemaDoubts(schema, planKey(i)+name)
			}
		}
		c.updateDoubts(plan, planKey(i))
		patience := time.Duration(plan.MaximumPollingDuration) * time.Second
		c.require(patience == 0 || patience >= c.Timeout, planKey(i)+".maximum_polling_duration",
			"is %d seconds, and timeout is %s: Cloud Foundry gives up first, and deletes an instance that is still being created; raise it, or remove the key", plan.MaximumPollingDuration, c.Timeout)
		lacksTemplate := c.hasCredentials() && !c.bindsEveryPlan() && c.credentialsOf(c.Variants[plan.Name]) == nil
		c.require(!c.Bindable(plan.ID) || !lacksTemplate,
			variantKey(plan.Name), "bindings of this plan will be refused: give it credentials, or write bindable: false in its catalog entry")
		create := plan.Schemas.Instance.Create
		err := create.ValidatePart(create.Fill(nil))
		c.require(err == nil, planKey(i)+".schemas.service_instance.create", "the schema refuses its own defaults: %w", err)
	}
	c.require(!bindable || c.HasBindings(), "catalog.bindable", "bindings will be refused: add database, adapter, nested_broker or credentials, or write false")
	c.require(versioned || c.Layout == record.Linked || c.Hosted(), "maintenance_info", "without a version, edits of the model never reach instances: add maintenance_info: {version: 1.0.0}")
	c.require(c.Database == nil || c.Database.UsesTLS(), "database.tls", "passwords and data will travel in clear; turn TLS on, and remove this key")
	c.require(!c.HasOwnBroker() || strings.HasPrefix(c.NestedBroker.URL, "https:"), "nested_broker.url", "passwords and credentials will travel in clear; use https")
}
