package templates

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/templates/record"
)

const varsPath = templateDir + "/" + record.VarsFile

// generated are the files that the broker writes anew for each deploy.
var generated = []string{varsPath, templateDir + "/insert-coab-epoq-operators.yml"}

// filesOf returns, by path in the instance, the files in its directory that are
// neither generated nor the secrets repository's.
func (r *Reader) filesOf(templates fs.FS, deployment string) (map[string]File, error) {
	dir, files := r.Paths(deployment).Dir, map[string]File{}
	err := fs.WalkDir(templates, dir, func(file string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(file, dir+"/")
		top, _, _ := strings.Cut(name, "/")
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil, entry.IsDir(), belongsToSecrets(deployment, top), slices.Contains(generated, name):
			return err
		case entry.Type() == fs.ModeSymlink:
			target, err := fs.ReadLink(templates, file)
			files[name] = File{Data: []byte(target), Mode: fs.ModeSymlink}
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		data, err := fs.ReadFile(templates, file)
		files[name] = File{Data: data, Mode: 0o644 | info.Mode()&0o111}
		return err
	})
	return files, err
}

// digestOf identifies the files of an instance, as filesOf returns them. Instances that
// have the same files but for the name of their manifest have the same digest.
func digestOf(files map[string]File, deployment string) string {
	hash := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if !slices.Contains(generated, name) {
			fmt.Fprintf(hash, "%q %d\n", strings.Replace(name, "/"+deployment, "/", 1), len(files[name].Data))
			hash.Write(files[name].Data)
		}
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

func digestOfVars(data []byte) string { return fmt.Sprintf("%.8x", sha256.Sum256(withUnixLines(data))) }

// filesToKeep returns the files that somebody has put in the directory of an instance that is
// about to get rec. A linked instance keeps those, as it does under COAB, where operators
// use them to give one instance a bigger disk, say. For a pinned one they are an error,
// unless an operator overwrites them.
//
// No advice may have a file removed before its override is in place: a pipeline that
// deploys each commit would undo what the file does.
func (r *Reader) filesToKeep(templates fs.FS, rec *record.Record) (map[string]File, error) {
	before, err := r.Record(templates, rec.InstanceID)
	if before == nil { // adopted, or new
		before = &record.Record{Deployment: rec.Deployment, Desired: rec.History.Succeeded()}
	}
	switch {
	case err != nil:
		return nil, err
	case before.Desired.Frozen != "" && !rec.Last().Allow.Drift:
		return nil, r.CheckUntouched(templates, before)
	case before.Desired.Linked == "" || rec.Last().Kind != record.Update:
		return nil, nil
	}
	files, err := r.addedToLinked(templates, before)
	if err != nil {
		return nil, err
	}
	dir := r.Paths(rec.Deployment).Dir
	for _, name := range slices.Sorted(maps.Keys(files)) {
		override, copied := strings.CutPrefix(name, templateDir+"/"+overridePrefix)
		if copied && rec.Desired.Overrides[override] != string(withUnixLines(files[name].Data)) {
			return nil, fmt.Errorf("%s/%s is the broker's copy of an override, and was changed by hand: give %s/%s/%s the same content", dir, name, OverridesDir, rec.InstanceID, override)
		} else if copied {
			delete(files, name)
		}
	}
	if rec.Desired.Linked == "" && len(files) > 0 {
		return nil, fmt.Errorf("%s has files of its own, which pinning it would lose: put what they do into %s/%s, run `epoq redeploy %[3]s`, and only then remove %s",
			dir, OverridesDir, rec.InstanceID, strings.Join(slices.Sorted(maps.Keys(files)), ", "))
	}
	return files, nil
}

// addedToLinked returns the files of a linked instance that are not the broker's.
func (r *Reader) addedToLinked(templates fs.FS, rec *record.Record) (map[string]File, error) {
	dir := r.Paths(rec.Deployment).Dir
	files, err := r.filesOf(templates, rec.Deployment)
	maps.DeleteFunc(files, func(name string, file File) bool {
		if file.Mode == fs.ModeSymlink {
			return strings.HasPrefix(path.Join(dir, path.Dir(name), string(file.Data)), r.root+"/"+rec.Desired.Linked+"/")
		}
		text, copied := rec.Desired.Overrides[strings.TrimPrefix(name, templateDir+"/"+overridePrefix)]
		return copied && text == string(file.Data)
	})
	return files, err
}

// CheckUntouched names the files in a pinned instance's directory that somebody has added
// or edited. Its next deploy would lose them, since that writes the directory anew.
func (r *Reader) CheckUntouched(templates fs.FS, rec *record.Record) error {
	if rec.Desired.Frozen == "" {
		return nil
	}
	names, err := r.MadeByHand(templates, rec)
	if len(names) == 0 {
		return err
	}
	return fmt.Errorf("%s has files that were added or edited by hand, which its next deploy would lose: %s. Put what they do into %s/%s, then run `epoq redeploy %[4]s --overwrite-drift`",
		r.Paths(rec.Deployment).Dir, strings.Join(names, ", "), OverridesDir, rec.InstanceID)
}

// MadeByHand names, in order, the files in an instance's directory that are not as the broker wrote them.
func (r *Reader) MadeByHand(templates fs.FS, rec *record.Record) ([]string, error) {
	find := r.changedInPinned
	if rec.Desired.Frozen == "" {
		find = r.addedToLinked
	}
	files, err := find(templates, rec)
	if err != nil {
		return nil, err
	}
	names := slices.Collect(maps.Keys(files))
	if rec.PlacedVars != "" {
		vars, err := fs.ReadFile(templates, r.Paths(rec.Deployment).Vars)
		if err == nil && digestOfVars(vars) != rec.PlacedVars { // one that is gone has nothing to lose
			names = append(names, varsPath)
		}
	}
	slices.Sort(names)
	return names, nil
}

// changedInPinned returns the files of a pinned instance that are not its model's.
func (r *Reader) changedInPinned(templates fs.FS, rec *record.Record) (map[string]File, error) {
	files, err := r.filesOf(templates, rec.Deployment)
	if err != nil || len(files) == 0 || digestOf(files, rec.Deployment) == rec.Placed {
		return nil, err
	}
	model, err := r.Model(templates, nil, nil, rec.Desired)
	if err != nil && rec.Placed == "" {
		return nil, nil // there is nothing to compare with
	} else if err != nil {
		return nil, fmt.Errorf("%s was changed by hand, and how cannot be told: %w", r.Paths(rec.Deployment).Dir, err)
	}
	ours := maps.Clone(model.files)
	for name, data := range model.OwnVars(rec) {
		ours[templateDir+"/"+name] = regular(data)
	}
	maps.DeleteFunc(files, func(name string, file File) bool {
		for _, ending := range manifestEndings {
			if name == templateDir+"/"+rec.Deployment+ending {
				name = templateDir + "/" + model.name() + ending
			}
		}
		for range maxModelDepth { // a variant may have a variant
			if own, found := ours[name]; found && sameText(own, file) {
				return true
			}
			name = variantOf(name, rec.Desired.PlanID)
		}
		return false
	})
	return files, nil
}
