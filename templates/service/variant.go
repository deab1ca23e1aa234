package service

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/yamlfile"
)

// A Variant is what one plan has beyond the service's own keys. Its ops and vars files come after
// those. Each of its vars, credentials and lists of errands takes the place of
// the service's of that name, and a credential that is null takes that away.
type Variant struct {
	Ops         []string                     `yaml:"ops"`
	VarsFiles   []string                     `yaml:"vars_files"`
	Vars        map[string]yamlfile.Verbatim `yaml:"vars"`
	Credentials map[string]any               `yaml:"credentials"`
	Errands     ErrandLists                  `yaml:"errands"`
}

func variantKey(planName string) string { return "plans." + planName }

// HasBindings reports whether the service has some way to make them, for any of its plans.
func (s *Service) HasBindings() bool { return s.bindsEveryPlan() || s.hasCredentials() }

func (s *Service) bindsEveryPlan() bool {
	return s.NestedBroker != nil || s.Database != nil || s.Adapter != ""
}

func (s *Service) hasCredentials() bool {
	return s.Credentials != nil || slices.ContainsFunc(slices.Collect(maps.Values(s.Variants)), func(v Variant) bool { return v.Credentials != nil })
}

// credentialsOf returns a plan's template, which is nil if it has none.
func (s *Service) credentialsOf(own Variant) map[string]any {
	if own.Credentials == nil {
		return s.Credentials
	}
	template := map[string]any{}
	maps.Copy(template, s.Credentials)
	for key, value := range own.Credentials {
		template[key] = value
		if value == nil {
			delete(template, key)
		}
	}
	return template
}

// VarKey returns the key of the file from which a plan gets one of its vars.
func (s *Service) VarKey(plan *Plan, name string) string {
	if _, own := s.Variants[plan.Name].Vars[name]; own {
		return variantKey(plan.Name) + ".vars." + name
	}
	return "vars." + name
}

// BindingKey is VarKey for a key that BindingVariables yields.
func (s *Service) BindingKey(plan *Plan, key string) string {
	name, isCredential := strings.CutPrefix(key, "credentials.")
	if _, own := s.Variants[plan.Name].Credentials[name]; own && isCredential {
		return variantKey(plan.Name) + "." + key
	}
	return key
}

// PathKey returns the key of the file that names one of a plan's files.
func (s *Service) PathKey(plan *Plan, file string) string {
	isFile := func(written string) bool { return path.Clean(written) == file }
	if n := slices.IndexFunc(s.Variants[plan.Name].Ops, isFile); n >= 0 {
		return fmt.Sprintf("%s.ops[%d]", variantKey(plan.Name), n)
	}
	if n := slices.IndexFunc(s.Variants[plan.Name].VarsFiles, isFile); n >= 0 {
		return fmt.Sprintf("%s.vars_files[%d]", variantKey(plan.Name), n)
	}
	if n := slices.IndexFunc(s.VarsFiles, isFile); n >= 0 {
		return fmt.Sprintf("vars_files[%d]", n)
	}
	if n := slices.IndexFunc(s.Ops, isFile); n >= 0 {
		return fmt.Sprintf("ops[%d]", n)
	}
	return "manifest"
}

func recipeOf(manifest string, ops, varsFiles []string, vars map[string]yamlfile.Verbatim) (recipe record.Recipe) {
	if manifest != "" {
		recipe.Manifest = path.Clean(manifest)
	}
	for _, file := range ops {
		recipe.Ops = append(recipe.Ops, path.Clean(file))
	}
	for _, file := range varsFiles {
		recipe.VarsFiles = append(recipe.VarsFiles, path.Clean(file))
	}
	if len(vars) > 0 {
		recipe.Vars = map[string]string{}
	}
	for name, value := range vars {
		recipe.Vars[name] = string(value)
	}
	return recipe
}

func (c *checker) variants() {
	if c.Manifest != "" {
		c.pinnedOnly("manifest")
		c.modelPath(c.Manifest, "manifest")
	}
	c.files(nil, c.Ops, "ops")
	c.files(c.Ops, c.VarsFiles, "vars_files")
	c.vars(c.Vars, "vars")
	for _, name := range slices.Sorted(maps.Keys(c.Variants)) {
		own, key := c.Variants[name], variantKey(name)
		c.planName(name, key)
		c.files(slices.Concat(c.Ops, c.VarsFiles), own.Ops, key+".ops")
		c.files(slices.Concat(c.Ops, c.VarsFiles, own.Ops), own.VarsFiles, key+".vars_files")
		c.vars(own.Vars, key+".vars")
		c.credentials(own.Credentials, key+".credentials")
		c.errandLists(own.Errands, key+".errands")
	}
}

func (c *checker) pinnedOnly(key string) {
	c.require(c.Layout != record.Linked, key, "needs layout: pinned, since a linked instance has only links to files with the conventional names")
}

func (c *checker) modelPath(file, key string) {
	clean := path.Clean(file)
	c.require(fs.ValidPath(clean) && clean != "." && !strings.Contains(file, `\`), key,
		"must be the path of a file inside the model's template directory, with forward slashes, such as upstream/operations/use_ssl.yml")
}

func (c *checker) files(earlier, files []string, listKey string) {
	if len(files) > 0 {
		c.pinnedOnly(listKey)
	}
	for n, file := range files {
		key := fmt.Sprintf("%s[%d]", listKey, n)
		c.modelPath(file, key)
		c.require(!slices.ContainsFunc(slices.Concat([]string{c.Manifest}, earlier, files[:n]), func(other string) bool {
			return other != "" && path.Clean(other) == path.Clean(file)
		}), key, "is named already, as the manifest, an ops file or a vars file; remove one")
	}
}

var varName = regexp.MustCompile(`^[\w/-]+(\.[\w-]+)*$`)

func (c *checker) vars(vars map[string]yamlfile.Verbatim, mapKey string) {
	if len(vars) > 0 {
		c.pinnedOnly(mapKey)
	}
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		key := mapKey + "." + name
		first, _, _ := strings.Cut(name, ".")
		c.require(varName.MatchString(name), key, "a variable's name may have letters, digits, \"-\" and \"_\", and no parentheses")
		c.require(!FromBroker(name) && first != record.DNSNameKey, key, "is a name that the broker supplies; choose another")
		c.require(vars[name] != "null", key, "has no value; write one, such as \"\"")
		for _, inner := range placeholdersIn(string(vars[name])) {
			_, filled := new(record.Record).Names()[inner]
			c.require(filled || !FromBroker(inner), key, "cannot use ((%s)), since BOSH does not fill in a variable inside another; set it with an ops file", inner)
		}
	}
}
