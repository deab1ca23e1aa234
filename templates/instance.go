package templates

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"strings"

	"github.com/epoq-broker/epoq/templates/internal/repofs"
	"github.com/epoq-broker/epoq/templates/record"
)

var manifestEndings = []string{".yml", "-tpl.yml"}

// Place returns the edits that give an instance its desired state: its record,
// its directory, and the frozen model at the first use of a version.
// template is what the top of its template directory must hold: the model's
// Template with the plan's variants in place, and the generated files.
func (r *Reader) Place(templates fs.FS, rec *record.Record, model *Model, template map[string][]byte) (Edits, error) {
	files := make(map[string]File, len(model.files)+len(generated))
	if model.links == nil {
		maps.Copy(files, model.files)
	}
	for name, target := range model.links {
		files[name] = linkFrom(name, model.name(), target)
	}
	for name, data := range template {
		name = templateDir + "/" + name
		// A linked instance gets its plan's variants when it is rendered.
		linked := model.links[name] != "" || model.links[variantOf(name, rec.Desired.PlanID)] != ""
		if name == varsPath || !linked {
			files[name] = File{Data: data, Mode: files[name].Mode | 0o644}
		}
	}
	for _, ending := range manifestEndings {
		name := templateDir + "/" + model.name() + ending
		if file, ok := files[name]; ok {
			delete(files, name)
			files[templateDir+"/"+rec.Deployment+ending] = file
		}
	}
	dir := r.Paths(rec.Deployment).Dir
	kept, err := r.filesToKeep(templates, rec)
	if err != nil {
		return Edits{}, err
	}
	maps.Copy(files, kept)
	placed := *rec
	placed.Placed, placed.PlacedVars = "", ""
	if model.links == nil {
		placed.Placed, placed.PlacedVars = digestOf(files, rec.Deployment), digestOfVars(files[varsPath].Data)
	}
	edits, err := r.clear(templates, &placed)
	if err != nil {
		return Edits{}, err
	}
	for name, file := range files {
		edits.write(dir+"/"+name, file)
	}
	about, err := model.toFreezeFor(rec)
	if about != nil {
		err = edits.freeze(model, about, rec.Desired.Frozen)
	}
	return edits, err
}

// Dismantle returns the edits that write an instance's record and remove its templates.
func (r *Reader) Dismantle(templates fs.FS, rec *record.Record) (Edits, error) {
	if rec.Deletion.RetainUntil.IsZero() {
		return r.clear(templates, rec)
	}
	// Whoever brings it back must know what it has lost.
	noted := *rec
	names, err := r.MadeByHand(templates, rec)
	if noted.Deletion.ByHand = strings.Join(names, ", "); err != nil {
		noted.Deletion.ByHand = "some that could not be told"
	}
	return r.clear(templates, &noted)
}

func (r *Reader) clear(templates fs.FS, rec *record.Record) (Edits, error) {
	var edits Edits
	dir := r.Paths(rec.Deployment).Dir
	entries, err := repofs.List(templates, dir)
	if err != nil {
		return Edits{}, err
	}
	for _, entry := range entries {
		if !belongsToSecrets(rec.Deployment, entry.Name()) {
			edits.Remove = append(edits.Remove, dir+"/"+entry.Name())
		}
	}
	err = edits.PutRecord(rec)
	return edits, err
}

// Template returns the files at the top of an instance's template directory,
// and the name of the manifest among them. A linked instance's links are
// followed in models, and its manifest has the model's name again, so that the
// plan's variant of it applies.
func (r *Reader) Template(templates, models fs.FS, rec *record.Record) (files map[string][]byte, manifest string, err error) {
	dir := r.Paths(rec.Deployment).Template
	entries, err := fs.ReadDir(templates, dir)
	if err != nil {
		return nil, "", fmt.Errorf("reading the templates of %s: %w", rec.Deployment, err)
	}
	files = map[string][]byte{}
	for _, entry := range entries {
		name := entry.Name()
		if entry.IsDir() || !strings.HasSuffix(name, ".yml") {
			continue
		}
		data, err := readThrough(templates, models, dir, entry)
		switch {
		case errors.Is(err, fs.ErrNotExist) && (shapesManifest(name, rec.Deployment) || shapesManifest(name, rec.Desired.Linked)):
			return nil, "", danglingLink(dir + "/" + name)
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, "", err
		default:
			files[name] = data
		}
	}
	manifest = rec.Deployment + ".yml"
	if data, ok := files[manifest]; ok && rec.Desired.Linked != "" {
		delete(files, manifest)
		manifest = rec.Desired.Linked + ".yml"
		files[manifest] = data
	}
	return files, manifest, nil
}

func readThrough(templates, models fs.FS, dir string, entry fs.DirEntry) ([]byte, error) {
	file := dir + "/" + entry.Name()
	if entry.Type() != fs.ModeSymlink {
		return fs.ReadFile(templates, file)
	}
	target, err := fs.ReadLink(templates, file)
	if err != nil {
		return nil, err
	}
	file = path.Join(dir, target)
	if path.IsAbs(target) || !fs.ValidPath(file) {
		return nil, fs.ErrNotExist
	}
	return fs.ReadFile(models, file)
}
