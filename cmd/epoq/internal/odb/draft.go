package odb

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A draft decides what stands at each leaf of the manifests:
//
//	a secret, or a text in properties that differs  a variable that the director generates
//	the same everywhere                             itself
//	the same within each plan                       one of the plan's vars
//	anything else                                   a parameter
type draft struct {
	config  *Config
	result  *Import
	samples []*sample
	// typical has the sample whose shape a plan's manifest gets.
	typical map[*plan]*sample

	// texts stand in place of the samples' values. planVars and parameters are names. All are by path.
	texts, planVars, parameters map[string]string
	// inClear are the generated variables whose values the adapter has written into its manifests.
	inClear []string
	taken   map[string]bool // names
}

func (c *Config) newDraft(manifests map[string][]byte, result *Import) *draft {
	d := &draft{
		config: c, result: result, typical: map[*plan]*sample{},
		texts: map[string]string{}, planVars: map[string]string{}, parameters: map[string]string{}, taken: map[string]bool{record.DNSNameKey: true},
	}
	for _, name := range slices.Sorted(maps.Keys(manifests)) {
		if s := c.sampleOf(name, manifests[name]); s != nil {
			d.samples, result.DraftedFrom = append(d.samples, s), append(result.DraftedFrom, name)
		}
	}
	if len(d.samples) == 0 {
		return d
	}
	d.reserveNames()
	d.chooseTypical()
	for _, path := range d.paths() {
		d.decide(path)
	}
	d.noteUnlike()
	return d
}

func (d *draft) reserveNames() {
	for _, name := range record.VarsKeys() {
		d.taken[name] = true
	}
	for _, s := range d.samples {
		for _, leaf := range s.leaves {
			for _, used := range reference.FindAllString(fmt.Sprint(leaf), -1) {
				name, _, _ := strings.Cut(strings.Trim(used, "()! "), ".")
				d.taken[strings.ToLower(name)] = true
			}
		}
		for _, variable := range mapsAt(s.root, "variables") {
			d.taken[strings.ToLower(textAt(variable, "name"))] = true
		}
	}
}

func (d *draft) samplesOf(p *plan) []*sample {
	return slices.DeleteFunc(slices.Clone(d.samples), func(s *sample) bool { return s.plan != p })
}

func (d *draft) chooseTypical() {
	donor := typical(d.samples)
	for _, p := range d.config.Catalog.Plans {
		if len(d.samplesOf(p)) == 0 {
			d.samples = append(d.samples, donor.onPlan(p))
			d.result.note("No deployment could be told to be on the plan %s. It gets the jobs and properties of the plan %s, so compare those with what its adapter made.", p.Name, donor.plan.Name)
		}
		d.typical[p] = typical(d.samplesOf(p))
	}
}

// paths returns the leaves of the draft. Those of passwords come first, and short texts
// before long ones, so that a secret is known before the texts that contain it.
func (d *draft) paths() []string {
	length := map[string]int{}
	for _, s := range d.typical {
		for path, leaf := range s.leaves {
			length[path] = max(length[path], len(fmt.Sprint(leaf)))
		}
	}
	rank := func(path string) int {
		if hasSecretName(path) {
			return 0
		}
		return 1
	}
	return slices.SortedFunc(maps.Keys(length), func(a, b string) int {
		return cmp.Or(rank(a)-rank(b), length[a]-length[b], strings.Compare(a, b))
	})
}

// having returns the samples that have a path.
func (d *draft) having(path string) []*sample {
	return slices.DeleteFunc(slices.Clone(d.samples), func(s *sample) bool {
		_, has := s.leaves[path]
		return !has
	})
}

func allSame(samples []*sample, path string) bool {
	return !slices.ContainsFunc(samples, func(s *sample) bool { return !reflect.DeepEqual(s.leaves[path], samples[0].leaves[path]) })
}

func (d *draft) samePerPlan(path string) bool {
	for _, p := range d.config.Catalog.Plans {
		if !allSame(slices.DeleteFunc(d.having(path), func(s *sample) bool { return s.plan != p }), path) {
			return false
		}
	}
	return true
}

// operators matches the places that are no tenant's to choose.
var operators = regexp.MustCompile(`^/(releases|stemcells|variables|features|update)/|^/instance_groups/[^/]+/update/`)

func (d *draft) decide(path string) {
	mayBeSecret := private.MatchString(path) || hasSecretName(path) && !operators.MatchString(path)
	if mayBeSecret && d.hidesSecret(path) {
		return
	}
	switch {
	case allSame(d.having(path), path):
	case !d.samePerPlan(path) && !operators.MatchString(path) && d.kindAt(path) != "":
		d.parameters[path] = d.newName(path, 1)
		d.result.Parameters = append(d.result.Parameters, Variable{d.parameters[path], path})
	case strings.Contains(path, "/update/"), allSame(d.typicalHaving(path), path):
	default:
		d.planVars[path] = d.newName(path, 1)
	}
}

func (d *draft) typicalHaving(path string) []*sample {
	return slices.DeleteFunc(d.having(path), func(s *sample) bool { return d.typical[s.plan] != s })
}

// shortestContained is the length from which a secret is looked for within other texts.
const shortestContained = 6

// hidesSecret puts variables in the place of a leaf that may be or contain a secret, and reports whether it has.
func (d *draft) hidesSecret(path string) bool {
	samples := d.having(path)
	if !slices.ContainsFunc(samples, func(s *sample) bool { return canBeSecret(path, s.leaves[path]) }) {
		return false
	}
	first := samples[0].withSecretsNamed(path)
	same := !slices.ContainsFunc(samples, func(s *sample) bool { return s.withSecretsNamed(path) != first })
	onlyVariables := reference.ReplaceAllString(first, "") == ""
	harmless := onlyVariables || !hasSecretName(path) && !looksSecret(first) && !followsSecretFlag(samples[0], path)
	if same && harmless && !odbSecret.MatchString(first) {
		d.texts[path] = first
		return true
	}
	if d.isPlansSetting(path) {
		return false
	}
	d.generate(path, samples)
	return true
}

func canBeSecret(path string, value yamlValue) bool {
	switch v := value.(type) {
	case string:
		return !isSwitch(v)
	case int, int64, uint64:
		return service.CouldBePassword(lastKey(path), json.Number(fmt.Sprint(v)))
	}
	return false
}

// withSecretsNamed returns a leaf as text, with the variables that stand for the secrets in it.
func (s *sample) withSecretsNamed(path string) string {
	text := fmt.Sprint(s.leaves[path])
	if name, known := s.secrets[text]; known {
		return "((" + name + "))"
	}
	longestFirst := func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }
	for _, secret := range slices.SortedFunc(maps.Keys(s.secrets), longestFirst) {
		name := "((" + s.secrets[secret] + "))"
		if reference.MatchString(secret) {
			text = strings.ReplaceAll(text, secret, name)
		} else if len(secret) >= shortestContained {
			text = outsideReferences(text, strings.NewReplacer(secret, name).Replace)
		}
	}
	return text
}

// followsSecretFlag finds the value in a list such as [--password, x].
func followsSecretFlag(s *sample, path string) bool {
	var index int
	list := path[:strings.LastIndexByte(path, '/')]
	if _, err := fmt.Sscanf(path[len(list):], "/%d", &index); err != nil {
		return false
	}
	flag, _ := s.leaves[fmt.Sprintf("%s/%d", list, index-1)].(string)
	return strings.HasPrefix(flag, "-") && service.IsPasswordName(flag)
}

// isPlansSetting reports whether each deployment has a harmless text there, which its plan's properties give under the same key.
func (d *draft) isPlansSetting(path string) bool {
	key := lastKey(path)
	return !hasSecretName(path) && !slices.ContainsFunc(d.having(path), func(s *sample) bool {
		text, isText := s.leaves[path].(string)
		given := cmp.Or(textOf(s.plan.Properties[key]), textOf(d.config.Catalog.Properties[key]))
		if text != given && !s.standIn {
			return true
		}
		return !isText || looksSecret(text) || s.withSecretsNamed(path) != text
	})
}

func textOf(value any) string {
	text, _ := value.(string)
	return text
}

func (d *draft) generate(path string, samples []*sample) {
	name := d.newName(path, 2)
	d.texts[path] = "((" + name + "))"
	d.result.Generated = append(d.result.Generated, Variable{name, path})
	deployments, inClear := map[string]bool{}, false
	for _, s := range samples {
		text := fmt.Sprint(s.leaves[path])
		if _, known := s.secrets[text]; !known {
			s.secrets[text] = name
		}
		deployments[s.deployment], inClear = true, inClear || !reference.MatchString(text)
	}
	if inClear {
		d.inClear = append(d.inClear, name)
	}
	if len(deployments) > 1 && allSame(samples, path) {
		d.result.note("Every deployment has the same ((%s)), and a new instance would get a random one. If all must share it, put it in CredHub, and give the model its absolute name.", name)
	} else if !hasSecretName(path) {
		d.result.note("((%s)) may be no password, and a new instance would get a random one. If it is a setting, write it into the model, or make it a parameter.", name)
	}
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9]+`)

// keysOf returns the words of a path that can go into a name.
func keysOf(path string) (keys []string) {
	for step := range strings.SplitSeq(path, "/") {
		if step != "properties" && !isIndex(step) {
			keys = append(keys, strings.Trim(notInName.ReplaceAllString(strings.TrimPrefix(step, "name="), "_"), "_"))
		}
	}
	return keys
}

func lastKey(path string) string {
	keys := keysOf(path)
	return strings.Join(keys[max(len(keys)-1, 0):], "")
}

// newName returns a free name of at least some of a path's last keys.
func (d *draft) newName(path string, fewest int) string {
	keys := keysOf(path)
	for n := fewest; ; n++ {
		name := cmp.Or(strings.Join(keys[max(len(keys)-n, 0):], "_"), "value")
		if n > len(keys) && n > fewest {
			name += fmt.Sprintf("_%d", n)
		}
		if !d.taken[strings.ToLower(name)] { // CredHub ignores case
			d.taken[strings.ToLower(name)] = true
			return name
		}
	}
}

// noteUnlike names the deployments that the model will not match.
func (d *draft) noteUnlike() {
	var outdated, unlike []string
	for _, s := range d.samples {
		switch model := d.typical[s.plan]; {
		case s.outdated && !model.outdated:
			outdated = append(outdated, s.deployment)
		case s.shape() != model.shape():
			unlike = append(unlike, s.deployment)
		}
	}
	if len(outdated) > 0 {
		d.result.note("These run other releases or stemcells than the broker offers, so have it upgrade them first: %s.", strings.Join(outdated, ", "))
	}
	if len(unlike) > 0 {
		d.result.note("These have keys that the others of their plan lack, or lack some. Each needs an override, and `epoq adopt --dry-run` says where: %s.", strings.Join(unlike, ", "))
	}
}
