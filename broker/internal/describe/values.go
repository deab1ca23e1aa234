package describe

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// Values are one state of an instance.
type Values struct {
	Epoq    completion.Epoq `json:"epoq"`
	Name    string          `json:"name"`
	Plan    string          `json:"plan"`
	Version string          `json:"version"`
	// Model is the frozen model of a pinned instance, or the live one of a linked instance.
	Model      string         `json:"model,omitempty"`
	Parameters map[string]any `json:"parameters"`
}

// A Setting is one value on both sides. A side that lacks it is empty.
// Parameters are spelled as JSON, so that 1 and "1" differ.
type Setting struct {
	Name     string `json:"name"`
	Deployed string `json:"deployed"`
	Desired  string `json:"desired"`
	Differs  bool   `json:"differs"`
}

// ValuesOf hides the secret parameters. It returns nil for zero values.
func ValuesOf(v record.Values, svc *service.Service) *Values {
	if v.Epoq.IsZero() {
		return nil
	}
	v.Parameters = params.MapSecrets(v.Parameters, svc.SecretPaths(v.Parameters, v), func(_ string, value any) any {
		if record.SecretName(value) != "" {
			return value
		}
		return "[secret, in git]" // a default, or one that has yet to be moved
	})
	return &Values{v.Epoq, v.Name, svc.PlanName(v.PlanID), v.Version, cmp.Or(v.Frozen, v.Linked), v.Parameters}
}

// Differences returns the settings in which two states differ, apart from their epoqs.
func Differences(from, to record.Values, svc *service.Service) []Setting {
	return slices.DeleteFunc(Compare(ValuesOf(from, svc), ValuesOf(to, svc)), func(s Setting) bool { return !s.Differs || s.Name == "epoq" })
}

// Parameters returns each value of some parameters as Deployed, by its dotted path.
func Parameters(parameters map[string]any) (settings []Setting) {
	flat := map[string]string{}
	flatten(flat, "", parameters)
	for _, name := range slices.Sorted(maps.Keys(flat)) {
		settings = append(settings, Setting{Name: name[len("."):], Deployed: flat[name]})
	}
	return settings
}

// Compare returns each setting that either side has. Either may be nil.
func Compare(deployed, desired *Values) []Setting {
	before, after := deployed.spelled(), desired.spelled()
	both := maps.Clone(before)
	maps.Copy(both, after)
	// The parameters come last, in order of name.
	names := []string{"epoq", "name", "plan", "version", "model"}
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if strings.HasPrefix(name, "parameters.") {
			names = append(names, name)
		}
	}
	settings := []Setting{}
	for _, name := range names {
		if before[name] != "" || after[name] != "" {
			settings = append(settings, Setting{name, before[name], after[name], before[name] != after[name]})
		}
	}
	return settings
}

func (v *Values) spelled() map[string]string {
	if v == nil {
		return map[string]string{}
	}
	flat := map[string]string{"epoq": v.Epoq.String(), "name": v.Name, "plan": v.Plan, "version": v.Version, "model": v.Model}
	flatten(flat, "parameters", v.Parameters)
	return flat
}

func flatten(flat map[string]string, prefix string, object map[string]any) {
	for key, value := range object {
		if key == "" || strings.ContainsAny(key, `."`) { // or two keys could get one name
			key = strconv.Quote(key)
		}
		if inner, _ := value.(map[string]any); len(inner) > 0 {
			flatten(flat, prefix+"."+key, inner)
			continue
		}
		flat[prefix+"."+key] = params.Spell(value)
	}
}
