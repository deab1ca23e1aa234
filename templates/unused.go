package templates

import (
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/templates/service"
)

// An Unused is a file of a model that looks as if it should count, and that no plan uses.
type Unused struct {
	Path   string // from the top of the repository
	Advice string
}

var (
	looksLikeYAML    = regexp.MustCompile(`(?i)\.ya?ml(\.txt)?\s*$`)
	looksLikeOpsVars = regexp.MustCompile(`(?i)[-_](operators?|vars)([-_][^.]*)?(\.ya?ml(\.txt)?)?\s*$`)
)

// Unused lists such files for the services that share a live model. A directory from
// which a service file takes some files may have others. With coa, whose hooks and
// profiles may read anything, only names that nearly follow the convention count.
func (r *Reader) Unused(models fs.FS, services []*service.Service, coa bool) ([]Unused, error) {
	name := services[0].Model
	model, err := r.liveModel(models, name, true)
	if err != nil {
		return nil, err
	}
	used, chosenFrom := map[string]bool{}, map[string]bool{}
	var plans []service.Plan
	for _, svc := range services {
		about := svc.Describe()
		plans = append(plans, svc.Catalog.Plans...)
		for _, plan := range svc.Catalog.Plans {
			named := newRecipe(about, plan.ID).named()
			for _, file := range named {
				used[file], used[variantOf(file, plan.ID)] = true, true
				if dir, _, nested := strings.Cut(file, "/"); nested {
					chosenFrom[dir] = true
				}
			}
			used[model.Manifest] = used[model.Manifest] || svc.Manifest == ""
			used[variantOf(model.Manifest, plan.ID)] = true
			for file := range model.Template() {
				base := file
				if stem, isVariant := strings.CutSuffix(file, "_"+plan.ID+".yml"); isVariant {
					base = stem + ".yml"
				}
				used[file] = used[file] || strings.HasSuffix(base, opsSuffix) || strings.HasSuffix(base, varsSuffix)
			}
		}
	}
	var unused []Unused
	for _, full := range slices.Sorted(maps.Keys(model.source)) {
		file, inside := strings.CutPrefix(full, templateDir+"/")
		dir, _, nested := strings.Cut(file, "/")
		conventional := looksLikeOpsVars.MatchString(path.Base(file))
		switch {
		case !inside, used[file], strings.HasPrefix(path.Base(file), "."), strings.Contains(file, "-tpl"), model.isLinkTarget(full, used):
		case coa && (nested || !conventional):
		case conventional, looksLikeYAML.MatchString(file) && (!nested || !chosenFrom[dir]):
			unused = append(unused, Unused{model.Dir + "/" + file, adviceFor(file, plans)})
		}
	}
	if coa {
		return unused, nil
	}
	return append(unused, r.outsideTemplate(models, name)...), nil
}

// isLinkTarget reports whether a file in a directory has the content of one that is used, as when that is a link to it.
func (m *Model) isLinkTarget(full string, used map[string]bool) bool {
	if path.Dir(full) == templateDir {
		return false
	}
	for file, counts := range used {
		if other, found := m.source[templateDir+"/"+file]; counts && found && slices.Equal(other.Data, m.source[full].Data) {
			return true
		}
	}
	return false
}

// outsideTemplate finds ops and vars files beside the template directory.
func (r *Reader) outsideTemplate(models fs.FS, model string) (unused []Unused) {
	dir := r.root + "/" + model + "/"
	top, _ := fs.Glob(models, dir+"*") // the patterns are sound
	below, _ := fs.Glob(models, dir+"*/*")
	for _, full := range slices.Concat(top, below) {
		file := strings.TrimPrefix(full, dir)
		isRead := file == legacyOps || path.Dir(file) == templateDir
		if !isRead && looksLikeYAML.MatchString(file) && looksLikeOpsVars.MatchString(file) {
			unused = append(unused, Unused{full, "move it into " + dir + templateDir})
		}
	}
	return unused
}

func adviceFor(file string, plans []service.Plan) string {
	stem := looksLikeYAML.ReplaceAllString(file, "")
	for _, plan := range plans {
		if base, found := strings.CutSuffix(stem, "_"+plan.Name); found && plan.Name != plan.ID {
			return "a plan's file goes by the plan's id, so name it " + variantOf(base, plan.ID) + ", or use plans." + plan.Name + " in the service file"
		}
	}
	switch {
	case path.Dir(file) != ".":
		return "list it under ops or vars_files in the service file, since only files at the top of the template directory count by their names"
	case stem+".yml" != file && looksLikeOpsVars.MatchString(file):
		return "give it the ending .yml"
	case strings.Contains(file, "-operators_"), strings.Contains(file, "-vars_"):
		return "no plan has the id that its name ends in, so correct that or remove the file"
	}
	return "name it under manifest, ops or vars_files in the service file, give it a name that ends in " + opsSuffix + " or " + varsSuffix + ", or remove it"
}
