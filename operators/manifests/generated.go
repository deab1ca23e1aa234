package manifests

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	yamlv2 "gopkg.in/yaml.v2"
)

// A StaleVariable is one that a manifest declares with new options, and whose old value a deploy would keep.
type StaleVariable struct {
	Name string
	// Changed names the options, without their values: those may be a tenant's.
	Changed []string
	// Advice says why the value would stay, and which key changes that.
	Advice string
}

func (v StaleVariable) String() string {
	return fmt.Sprintf("the variable %s would keep its old value, despite a change of %s: %s", v.Name, strings.Join(v.Changed, ", "), v.Advice)
}

// A declaration is an item of a manifest's variables.
type declaration struct {
	Name, Type string
	Options    any // a map, or a variable that stands for one
	Consumes   any
	UpdateMode string `yaml:"update_mode"`
	Update     struct{ Strategy string }
}

type declarations struct {
	Variables []declaration
	Features  struct {
		Converge bool `yaml:"converge_variables"`
	}
}

// Declarations are the variables that a manifest has the director generate, by name.
type Declarations struct {
	byName   map[string]declaration
	converge bool
}

// ReadDeclarations reads a rendered manifest. An empty one declares nothing. It leaves out a part
// of another shape: that is a variable for the director to fill in, or the director refuses it.
func ReadDeclarations(manifest []byte) (Declarations, error) {
	var read declarations
	err := yamlv2.Unmarshal(manifest, &read)
	if _, otherShape := errors.AsType[*yamlv2.TypeError](err); err != nil && !otherShape {
		return Declarations{}, errors.New("a manifest is not valid YAML") // the library's message may quote a tenant's value
	}
	d := Declarations{byName: map[string]declaration{}, converge: read.Features.Converge}
	for _, variable := range read.Variables {
		d.byName[variable.Name] = variable
	}
	return d, nil
}

// StaleAfter returns the variables that a deploy of d would leave as earlier has had
// them generated. "update_mode: no-overwrite" says that this is meant.
func (d Declarations) StaleAfter(earlier Declarations) (stale []StaleVariable) {
	for _, name := range slices.Sorted(maps.Keys(d.byName)) {
		was, existed := earlier.byName[name]
		if !existed {
			continue
		}
		is := d.byName[name]
		changed := is.changesSince(was)
		if advice := is.adviceOn(changed, d.converge); advice != "" {
			stale = append(stale, StaleVariable{name, changed, advice})
		}
	}
	return stale
}

// WithFixedOptions returns the names of the variables whose options cannot be changed, as they have no update_mode.
func (d Declarations) WithFixedOptions() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.byName)), func(name string) bool {
		return d.converge || d.byName[name].Options == nil || d.byName[name].UpdateMode != ""
	})
}

func (v declaration) changesSince(was declaration) (changed []string) {
	before, after := was.settings(), v.settings()
	for _, key := range keysOfBoth(before, after) {
		if fmt.Sprint(before[key]) != fmt.Sprint(after[key]) { // which takes 365 and "365" alike, as CredHub does
			changed = append(changed, key)
		}
	}
	return changed
}

// settings returns all that goes into a generated value.
func (v declaration) settings() map[string]any {
	all := map[string]any{"type": v.Type, "consumes": v.Consumes}
	options, isMap := v.Options.(map[any]any)
	if !isMap {
		all["options"] = v.Options
	}
	for key, value := range options {
		all[fmt.Sprint(key)] = value
	}
	return all
}

// adviceOn returns "" if a deploy would act on the changes, or is meant not to.
func (v declaration) adviceOn(changed []string, convergeByDefault bool) string {
	const orKeep = ", or `update_mode: no-overwrite` to keep it"
	if len(changed) == 0 || v.UpdateMode == "no-overwrite" {
		return ""
	}
	if slices.Contains(changed, "type") {
		return "CredHub cannot change a value's type, so give the variable a new name"
	}
	if cmp.Or(v.Update.Strategy, "on-deploy") != "on-deploy" {
		return "its update.strategy puts that off. Take that out and give it `update_mode: converge`" + orKeep
	}
	if v.UpdateMode == "overwrite" {
		return ""
	}
	if v.Type == "certificate" && slices.Equal(changed, []string{"duration"}) {
		return "CredHub does not compare durations. Give it a new name to have it issued again" + orKeep
	}
	if v.UpdateMode == "converge" || convergeByDefault {
		return ""
	}
	return "give it `update_mode: converge` to " + v.effectOfConverge() + orKeep
}

func (v declaration) effectOfConverge() string {
	if v.Type != "certificate" {
		return "generate a new value, after which apps that have the old one must be bound again"
	}
	if options := v.settings(); options["is_ca"] == true || options["ca"] == nil {
		return "issue it again, which breaks every app that trusts the old one until it is bound again"
	}
	return "have its CA issue it again"
}
