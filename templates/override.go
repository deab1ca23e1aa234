package templates

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v2" // the one with which bosh-cli reads vars files

	"github.com/epoq-broker/epoq/templates/internal/repofs"
	"github.com/epoq-broker/epoq/templates/service"
)

// OverridesDir has a directory for each instance that has overrides, named by its id.
const OverridesDir = "overrides"

const (
	// overridePrefix puts the copy of an override after all other files of an instance.
	overridePrefix = "zzz-override-"
	// An instance's record keeps the overrides of each state that may be in force.
	maxOverrideBytes = 32 << 10
	maxOverrideFiles = 20
)

// Overrides returns an instance's overrides by name, or nil. A file that would not
// be applied is an error, unless it is hidden or a note in Markdown.
func (r *Reader) Overrides(models fs.FS, id string) (map[string]string, error) {
	dir := OverridesDir + "/" + id
	if !fs.ValidPath(dir) { // no directory can have that id as its name
		return nil, nil
	}
	if found, err := repofs.Exists(models, dir); !found {
		return nil, err
	}
	if info, err := fs.Stat(models, dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%s must be a directory", dir)
	}
	entries, err := fs.ReadDir(models, dir)
	if err != nil {
		return nil, err
	}
	entries = slices.DeleteFunc(entries, isNote)
	if len(entries) == 0 {
		return nil, nil
	}
	overrides, size := map[string]string{}, int64(0)
	for _, entry := range entries {
		name := entry.Name()
		file := dir + "/" + name
		info, err := fs.Stat(models, file)
		switch {
		case err != nil:
			return nil, danglingLink(file)
		case !info.Mode().IsRegular(), !repofs.PlainName.MatchString(name), !strings.HasSuffix(name, opsSuffix) && !strings.HasSuffix(name, varsSuffix):
			return nil, fmt.Errorf("%q would not be applied: an override is a file whose name has letters, digits, \"-\", \"_\" and \".\", and ends in %s or %s", file, opsSuffix, varsSuffix)
		}
		if size += info.Size(); size > maxOverrideBytes || len(entries) > maxOverrideFiles {
			return nil, fmt.Errorf("%s has more than %d files or %d KiB: move what is large into the model", dir, maxOverrideFiles, maxOverrideBytes>>10)
		}
		data, err := fs.ReadFile(models, file)
		if err == nil {
			err = checkOverride(file, data)
		}
		if err != nil {
			return nil, err
		}
		overrides[name] = string(withUnixLines(data))
	}
	return overrides, nil
}

func isNote(entry fs.DirEntry) bool {
	return strings.HasPrefix(entry.Name(), ".") || strings.HasSuffix(entry.Name(), ".md")
}

func checkOverride(file string, data []byte) error {
	if !utf8.Valid(data) {
		return errors.New(file + " is not in UTF-8: save it so")
	}
	for _, name := range VarsDefined(file, data) {
		if first, _, _ := strings.Cut(name, "."); service.FromBroker(first) {
			return fmt.Errorf("%s defines %s, which the broker supplies: set what uses it with an ops file instead", file, first)
		}
	}
	return nil
}

// unread takes any YAML value without expanding it.
type unread struct{}

func (*unread) UnmarshalYAML(func(any) error) error { return nil }

// VarsDefined returns the variables of a vars file in order, and none for any other file.
func VarsDefined(name string, data []byte) []string {
	var vars map[string]unread
	if strings.HasSuffix(name, varsSuffix) {
		_ = yaml.Unmarshal(data, &vars) // rendering says what is wrong with it
	}
	return slices.Sorted(maps.Keys(vars))
}

// Overridden returns the names in OverridesDir, each of which should be an instance's id.
func (r *Reader) Overridden(models fs.FS) (ids []string, _ error) {
	entries, err := repofs.List(models, OverridesDir)
	for _, entry := range entries {
		if entry.IsDir() || !isNote(entry) {
			ids = append(ids, entry.Name())
		}
	}
	return ids, err
}

// withOverrides returns the model with an instance's overrides after its own files.
func (m *Model) withOverrides(overrides map[string]string) (*Model, error) {
	if len(overrides) == 0 {
		return m, nil
	}
	for name := range m.Template() {
		if isOpsOrVars(name) && name >= overridePrefix {
			return nil, fmt.Errorf("%s/%s would be applied after the instance's overrides: give it a name that sorts before zzz", m.Dir, name)
		}
	}
	with := *m
	with.files, with.digest = maps.Clone(m.files), nil
	for name, text := range overrides {
		with.files[templateDir+"/"+overridePrefix+name] = regular([]byte(text))
	}
	with.recipe.dnsName = with.suppliesDNSName()
	return &with, nil
}
