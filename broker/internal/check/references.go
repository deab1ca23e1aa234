package check

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/epoq-broker/epoq/broker/internal/deployed"
	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A trial is a sample instance that has rendered.
type trial struct {
	svc      *service.Service
	plan     *service.Plan
	model    *templates.Model
	rec      *record.Record
	files    manifests.Files
	manifest []byte
}

// offered is what a manifest has for others to refer to.
type offered struct {
	Variables []struct{ Name, Type string }
	Groups    []instanceGroup `yaml:"instance_groups"`
}

type instanceGroup struct {
	Name, Lifecycle, Instances string
	Jobs                       []struct{ Name string }
}

// generatedKeys are the keys of what the director generates, by type.
var generatedKeys = map[string][]string{
	"password":    {},
	"certificate": {"ca", "certificate", "private_key"},
	"rsa":         {"private_key", "public_key"},
	"ssh":         {"private_key", "public_key", "public_key_fingerprint"},
	"user":        {"username", "password", "password_hash"},
}

// references finds the names that lead nowhere: in the manifest, the credentials and the errands.
func (c serviceCheck) references(t trial) []error {
	var has offered
	if err := yaml.Unmarshal(t.manifest, &has); err != nil {
		return []error{fmt.Errorf("%s, plan %s: the director will refuse the manifest: instance_groups, their jobs and variables must be lists of maps, each with a name", t.model.Dir, t.plan.Name)}
	}
	own, _ := t.svc.For(t.rec.Desired)
	read := slices.Concat(deployed.FromCredHub(own, nil), deployed.FromCredHub(own.ForScripts(), nil))
	for name, keys := range t.varKeys() {
		used := t.files.Use(t.model.Manifest, name) != "" || slices.Contains(read, name)
		for _, key := range keys {
			c.usedVars[key] = c.usedVars[key] || used
		}
	}
	return slices.Concat(t.variables(has), t.credentials(own, has), t.errands(has), t.backups(own, has))
}

// varKeys returns, by variable, the keys of the service file from which the plan gets it.
func (t trial) varKeys() map[string][]string {
	keys := map[string][]string{}
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(t.svc.Vars)), maps.Keys(t.svc.Variants[t.plan.Name].Vars)) {
		first, _, _ := strings.Cut(name, ".")
		keys[first] = append(keys[first], t.svc.VarKey(t.plan, name))
	}
	director := t.rec.DirectorName()
	for name := range t.svc.Directors[director].Vars {
		first, _, _ := strings.Cut(name, ".")
		keys[first] = append(keys[first], service.DirectorKey(director)+".vars."+name)
	}
	return keys
}

// unusedVars names the vars that no plan uses, such as one that is misspelt and so overrides nothing.
func (c serviceCheck) unusedVars() {
	if slices.ContainsFunc(c.svc.Catalog.Plans, func(plan service.Plan) bool { return c.manifests[plan.ID] == nil }) {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(c.usedVars)) {
		if !c.usedVars[key] {
			note(&c.Warnings, c.svc.Errorf(key, "neither the model nor the credentials use this variable; correct its name, or remove it"))
		}
	}
}

// lacks says why the director would not generate a variable, or returns "".
func (has offered) lacks(name string) string {
	first, key, _ := strings.Cut(name, ".")
	for _, variable := range has.Variables {
		if variable.Name != first {
			continue
		}
		if keys, known := generatedKeys[variable.Type]; known && key != "" && !slices.Contains(keys, key) {
			return fmt.Sprintf("asks for a key that a %s does not have", variable.Type)
		}
		return ""
	}
	return "is in no vars and not under the manifest's variables"
}

func (t trial) variables(has offered) (doubts []error) {
	for _, name := range manifests.Unfilled(t.manifest) {
		first, _, _ := strings.Cut(name, ".")
		supplied, _ := t.files.Supplied(t.model.Manifest, first) // they have rendered
		_, own := t.rec.Variables(t.rec.Desired)[first]
		problem, advice := has.lacks(name), "set it, declare it, or give its whole path in CredHub"
		switch {
		case problem == "", strings.HasPrefix(name, "/"):
			continue
		case supplied != nil, own:
			problem, advice = "stands inside another variable's value, where BOSH does not fill it in", "use it in the manifest or an ops file"
		case service.FromBroker(name):
			problem, advice = "is not in a new instance's "+record.VarsFile, "do without it"
		}
		doubts = append(doubts, fmt.Errorf("%s: for the plan %s, ((%s)) %s, so a deploy fails unless CredHub has it; %s",
			placeIn(t.model, t.files.Use(t.model.Manifest, name)), t.plan.Name, name, problem, advice))
	}
	return doubts
}

func (t trial) credentials(own *service.Service, has offered) (doubts []error) {
	if !own.Bindable(t.plan.ID) {
		return nil
	}
	return t.lookUps(own, has, "bindings", func(key string) string { return t.svc.BindingKey(t.plan, key) })
}

// lookUps finds the variables that own's credentials and database would look up in vain.
// what would fail then, and keyOf returns the key of the file that has such a key's value.
func (t trial) lookUps(own *service.Service, has offered, what string, keyOf func(string) string) (doubts []error) {
	supplied, err := deployed.Supplied(own, t.model, t.rec)
	if err != nil {
		return []error{t.svc.Errorf(keyOf("credentials"), "%s of the plan %s will fail: %w", what, t.plan.Name, err)}
	}
	create := t.plan.Schemas.Instance.Create
	for key, name := range own.BindingVariables() {
		first, path, _ := strings.Cut(name, ".")
		_, isSupplied := supplied[first]
		problem := ""
		switch top, _, _ := strings.Cut(path, "."); {
		case first == "parameters" && path != "":
			if _, filled := params.At(create.Fill(nil), path); !filled && !create.Requires(top) {
				problem = "is neither required by the create schema nor has a default"
			}
		case service.FromBroker(name):
		case isSupplied:
			if _, found := params.At(supplied, name); !found {
				problem = "asks for a key that the variable does not have"
			}
		default:
			problem = has.lacks(name)
		}
		if problem != "" {
			doubts = append(doubts, t.svc.Errorf(keyOf(key), "((%s)) %s, so %s of the plan %s may fail", name, problem, what, t.plan.Name))
		}
	}
	return doubts
}

func (g instanceGroup) runs(errand string) bool {
	return g.Name == errand && g.Lifecycle == "errand" || slices.ContainsFunc(g.Jobs, func(job struct{ Name string }) bool { return job.Name == errand })
}

// mayHave reports whether the group has an instance at an index, or a count that is not known here.
func (g instanceGroup) mayHave(index int) bool {
	count, err := strconv.Atoi(g.Instances)
	return err != nil || index < count
}

func (t trial) errands(has offered) (doubts []error) {
	for _, errand := range t.svc.ErrandsOf(t.plan) {
		if !slices.ContainsFunc(has.Groups, func(g instanceGroup) bool { return g.runs(errand.Name) }) {
			doubts = append(doubts, t.svc.Errorf(errand.Key, "the manifest of the plan %s has no job or errand group named %s, so the errand will fail unless an add-on brings it", t.plan.Name, errand.Name))
			continue
		}
		for _, chosen := range errand.Instances {
			name, which, _ := strings.Cut(chosen, "/")
			index, _ := strconv.Atoi(which) // any other choice needs one instance
			if !slices.ContainsFunc(has.Groups, func(g instanceGroup) bool { return g.Name == name && g.runs(errand.Name) && g.mayHave(index) }) {
				doubts = append(doubts, t.svc.Errorf(errand.Key+".instances", "the manifest of the plan %s has no instance %s with the errand %s, so it will fail", t.plan.Name, chosen, errand.Name))
			}
		}
	}
	return doubts
}
