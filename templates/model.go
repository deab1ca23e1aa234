package templates

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/templates/internal/repofs"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

const (
	maxModelFiles = 2000
	maxModelBytes = 32 << 20
	maxModelDepth = 8 // links to directories can form a loop
)

// A Model is the set of files from which an instance's deployment is made.
// It may be shared, and must not be changed.
type Model struct {
	// Dir is where it was read, and Manifest the name of its manifest there.
	Dir      string
	Manifest string
	// Dangling is set when a file that shapes the manifest is a link that leads nowhere.
	// Rendering or freezing without it would silently give another manifest,
	// so only a linked model that another pipeline renders can do without.
	Dangling error

	source     map[string]File // by path in the model, with links resolved
	files      map[string]File // the same, with what the service file names under conventional names
	submodules []string        // directories of a working copy that the broker will find empty
	recipe     recipe
	described  bool                // it was frozen with a recipe, or would be
	links      map[string]string   // linked only: by path in the instance, the path in the model
	freeze     *record.FrozenModel // set when using the model freezes it, or adds a plan to a frozen version
	frozen     bool
	about      *record.FrozenModel // pinned only: the description that it was composed by
	listed     record.DirectorVars // those of the service file as it is now
	digest     *[sha256.Size]byte  // set for one that instances share; a copy with other files must drop it
}

// Template returns the files at the top of the model's template directory. An
// instance's directory has those of OwnVars too.
func (m *Model) Template() map[string][]byte {
	files := make(map[string][]byte, len(m.files))
	for name, file := range m.files {
		if dir, base := path.Split(name); dir == templateDir+"/" {
			files[base] = file.Data
		}
	}
	return files
}

// Digest is the same for models that have the same Manifest, Dangling and Template.
func (m *Model) Digest() [sha256.Size]byte {
	if m.digest != nil {
		return *m.digest
	}
	hash, files := sha256.New(), m.Template()
	fmt.Fprintf(hash, "%q %v\n", m.Manifest, m.Dangling)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintf(hash, "%q %d\n", name, len(files[name]))
		hash.Write(files[name])
	}
	return [sha256.Size]byte(hash.Sum(nil))
}

func (m *Model) name() string { return strings.TrimSuffix(m.Manifest, ".yml") }

// Model returns the model of an instance with the given values, their overrides included: a frozen one, or
// the live one for a linked instance and at the first use of a version. svc is
// needed only for a version or a plan that is new to the instance.
func (r *Reader) Model(templates, models fs.FS, svc *service.Service, v record.Values) (model *Model, err error) {
	if v.Linked != "" {
		model, err = r.linkedModel(models, v)
	} else {
		model, err = r.pinnedModel(templates, models, svc, v)
	}
	if err != nil {
		return nil, err
	}
	return model.withDirectorsOf(svc).withOverrides(v.Overrides)
}

func (r *Reader) linkedModel(models fs.FS, v record.Values) (*Model, error) {
	model, err := r.liveModel(models, v.Linked, false)
	if err != nil {
		return nil, err
	}
	model.recipe.planID = v.PlanID
	model.links, err = linksTo(models, r.root+"/"+v.Linked)
	return model, err
}

// modelOf returns a service's live model, with none of its file's settings.
func (r *Reader) modelOf(models fs.FS, svc *service.Service) (*Model, error) {
	return r.liveModel(models, svc.Model, svc.Manifest != "")
}

func (r *Reader) liveModel(models fs.FS, name string, named bool) (*Model, error) {
	if !repofs.PlainName.MatchString(name) {
		return nil, fmt.Errorf("%q cannot be the name of a model", name)
	}
	return readModel(models, r.root+"/"+name, name, named)
}

// readModel reads the .yml files at the top of dir, and all under template/.
// named says that the service file names the manifest.
func readModel(fsys fs.FS, dir, name string, named bool) (*Model, error) {
	w := modelWalk{fsys: fsys, dir: dir, model: name, files: map[string]File{}}
	top, err := topFiles(fsys, dir)
	if err != nil {
		return nil, err
	}
	for _, file := range append(top, templateDir, legacyOps) {
		if err := w.read(file, 0); err != nil {
			return nil, err
		}
	}
	if file, ok := w.files[legacyOps]; ok {
		w.files[templateDir+"/"+path.Base(legacyOps)] = file
		delete(w.files, legacyOps)
	}
	delete(w.files, varsPath) // a sample, for trying the model by hand
	if !w.hasManifest && !named {
		return nil, fmt.Errorf("%s/%s/%s.yml does not exist: add the model's manifest there, or correct the keys model and manifest in the service file", dir, templateDir, name)
	}
	return &Model{Dir: dir + "/" + templateDir, Manifest: name + ".yml", Dangling: w.dangling, source: w.files, files: w.files, submodules: w.submodules}, nil
}

// legacyOps is where old models keep an ops file that belongs in template/.
const legacyOps = "operators/coab-operators.yml"

// topFiles lists the files at the top of a model that its instances get too.
func topFiles(fsys fs.FS, dir string) ([]string, error) {
	entries, err := repofs.List(fsys, dir)
	var names []string
	for _, entry := range entries {
		if name := entry.Name(); strings.HasSuffix(name, ".yml") && !entry.IsDir() && !belongsToSecrets(path.Base(dir), name) {
			names = append(names, name)
		}
	}
	return names, err
}

type modelWalk struct {
	fsys  fs.FS
	dir   string
	model string
	files map[string]File
	seen  int
	bytes int64

	hasManifest bool // even as a dangling link
	dangling    error
	submodules  []string
}

func (w *modelWalk) read(name string, depth int) error {
	full := w.dir + "/" + name
	info, err := fs.Stat(w.fsys, full)
	if err != nil {
		return w.missing(name, err)
	}
	w.seen++
	if info.Mode().IsRegular() {
		w.bytes += info.Size()
	}
	switch {
	case w.seen > maxModelFiles || w.bytes > maxModelBytes:
		return fmt.Errorf("%s has more than %d files or %d MiB: keep releases and other large files out of the model", w.dir, maxModelFiles, maxModelBytes>>20)
	case depth > maxModelDepth:
		return fmt.Errorf("%s is more than %d directories deep: remove any link there that points at its own parent", full, maxModelDepth)
	case info.IsDir():
		entries, err := fs.ReadDir(w.fsys, full)
		for i := 0; i < len(entries) && err == nil; i++ {
			if entries[i].Name() == ".git" {
				w.submodules = append(w.submodules, name)
			} else {
				err = w.read(name+"/"+entries[i].Name(), depth+1)
			}
		}
		return err
	case !info.Mode().IsRegular(): // a submodule
		return nil
	}
	data, err := fs.ReadFile(w.fsys, full)
	file := regular(data)
	if info.Mode()&0o100 != 0 {
		file.Mode = 0o755
	}
	w.files[name] = file
	w.hasManifest = w.hasManifest || w.isManifest(name)
	return err
}

// missing notes a path that cannot be followed. A working copy has errors of its
// own for links that loop or lead outside; to the broker they all dangle.
func (w *modelWalk) missing(name string, err error) error {
	full := w.dir + "/" + name
	if info, linkErr := fs.Lstat(w.fsys, full); linkErr != nil || info.Mode().Type() != fs.ModeSymlink {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}
	w.hasManifest = w.hasManifest || w.isManifest(name)
	// COA also renders the directories just below template/, for its IaaS and profiles.
	if strings.Count(name, "/") <= 2 && name != varsPath && shapesManifest(path.Base(name), w.model) {
		w.dangling = cmp.Or(w.dangling, danglingLink(full))
	}
	return nil
}

func (w *modelWalk) isManifest(name string) bool {
	stem := templateDir + "/" + w.model
	return name == stem+".yml" || name == stem+"-tpl.yml"
}

func danglingLink(path string) error {
	return fmt.Errorf("%s is a link to a file that is not in the repository (submodules are not read): copy the file in, or remove the link", path)
}

// shapesManifest reports whether a name is that of the named manifest, an ops or
// vars file, a plan's variant of one of these, or COA's list of releases.
func shapesManifest(name, manifest string) bool {
	stem, ok := strings.CutSuffix(name, ".yml")
	if !ok {
		return false
	}
	isManifest := stem == manifest || stem == manifest+"-tpl" || strings.HasPrefix(stem, manifest+"_")
	return isManifest || isOpsOrVars(stem) || strings.HasPrefix(stem, "deployment-dependencies")
}

// isOpsOrVars reports whether a name is that of an ops or vars file, or of a plan's variant of one.
func isOpsOrVars(name string) bool {
	return strings.Contains(name, "-operators") || strings.Contains(name, "-vars")
}
