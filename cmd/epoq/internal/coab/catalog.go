package coab

import (
	"maps"
	"strings"

	"github.com/epoq-broker/epoq/templates/service"
	"github.com/epoq-broker/epoq/templates/yamlfile"
)

const catalogKey = "CATALOG_YML"

func (c *conversion) catalog() (offerings []*service.Offering) {
	text, _ := c.env.take(catalogKey).(string)
	if strings.TrimSpace(text) == "" {
		c.env.fail(catalogKey, "is required, as text: it is the only place where the import looks for the catalog")
		return nil
	}
	document, err := decode(catalogKey, []byte(text))
	if err != nil {
		c.errs = append(c.errs, err)
		return nil
	}
	root := section{c, catalogKey + ": ", map[string]any{}}
	flatten(root.values, "", document)
	for _, key := range []string{"servicebroker.catalog.services", "spring.cloud.openservicebroker.catalog.services"} {
		for _, s := range root.asList("services", root.take(key)) {
			offerings = append(offerings, readOffering(s))
		}
	}
	if len(offerings) == 0 {
		c.env.fail(catalogKey, "has no services under servicebroker.catalog or spring.cloud.openservicebroker.catalog")
	}
	root.finish()
	return offerings
}

// flatten joins nested keys with dots, since Spring takes any mix of the two forms.
func flatten(into map[string]any, prefix string, values map[string]any) {
	for key, value := range values {
		if inner, ok := value.(map[string]any); ok {
			flatten(into, prefix+key+".", inner)
		} else {
			into[prefix+key] = value
		}
	}
}

func readOffering(s section) *service.Offering {
	defer s.finish()
	o := &service.Offering{
		ID: s.required("id"), Name: s.required("name"), Description: s.required("description"),
		Bindable:             new(s.on("bindable")),
		PlanUpdateable:       s.flag("plan_updateable"),
		InstancesRetrievable: s.flag("instances_retrievable"),
		BindingsRetrievable:  s.flag("bindings_retrievable"),
		AllowContextUpdates:  s.flag("allow_context_updates"),
		Tags:                 s.asWords("tags", s.take("tags")),
		Requires:             s.asWords("requires", s.take("requires")),
		Metadata:             readMetadata(s.inner("metadata")),
	}
	for _, p := range s.asList("plans", s.take("plans")) {
		o.Plans = append(o.Plans, readPlan(p))
	}
	return o
}

func readPlan(s section) service.Plan {
	defer s.finish()
	p := service.Plan{
		ID: s.required("id"), Name: s.required("name"), Description: s.required("description"),
		Free:                   s.flag("free"),
		Bindable:               s.flag("bindable"),
		PlanUpdateable:         s.flag("plan_updateable"),
		MaximumPollingDuration: yamlfile.Seconds(s.number("maximum_polling_duration")),
		Metadata:               readMetadata(s.inner("metadata")),
		Schemas:                readSchemas(s.inner("schemas")),
	}
	info := s.inner("maintenance_info")
	if given := (service.MaintenanceInfo{Version: info.text("version"), Description: info.text("description")}); given != (service.MaintenanceInfo{}) {
		p.MaintenanceInfo = &given
	}
	info.finish()
	return p
}

// readMetadata spells the conventional keys as platforms expect them. The keys
// under properties are Spring's way to give any other.
func readMetadata(s section) map[string]any {
	metadata := map[string]any{}
	if extra := s.inner("properties"); len(extra.values) > 0 {
		maps.Copy(extra.values, s.values)
		s.values = extra.values
	}
	if shareable := s.flag("shareable"); shareable != nil {
		metadata["shareable"] = *shareable
	}
	for _, name := range []string{"displayName", "imageUrl", "longDescription", "providerDisplayName", "documentationUrl", "supportUrl"} {
		metadata[name] = s.take(name)
	}
	maps.Copy(metadata, s.values)
	maps.DeleteFunc(metadata, func(_ string, value any) bool { return value == nil })
	return s.asObject(metadata)
}

func readSchemas(s section) (schemas service.Schemas) {
	defer s.finish()
	instance, binding := s.inner("service_instance"), s.inner("service_binding")
	schemas.Instance.Create = readSchema(instance.inner("create"))
	schemas.Instance.Update = readSchema(instance.inner("update"))
	instance.finish()
	schemas.Binding.Create = readSchema(binding.inner("create"))
	binding.finish()
	return schemas
}

// readSchema joins parameters with keys such as parameters[$schema] beside it.
func readSchema(s section) service.Schema {
	defer s.finish()
	parameters := map[string]any{}
	maps.Copy(parameters, s.inner("parameters").values)
	for _, key := range s.keys() {
		if name, ok := strings.CutPrefix(key, "parameters["); ok {
			parameters["["+name] = s.take(key)
		}
	}
	if len(parameters) > 0 {
		s.c.note("COAB only publishes the plans' schemas. Epoq also refuses parameters that break them, and fills in their defaults.")
	}
	return service.Schema{Parameters: s.asObject(parameters)}
}

// asObject returns JSON data of the catalog, or nil if there is none.
func (s section) asObject(values map[string]any) map[string]any {
	if len(values) == 0 {
		return nil
	}
	return s.withoutBrackets(values).(map[string]any)
}

// withoutBrackets drops those that guard a key's special characters from Spring.
func (s section) withoutBrackets(value any) any {
	switch v := value.(type) {
	case []any:
		items := make([]any, len(v))
		for n, item := range v {
			items[n] = s.withoutBrackets(item)
		}
		return items
	case map[string]any:
		object := map[string]any{}
		for key, item := range v {
			if strings.HasPrefix(key, "[") && strings.Index(key, "]") == len(key)-1 {
				key = key[1 : len(key)-1]
			}
			if _, repeated := object[key]; repeated {
				s.fail(key, "is given both with brackets and without; remove one")
			}
			object[key] = s.withoutBrackets(item)
		}
		return object
	}
	return value
}
