package coab

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// An offering is a service file's catalog, with only the keys that were given.
type offering struct {
	ID                   string   `yaml:"id"`
	Name                 string   `yaml:"name"`
	Description          string   `yaml:"description"`
	Bindable             bool     `yaml:"bindable"`
	PlanUpdateable       *bool    `yaml:"plan_updateable,omitempty"`
	InstancesRetrievable *bool    `yaml:"instances_retrievable,omitempty"`
	BindingsRetrievable  *bool    `yaml:"bindings_retrievable,omitempty"`
	AllowContextUpdates  *bool    `yaml:"allow_context_updates,omitempty"`
	Tags                 []string `yaml:"tags,omitempty,flow"`
	Requires             []string `yaml:"requires,omitempty,flow"`
	Plans                []plan   `yaml:"plans"`
	Metadata             object   `yaml:"metadata,omitempty"`
}

type plan struct {
	ID                     string `yaml:"id"`
	Name                   string `yaml:"name"`
	Description            string `yaml:"description"`
	Free                   *bool  `yaml:"free,omitempty"`
	Bindable               *bool  `yaml:"bindable,omitempty"`
	PlanUpdateable         *bool  `yaml:"plan_updateable,omitempty"`
	MaximumPollingDuration int    `yaml:"maximum_polling_duration,omitempty"`
	MaintenanceInfo        struct {
		Version     string `yaml:"version"`
		Description string `yaml:"description,omitempty"`
	} `yaml:"maintenance_info,omitempty"`
	Metadata object `yaml:"metadata,omitempty"`
	Schemas  object `yaml:"schemas,omitempty"`
}

const catalogKey = "CATALOG_YML"

func (c *conversion) catalog() (offerings []*offering) {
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

func readOffering(s section) *offering {
	defer s.finish()
	o := &offering{
		ID: s.required("id"), Name: s.required("name"), Description: s.required("description"),
		Bindable:             s.on("bindable"),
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

func readPlan(s section) plan {
	defer s.finish()
	p := plan{
		ID: s.required("id"), Name: s.required("name"), Description: s.required("description"),
		Free:                   s.flag("free"),
		Bindable:               s.flag("bindable"),
		PlanUpdateable:         s.flag("plan_updateable"),
		MaximumPollingDuration: s.number("maximum_polling_duration"),
		Metadata:               readMetadata(s.inner("metadata")),
		Schemas:                readSchemas(s.inner("schemas")),
	}
	info := s.inner("maintenance_info")
	p.MaintenanceInfo.Version, p.MaintenanceInfo.Description = info.text("version"), info.text("description")
	info.finish()
	return p
}

// readMetadata spells the conventional keys as platforms expect them. The keys
// under properties are Spring's way to give any other.
func readMetadata(s section) object {
	metadata := object{}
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
	return metadata
}

func readSchemas(s section) object {
	defer s.finish()
	schemas := object{}
	for _, subject := range [][]string{{"service_instance", "create", "update"}, {"service_binding", "create"}} {
		methods, found := s.inner(subject[0]), map[string]any{}
		for _, method := range subject[1:] {
			if parameters := readSchema(methods.inner(method)); len(parameters) > 0 {
				found[method], schemas[subject[0]] = map[string]any{"parameters": parameters}, found
				s.c.note("COAB only publishes the plans' schemas. Epoq also refuses parameters that break them, and fills in their defaults.")
			}
		}
		methods.finish()
	}
	return schemas
}

// readSchema joins parameters with keys such as parameters[$schema] beside it.
func readSchema(s section) map[string]any {
	defer s.finish()
	parameters := map[string]any{}
	maps.Copy(parameters, s.inner("parameters").values)
	for _, key := range s.keys() {
		if name, ok := strings.CutPrefix(key, "parameters["); ok {
			parameters["["+name] = s.take(key)
		}
	}
	return parameters
}

// An object is JSON data of the catalog.
type object map[string]any

// MarshalYAML keeps numbers as they were written, and drops the brackets that
// guard a key's special characters from Spring.
func (o object) MarshalYAML() (any, error) { return nodeOf(map[string]any(o)) }

func nodeOf(value any) (*yaml.Node, error) {
	node := &yaml.Node{Kind: yaml.SequenceNode}
	items, isList := value.([]any)
	switch v := value.(type) {
	case json.Number:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: v.String()}, nil
	case string:
		node.SetString(v)
		if strings.Contains(v, "\n") { // block scalars lose leading white space
			node.Style = yaml.DoubleQuotedStyle
		}
		return node, nil
	case map[string]any:
		node.Kind = yaml.MappingNode
		for _, key := range slices.Sorted(maps.Keys(v)) {
			name := key
			if strings.HasPrefix(key, "[") && strings.Index(key, "]") == len(key)-1 {
				name = key[1 : len(key)-1]
			}
			items = append(items, name, v[key])
		}
	default:
		if !isList {
			return node, node.Encode(value)
		}
	}
	for _, item := range items {
		inner, err := nodeOf(item)
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, inner)
	}
	return node, nil
}
