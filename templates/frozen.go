package templates

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// frozen describes a frozen version of a model. It is stored as frozenFile,
// beside the model's files.
type frozen struct {
	Format int    `json:"format"`
	Model  string `json:"model"`
	// Plans are the ids that the catalog had when the version was frozen.
	Plans []string `json:"plans"`
}

const frozenFile = "frozen.json"

// A frozenVersion is a frozen model with its description.
type frozenVersion struct {
	model *Model
	about frozen
}

// frozenModel returns nil for a version that is not frozen. The result is shared.
func (r *Reader) frozenModel(templates fs.FS, name string) (*Model, frozen, error) {
	dir := frozenDir + "/" + name
	v, _, err := r.frozenVersions.load(templates, dir, func(fs.FileInfo) (v frozenVersion, err error) {
		data, err := fs.ReadFile(templates, dir+"/"+frozenFile)
		if errors.Is(err, fs.ErrNotExist) {
			return v, nil
		} else if err == nil {
			err = readJSON(data, &v.about)
		}
		if err != nil {
			return v, fmt.Errorf("%s/%s: %w", dir, frozenFile, err)
		}
		v.model, err = readModel(templates, dir, v.about.Model)
		return v, err
	})
	return v.model, v.about, err
}

func (r *Reader) pinnedModel(templates, models fs.FS, service *Service, v Values) (*Model, error) {
	model, about, err := r.frozenModel(templates, v.Frozen)
	if err != nil {
		return nil, err
	}
	if model == nil {
		return r.firstUse(models, service, v.Frozen)
	}
	// Moving to a plan takes its version if that is higher. So an instance that
	// stays below it was on the plan already, and runs with these very files.
	if plan := service.Plan(v.PlanID); slices.Contains(about.Plans, v.PlanID) || plan == nil || lower(v.Version, plan.Version()) {
		return model, nil
	}
	// A plan added since would get the model's base files, and so the wrong size.
	live, err := r.liveModel(models, service.Model)
	if err != nil {
		return nil, err
	}
	for _, name := range differences(model, live) {
		if strings.HasSuffix(name, "_"+v.PlanID+".yml") {
			return nil, service.errorf("maintenance_info.version", "the plan %s and its file %s are newer than the frozen model %s/%s; raise the version", v.PlanID, name, frozenDir, v.Frozen)
		}
	}
	return model, nil
}

// lower reports whether version a is below b. No version is below any.
func lower(a, b string) bool {
	first, firstErr := semver.StrictNewVersion(a)
	second, secondErr := semver.StrictNewVersion(b)
	return secondErr == nil && (firstErr != nil || first.LessThan(second))
}

// firstUse returns the live model, to be frozen under a name. Only a version
// that the catalog offers now can be: the live model says nothing of any other.
func (r *Reader) firstUse(models fs.FS, service *Service, name string) (*Model, error) {
	about := &frozen{Format: format, Model: service.Model}
	offered := false
	for _, plan := range service.Catalog.Plans {
		about.Plans = append(about.Plans, plan.ID)
		offered = offered || service.AtVersion(Values{}, plan.Version()).Frozen == name
	}
	if !offered {
		return nil, fmt.Errorf("the frozen model %s/%s is missing: restore it from git's history, or upgrade the instance", frozenDir, name)
	}
	model, err := r.liveModel(models, service.Model)
	if err != nil {
		return nil, err
	}
	model.freeze = about
	return model, nil
}

func (e *Edits) freeze(model *Model, name string) error {
	dir := frozenDir + "/" + name
	e.Remove = append(e.Remove, dir)
	for path, file := range model.files {
		e.write(dir+"/"+path, file)
	}
	return e.writeJSON(dir+"/"+frozenFile, model.freeze)
}

// Edited lists the files in which a service's live model differs from the one
// frozen for the given values. Those edits reach no instance of that version.
func (r *Reader) Edited(templates, models fs.FS, service *Service, v Values) ([]string, error) {
	if v.Frozen == "" {
		return nil, nil
	}
	model, _, err := r.frozenModel(templates, v.Frozen)
	if model == nil {
		return nil, err
	}
	live, err := r.liveModel(models, service.Model)
	if err != nil {
		return nil, err
	}
	return differences(model, live), nil
}

func differences(a, b *Model) []string {
	differs := map[string]bool{}
	for _, files := range []map[string]File{a.files, b.files} {
		for name := range files {
			// A checkout on Windows may have changed the line ends and the modes.
			lines := func(m *Model) []byte { return bytes.ReplaceAll(m.files[name].Data, []byte("\r\n"), []byte("\n")) }
			_, inA := a.files[name]
			_, inB := b.files[name]
			if inA != inB || !bytes.Equal(lines(a), lines(b)) {
				differs[name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(differs))
}
