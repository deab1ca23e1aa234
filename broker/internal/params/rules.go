package params

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/epoq-broker/epoq/operators/manifests"
)

// Rules say which text can go into a manifest.
type Rules struct {
	// COA adds what that pipeline's Ruby step changes or its hooks trip over.
	COA bool
}

// Check refuses parameters that would not reach the manifest as they are.
func (r Rules) Check(parameters map[string]any) error { return r.check(parameters, root) }

func (r Rules) check(value any, path string) error {
	switch v := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			fault := r.fault(key)
			if key == "<<" {
				fault = "would be read as YAML's merge key"
			}
			if fault != "" {
				return fmt.Errorf("the key %s %s", under(path, key), fault)
			}
			if err := r.check(v[key], under(path, key)); err != nil {
				return err
			}
		}
	case []any:
		for i, item := range v {
			if err := r.check(item, fmt.Sprintf("%s[%d]", path, i)); err != nil {
				return err
			}
		}
	case string:
		if fault := r.fault(v); fault != "" {
			return fmt.Errorf("%s %s", path, fault)
		}
	case json.Number:
		if r.COA && strings.Contains(v.String(), "e") && !strings.Contains(v.String(), ".") {
			return fmt.Errorf("%s is a number that the deployment pipeline would turn into text; send it as a string", path)
		}
	}
	return nil
}

func (r Rules) fault(text string) string {
	switch {
	case strings.Contains(text, "(("):
		return `must not contain "((", which BOSH reads as the start of a variable`
	case couldOpenVariable(text):
		return `must not begin or end with "(", which beside another would start a BOSH variable`
	case r.COA && strings.Contains(text, "deployment_name"):
		return `must not contain "deployment_name", which the deployment pipeline searches for`
	case r.COA && manifests.ChangedByRuby(text):
		return "is text that the deployment pipeline would read as a number, a date or a keyword; put a letter before it"
	}
	return ""
}

// The director resolves ((...)) with its own rights, so text that could start
// one could read another deployment's secrets.
func couldOpenVariable(text string) bool {
	return strings.Contains(text, "((") || strings.HasPrefix(text, "(") || strings.HasSuffix(text, "(")
}

// Safe returns a name as near to the given one as can go into a manifest.
// Names come from the platform's context, and must never get a request refused.
func (r Rules) Safe(name string) string {
	const limit = 255
	runes := []rune(name)
	runes = runes[:min(len(runes), limit)]
	for i, c := range runes {
		if unicode.IsControl(c) || c == '\u2028' || c == '\u2029' {
			runes[i] = ' '
		}
	}
	name = string(runes)
	if couldOpenVariable(name) {
		name = strings.NewReplacer("(", "[", ")", "]").Replace(name)
	}
	if r.COA {
		name = strings.NewReplacer("deployment_name", "deployment-name", "brokered_service_", "brokered-service-").Replace(name)
		if manifests.ChangedByRuby(name) {
			name = "name " + name
		}
	}
	return name
}
