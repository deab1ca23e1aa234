package templates

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/epoq-broker/epoq/templates/internal/repofs"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// frozenFile describes a frozen model, and lies beside its files.
const frozenFile = "frozen.json"

// A frozenVersion is a frozen model with its description. It is shared, and never changed.
type frozenVersion struct {
	model   *Model // nil for a version that is not frozen
	about   record.FrozenModel
	version *service.Version
	plans   *sync.Map // by a plan's id, the *Model that it has by about
}

func (r *Reader) frozenVersion(templates fs.FS, name string) (frozenVersion, error) {
	dir := frozenDir + "/" + name
	v, _, err := r.frozenVersions.Load(templates, dir, func(fs.FileInfo) (v frozenVersion, err error) {
		about, found, err := repofs.Parse(templates, dir+"/"+frozenFile, record.ParseFrozenModel)
		if !found || err != nil {
			return v, err
		}
		if v.version, err = service.NewVersion(about); err != nil {
			return v, &repofs.FileError{Path: dir + "/" + frozenFile, Err: err}
		}
		v.about, v.plans = *about, &sync.Map{}
		v.model, err = readModel(templates, dir, about.Model, about.Recipe != nil && about.Recipe.Manifest != "")
		return v, err
	})
	return v, err
}

// WithVersions returns a service that knows its frozen versions, or nil for nil.
// It takes one that cannot be read for not frozen: Model gives the error.
func (r *Reader) WithVersions(templates fs.FS, svc *service.Service) *service.Service {
	if svc == nil {
		return nil
	}
	return svc.WithVersions(func(name string) *service.Version {
		frozen, _ := r.frozenVersion(templates, name)
		return frozen.version
	})
}

func (r *Reader) pinnedModel(templates, models fs.FS, svc *service.Service, v record.Values) (*Model, error) {
	frozen, err := r.frozenVersion(templates, v.Frozen)
	if err != nil {
		return nil, err
	}
	if frozen.model == nil {
		return r.firstUse(models, svc, v)
	}
	about, err := r.withPlan(frozen, models, svc, v)
	if err != nil {
		return nil, err
	}
	if shared, ok := frozen.plans.Load(v.PlanID); ok && about == nil {
		return shared.(*Model), nil
	}
	file := frozenDir + "/" + v.Frozen + "/" + frozenFile
	model, err := frozen.model.compose(cmp.Or(about, &frozen.about), v.PlanID, func(name string) string { return file + ": vars." + name })
	if err != nil {
		return nil, err
	}
	model.freeze, model.frozen = about, true
	if about == nil {
		model.digest = new(model.Digest())
		frozen.plans.Store(v.PlanID, model)
	}
	return model, nil
}

// withPlan returns a frozen version's description with the settings of a plan that
// it lacks, or nil if it needs no change. So a plan that was added since keeps its
// settings too, once it has an instance.
func (r *Reader) withPlan(frozen frozenVersion, models fs.FS, svc *service.Service, v record.Values) (*record.FrozenModel, error) {
	had, described := frozen.about.Settings[v.PlanID]
	// Moving to a plan takes its version if that is higher. So an instance that
	// stays below it was on the plan already, and runs with these very files.
	if svc == nil || svc.Plan(v.PlanID) == nil || record.CompareVersions(v.Version, svc.Plan(v.PlanID).Version()) < 0 {
		return nil, nil
	}
	added := !slices.Contains(frozen.about.Plans, v.PlanID)
	if added {
		if err := r.admitPlan(frozen, models, svc, v); err != nil {
			return nil, err
		}
	}
	if described && v.Version != "" { // with no version, the settings follow the service file
		return nil, nil
	}
	settings := svc.Describe().Settings[v.PlanID]
	if described || !added {
		settings.Recipe = had.Recipe
	}
	about := frozen.about
	about.Settings = map[string]record.PlanSettings{}
	maps.Copy(about.Settings, frozen.about.Settings)
	about.Settings[v.PlanID] = settings
	return &about, nil
}

// admitPlan refuses a plan that was added since with files of its own. It would
// get the model's base files, and so the wrong size.
func (r *Reader) admitPlan(frozen frozenVersion, models fs.FS, svc *service.Service, v record.Values) error {
	live, err := r.modelOf(models, svc)
	if err != nil {
		return err
	}
	files := slices.DeleteFunc(differences(frozen.model, live), func(name string) bool { return !strings.HasSuffix(name, "_"+v.PlanID+".yml") })
	own := svc.Variants[svc.Plan(v.PlanID).Name]
	if files = slices.Concat(files, own.Ops, own.VarsFiles); len(files) > 0 {
		return svc.Errorf("maintenance_info.version", "the plan %s and its file %s are newer than the frozen model %s/%s; raise the version", v.PlanID, files[0], frozenDir, v.Frozen)
	}
	return nil
}

// firstUse returns the live model, to be frozen. Only a version that the
// catalog offers now can be: the live model says nothing of any other.
func (r *Reader) firstUse(models fs.FS, svc *service.Service, v record.Values) (*Model, error) {
	if svc == nil || !slices.ContainsFunc(svc.Catalog.Plans, func(plan service.Plan) bool { return svc.AtVersion(v, plan.Version()).Frozen == v.Frozen }) {
		return nil, fmt.Errorf("the frozen model %s/%s is missing: restore it from git's history, or upgrade the instance", frozenDir, v.Frozen)
	}
	live, err := r.modelOf(models, svc)
	if err != nil {
		return nil, err
	}
	about := svc.Describe()
	// Any plan's instance freezes the version for all, so none may lack a file.
	for n := range svc.Catalog.Plans {
		plan := &svc.Catalog.Plans[n]
		for _, file := range newRecipe(about, plan.ID).named() {
			if err := live.hasFile(file); err != nil {
				return nil, svc.Errorf(svc.PathKey(plan, file), "%w", err)
			}
		}
	}
	plan := cmp.Or(svc.Plan(v.PlanID), &service.Plan{})
	model, err := live.compose(about, v.PlanID, func(name string) string {
		return strings.TrimSuffix(svc.Errorf(svc.VarKey(plan, name), "").Error(), ": ")
	})
	if err != nil {
		return nil, err
	}
	model.freeze = about
	return model, nil
}

func (e *Edits) freeze(model *Model, about *record.FrozenModel, name string) error {
	dir := frozenDir + "/" + name
	if !model.frozen {
		e.Remove = append(e.Remove, dir)
		for path, file := range model.source {
			e.write(dir+"/"+path, file)
		}
	}
	return e.put(dir+"/"+frozenFile, about.Encode)
}

// Edited lists the files, and the keys of the service file, in which a service differs
// from the version frozen for the given values. Those edits reach no instance of that version.
func (r *Reader) Edited(templates, models fs.FS, svc *service.Service, v record.Values) ([]string, error) {
	if v.Frozen == "" {
		return nil, nil
	}
	frozen, err := r.frozenVersion(templates, v.Frozen)
	if frozen.model == nil {
		return nil, err
	}
	live, err := r.modelOf(models, svc)
	if err != nil {
		return nil, err
	}
	return append(differences(frozen.model, live), editedKeys(frozen.about, svc, v.Version)...), nil
}

// editedKeys compares the plans that are offered with a version.
func editedKeys(frozen record.FrozenModel, svc *service.Service, version string) (keys []string) {
	live, shared := svc.Describe(), cmp.Or(frozen.Recipe, &record.Recipe{})
	note := func(key string, same bool) {
		if key = "the key " + key; !same && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	note("manifest", shared.Manifest == live.Recipe.Manifest)
	note("ops", slices.Equal(shared.Ops, live.Recipe.Ops))
	note("vars_files", slices.Equal(shared.VarsFiles, live.Recipe.VarsFiles))
	note("vars", maps.Equal(shared.Vars, live.Recipe.Vars))
	for _, name := range editedDirectors(frozen.Directors, live.Directors) {
		note(service.DirectorKey(name)+".vars", false)
	}
	for _, plan := range svc.Catalog.Plans {
		was, described := frozen.Settings[plan.ID]
		is := live.Settings[plan.ID]
		if plan.Version() != version || !described && !slices.Contains(frozen.Plans, plan.ID) {
			continue
		}
		note("plans."+plan.Name+".ops", slices.Equal(was.Recipe.Ops, is.Recipe.Ops))
		note("plans."+plan.Name+".vars_files", slices.Equal(was.Recipe.VarsFiles, is.Recipe.VarsFiles))
		note("plans."+plan.Name+".vars", maps.Equal(was.Recipe.Vars, is.Recipe.Vars))
		if described && version != "" {
			note("errands", reflect.DeepEqual(was.Errands, is.Errands))
			note("credentials", reflect.DeepEqual(was.Credentials, is.Credentials))
			note("nested_broker", sameBroker(was.NestedBroker, is.NestedBroker))
			note("database", reflect.DeepEqual(was.Database, is.Database))
			note("adapter", was.Adapter == is.Adapter)
			note("schemas", sameJSON(was.Schemas, is.Schemas))
		}
	}
	return keys
}

// sameBroker leaves out skip_deprovision, which is no part of a version.
func sameBroker(a, b *record.NestedBroker) bool {
	if a == nil || b == nil {
		return a == b
	}
	other := *b
	other.SkipDeprovision = a.SkipDeprovision
	return *a == other
}

func sameJSON(a, b json.RawMessage) bool {
	compactA, _ := json.Marshal(a) // both have been parsed before
	compactB, _ := json.Marshal(b)
	return bytes.Equal(compactA, compactB)
}

func withUnixLines(data []byte) []byte { return bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")) }

// differences names the files that two models do not share. A checkout on
// Windows may have changed the line ends and the modes, so those do not count.
func differences(a, b *Model) []string {
	both := maps.Clone(a.source)
	maps.Copy(both, b.source)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(both)), func(name string) bool {
		ofA, inA := a.source[name]
		ofB, inB := b.source[name]
		return inA && inB && sameText(ofA, ofB)
	})
}

func sameText(a, b File) bool { return bytes.Equal(withUnixLines(a.Data), withUnixLines(b.Data)) }

// Freeze adds to edits the frozen model for the given values, if this is its first use.
func (r *Reader) Freeze(edits *Edits, templates, models fs.FS, svc *service.Service, v record.Values) error {
	model, err := r.Model(templates, models, svc, v)
	if err != nil || model.freeze == nil || model.frozen {
		return err
	}
	return cmp.Or(model.Dangling, edits.freeze(model, model.freeze, v.Frozen))
}

// IsFrozen reports whether the repository has the frozen model of a name.
func (r *Reader) IsFrozen(templates fs.FS, name string) bool {
	_, err := fs.Stat(templates, frozenDir+"/"+name+"/"+frozenFile)
	return err == nil
}
