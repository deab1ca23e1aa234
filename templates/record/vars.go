package record

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

// VarsFile is the name of the file that holds an instance's desired state.
const VarsFile = "coab-vars.yml"

// VarsKeys returns the top-level keys that coab-vars.yml can have.
func VarsKeys() []string {
	return []string{"epoq", "deployment_name", "instance_id", "service_id", "plan_id", "context", "parameters", "maintenance_info", "parent", "previous_values"}
}

// DNSNameKey is the variable that has the name of an instance's deployment as BOSH DNS spells it.
const DNSNameKey = "dns_name"

// Names returns the variables that may stand inside the values of a service file's vars.
// None has a character that YAML's double quotes would have to escape.
func (r *Record) Names() map[string]string {
	dnsName := strings.NewReplacer("_", "-", ".", "", "+", "").Replace(strings.ToLower(r.Deployment))
	return map[string]string{DNSNameKey: dnsName, "deployment_name": r.Deployment, "instance_id": r.InstanceID}
}

// fields are a YAML map that keeps its order.
type fields []field

type field struct {
	key   string
	value any // fields, or one of JSON's types
}

func (f fields) object() map[string]any {
	object := map[string]any{}
	for _, field := range f {
		if inner, ok := field.value.(fields); ok {
			field.value = inner.object()
		}
		object[field.key] = field.value
	}
	return object
}

func varsOf(r *Record, v, previous Values, safe func(string) string) fields {
	// Every key of the context is there even when empty, since BOSH fails on a missing sub-key.
	context := fields{
		{"platform", safe(r.Platform)},
		{"user_guid", safe(v.User)},
		{"space_guid", safe(r.Space)},
		{"organization_guid", safe(r.Organization)},
		{"name", safe(v.Name)},
	}
	// It is in the context, since a model that makes its own marker copies that whole.
	if len(v.Secrets())+len(previous.Secrets()) > 0 {
		names, _ := secretNames(v.Parameters).(map[string]any)
		context = append(context, field{"secret_names", names})
	}
	vars := fields{
		{"epoq", v.Epoq.String()},
		{"deployment_name", r.Deployment},
		{"instance_id", r.InstanceID},
		{"service_id", r.ServiceID},
		{"plan_id", v.PlanID},
		{"context", context},
	}
	vars = append(vars, parametersAndVersion(v)...)
	if r.Parent != (Parent{}) {
		vars = append(vars, field{"parent", fields{{"instance_id", r.Parent.InstanceID}, {"deployment", r.Parent.Deployment}}})
	}
	if !previous.Epoq.IsZero() {
		before := fields{{"plan_id", previous.PlanID}, {"context", fields{{"name", safe(previous.Name)}}}}
		vars = append(vars, field{"previous_values", append(before, parametersAndVersion(previous)...)})
	}
	return vars
}

func parametersAndVersion(v Values) fields {
	f := fields{{"parameters", v.Parameters}}
	if v.Version != "" {
		f = append(f, field{"maintenance_info", fields{{"version", v.Version}}})
	}
	return f
}

// Variables returns what coab-vars.yml would hold for the given values, with no previous ones.
func (r *Record) Variables(v Values) map[string]any {
	return varsOf(r, v, Values{}, func(text string) string { return text }).object()
}

// Vars returns coab-vars.yml for the record's desired state, and its top-level
// keys. safe makes the platform's names fit for a manifest; the parameters must
// be so already.
func (r *Record) Vars(safe func(string) string) (data []byte, keys []string, err error) {
	vars := varsOf(r, r.Desired, r.History.Running(), safe)
	for _, field := range vars {
		keys = append(keys, field.key)
	}
	file := bytes.NewBufferString("---\n")
	encoder := yaml.NewEncoder(file)
	encoder.SetIndent(2)
	if err := encoder.Encode(nodeOf(vars)); err != nil {
		return nil, nil, fmt.Errorf("writing %s: %w", VarsFile, err)
	}
	// A hook in COA's models greps for this word and breaks on a second match.
	// Every other match is inside double quotes, where an escape hides it.
	const word = "deployment_name"
	head, tail, _ := strings.Cut(file.String(), word)
	return []byte(head + word + strings.ReplaceAll(tail, word, `deployment\x5Fname`)), keys, nil
}

// plainKey matches keys that are text to every YAML parser without quotes.
var (
	plainKey  = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]*$`)
	yamlWords = []string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
)

func nodeOf(value any) *yaml.Node {
	switch v := value.(type) {
	case fields:
		node := &yaml.Node{Kind: yaml.MappingNode}
		for _, field := range v {
			node.Content = append(node.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: field.key}, nodeOf(field.value))
		}
		return node
	case map[string]any:
		node := &yaml.Node{Kind: yaml.MappingNode}
		for _, name := range slices.Sorted(maps.Keys(v)) {
			key := nodeOf(name)
			if plainKey.MatchString(name) && !slices.Contains(yamlWords, strings.ToLower(name)) && !strings.Contains(name, "deployment_name") {
				key.Style = 0
			}
			node.Content = append(node.Content, key, nodeOf(v[name]))
		}
		return node
	case []any:
		node := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range v {
			node.Content = append(node.Content, nodeOf(item))
		}
		return node
	case string:
		return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: v}
	case json.Number:
		text := v.String()
		if !strings.Contains(text, ".") { // YAML 1.1 reads 1e-07 as a string
			text = strings.Replace(text, "e", ".0e", 1)
		}
		return &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	case bool:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: strconv.FormatBool(v)}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
}
