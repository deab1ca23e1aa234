package templates

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/epoq-broker/epoq/templates/record"
)

// Pipelines apply ops and vars files in the order of their names. These names put
// the service file's ops and vars files before the model's own, and a plan's vars files and all vars after.
const (
	opsPrefix   = "0-0-"
	opsSuffix   = "-operators.yml"
	varsSuffix  = "-vars.yml"
	planPrefix  = "zz-plan-"
	ownVarsFile = "zz-service" + varsSuffix
)

const nameOps = `# Written by Epoq. Each instance's deployment has a name of its own.
- {type: replace, path: "/name?", value: ((deployment_name))}
`

// A recipe is all that a service file says of one plan's manifest.
type recipe struct {
	record.Recipe
	planID string
	// planVarsFiles are the plan's own. VarsFiles are those that all plans have.
	planVarsFiles   []string
	hasDirectorVars bool
	dnsName         bool              // the model uses ((dns_name)), and leaves it to the broker
	origins         map[string]string // by conventional name, the path that the operator gave the file
	place           func(variable string) string
}

func newRecipe(about *record.FrozenModel, planID string) recipe {
	shared, own := cmp.Or(about.Recipe, &record.Recipe{}), about.Settings[planID].Recipe
	r := recipe{planID: planID, origins: map[string]string{}}
	r.Manifest, r.Ops, r.Vars = shared.Manifest, slices.Concat(shared.Ops, own.Ops), map[string]string{}
	r.VarsFiles, r.planVarsFiles = shared.VarsFiles, own.VarsFiles
	maps.Copy(r.Vars, shared.Vars)
	maps.Copy(r.Vars, own.Vars)
	for _, vars := range about.Directors {
		r.hasDirectorVars = r.hasDirectorVars || len(vars) > 0
	}
	return r
}

// named returns all the files that the service file names.
func (r recipe) named() []string {
	return slices.Concat(r.manifestAndOps(), r.VarsFiles, r.planVarsFiles)
}

// conventionalName returns the name under which pipelines apply one of those files in its turn.
func (r recipe) conventionalName(file string) string {
	words := wordsOnly.ReplaceAllString(strings.TrimSuffix(path.Base(file), path.Ext(file)), "-")
	prefix, n, suffix := opsPrefix, slices.Index(r.manifestAndOps(), file), opsSuffix
	if slices.Contains(r.VarsFiles, file) {
		n, suffix = slices.Index(r.VarsFiles, file), varsSuffix
	}
	if slices.Contains(r.planVarsFiles, file) {
		prefix, n, suffix = planPrefix, slices.Index(r.planVarsFiles, file), varsSuffix
	}
	return fmt.Sprintf("%s%04d-%.60s%s", prefix, n+1, words, suffix)
}

// outOfTurn reports whether one of the model's own files has a name that sorts on the wrong side of the conventional ones.
func (r recipe) outOfTurn(name string) bool {
	if name < opsPrefix+"a" {
		beforeOps := len(r.manifestAndOps()) > 0 && strings.Contains(name, "-operators")
		return beforeOps || len(r.VarsFiles) > 0 && strings.Contains(name, "-vars")
	}
	hasVars := len(r.Vars)+len(r.planVarsFiles) > 0 || r.hasDirectorVars
	return name >= "zz" && hasVars && strings.Contains(name, "-vars")
}

func (r recipe) manifestAndOps() []string {
	if r.Manifest == "" {
		return r.Ops
	}
	return append([]string{r.Manifest}, r.Ops...)
}

func variantOf(file, planID string) string {
	return strings.TrimSuffix(file, ".yml") + "_" + planID + ".yml"
}

// hasFile explains why the broker would not find a file under the template directory.
func (m *Model) hasFile(file string) error {
	full := templateDir + "/" + file
	for _, dir := range m.submodules {
		if strings.HasPrefix(full, dir+"/") {
			return fmt.Errorf("%s/%s is in a submodule or a clone of its own, which the broker does not read: copy the files in", m.Dir, file)
		}
	}
	if _, found := m.source[full]; found {
		return nil
	}
	stem := func(name string) string { return strings.TrimSuffix(path.Base(name), path.Ext(name)) }
	for _, other := range slices.Sorted(maps.Keys(m.source)) {
		if other, inside := strings.CutPrefix(other, templateDir+"/"); inside && strings.EqualFold(stem(other), stem(file)) {
			return fmt.Errorf("%s/%s does not exist; paths start at that template directory, which has %s", m.Dir, file, other)
		}
	}
	return fmt.Errorf("%s/%s does not exist: add the file, or correct the path. Submodules are not read", m.Dir, file)
}

var (
	wordsOnly = regexp.MustCompile(`[^A-Za-z0-9]+`)
	// ownDNSName finds the variable in a vars file, or among those that the director generates.
	ownDNSName = regexp.MustCompile(`(?m)^["']?dns_name["']?:|name: ["']?dns_name\b`)
)

// compose returns the model as one plan has it. A file that the service file names
// counts only where it is named. place says where one of the vars was written.
func (m *Model) compose(about *record.FrozenModel, planID string, place func(variable string) string) (*Model, error) {
	composed, r := *m, newRecipe(about, planID)
	r.place = place
	composed.files = maps.Clone(m.source)
	for _, id := range append(slices.Collect(maps.Keys(about.Settings)), planID) {
		for _, file := range newRecipe(about, id).named() {
			if path.Dir(file) == "." && file != m.Manifest {
				delete(composed.files, templateDir+"/"+file)
				delete(composed.files, templateDir+"/"+variantOf(file, planID))
			}
		}
	}
	for name := range composed.Template() {
		if r.outOfTurn(name) {
			return nil, fmt.Errorf("%s/%s would not be applied in its turn with the service file's ops and vars: give it a name that sorts between 0-1 and zy", m.Dir, name)
		}
	}
	for _, file := range r.named() {
		name := r.conventionalName(file)
		if file == r.Manifest {
			name = m.Manifest
			composed.files[templateDir+"/"+opsPrefix+"0001-name"+opsSuffix] = regular([]byte(nameOps))
		}
		if m.hasFile(variantOf(file, planID)) == nil {
			file = variantOf(file, planID)
		}
		if err := m.hasFile(file); err != nil {
			return nil, err
		}
		composed.files[templateDir+"/"+name], r.origins[name] = regular(m.source[templateDir+"/"+file].Data), file
	}
	composed.about = about
	composed.recipe, composed.described = r, about.Recipe != nil
	composed.recipe.dnsName = composed.suppliesDNSName()
	return &composed, nil
}

// suppliesDNSName is false for a model without a recipe, which leaves that name to the director.
func (m *Model) suppliesDNSName() bool {
	files := slices.Collect(maps.Values(m.Template()))
	uses := func(data []byte) bool { return bytes.Contains(data, []byte("(("+record.DNSNameKey+"))")) }
	return m.described && slices.ContainsFunc(files, uses) && !slices.ContainsFunc(files, ownDNSName.Match)
}

// OwnVars returns, by name, the vars files that hold the service file's vars and
// dns_name for an instance. It is empty for a model that has neither.
func (m *Model) OwnVars(rec *record.Record) map[string][]byte {
	files := map[string][]byte{}
	own := varsText(m.recipe.Vars, rec)
	if m.recipe.dnsName {
		own = fmt.Appendf(own, "%s: %q\n", record.DNSNameKey, rec.Names()[record.DNSNameKey])
	}
	if len(own) > 0 {
		files[ownVarsFile] = own
	}
	if there := varsText(m.varsOn(rec.DirectorName()), rec); len(there) > 0 {
		files[directorVarsFile] = there
	}
	return files
}

// varsText has one variable to a line, which AsWritten counts on.
func varsText(vars map[string]string, rec *record.Record) (text []byte) {
	if len(vars) == 0 {
		return nil
	}
	var pairs []string
	for name, value := range rec.Names() {
		pairs = append(pairs, "(("+name+"))", value)
	}
	fill := strings.NewReplacer(pairs...)
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		text = fmt.Appendf(text, "%q: %s\n", name, fill.Replace(vars[name]))
	}
	return text
}

var fileInText = regexp.MustCompile(`([^\s"'(]+\.yml)(?::(\d+))?`)

// AsWritten returns a text about the plan's files with the names that the operator gave them.
func (m *Model) AsWritten(text string) string {
	return fileInText.ReplaceAllStringFunc(text, func(place string) string {
		match := fileInText.FindStringSubmatch(place)
		if match[1] == directorVarsFile {
			return "the service file's vars for the director"
		}
		if match[1] != ownVarsFile {
			return m.origin(match[1]) + strings.TrimPrefix(place, match[1])
		}
		names := slices.Sorted(maps.Keys(m.recipe.Vars))
		if line, _ := strconv.Atoi(match[2]); line > 0 && line <= len(names) {
			return m.recipe.place(names[line-1])
		}
		return "the service file's vars"
	})
}

// origin returns the path under the template directory from which the plan gets a file.
func (m *Model) origin(name string) string {
	if own, ok := strings.CutPrefix(name, overridePrefix); ok {
		return "the override " + own
	}
	if variant := variantOf(name, m.recipe.planID); name != record.VarsFile && m.files[templateDir+"/"+variant].Mode != 0 {
		return variant
	}
	return cmp.Or(m.recipe.origins[name], name)
}
