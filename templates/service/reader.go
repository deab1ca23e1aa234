package service

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/epoq-broker/epoq/templates/internal/repofs"
)

const servicesDir = "services"

// A Reader reads service files, and remembers the last good version of each.
// It is safe for concurrent use.
type Reader struct {
	services     []string
	serviceFiles repofs.Memo[serviceFile]
	catalogMu    sync.Mutex
	catalog      *Catalog
}

// NewReader returns a reader of the named services, or of all if there are no names.
func NewReader(names []string) *Reader { return &Reader{services: names, catalog: &Catalog{}} }

// Serves reports whether a service, by its file's name, is one of the reader's.
func (r *Reader) Serves(name string) bool {
	return len(r.services) == 0 || slices.Contains(r.services, name)
}

// Catalog reads the service files. It returns the same pointer for as long as
// they stay the same.
func (r *Reader) Catalog(models fs.FS) (*Catalog, error) {
	files, err := r.readServiceFiles(models)
	if err != nil {
		return nil, err
	}
	r.catalogMu.Lock()
	defer r.catalogMu.Unlock()
	if r.catalog.files == nil || !slices.Equal(files, r.catalog.files) {
		r.catalog = assemble(files, r.services, r.catalog)
	}
	return r.catalog, nil
}

func (r *Reader) readServiceFiles(models fs.FS) ([]serviceFile, error) {
	entries, err := repofs.List(models, servicesDir)
	if err != nil {
		return nil, err
	}
	files := []serviceFile{}
	for _, entry := range entries {
		file := servicesDir + "/" + entry.Name()
		name := serviceName(file)
		if !isServiceFile(entry) || !r.Serves(name) {
			continue
		}
		svc, found, err := r.serviceFiles.Parse(models, file, func(data []byte) (parsed serviceFile, err error) {
			parsed.name = name
			if parsed.service, err = Parse(file, data); err != nil {
				parsed.problem = err.Error()
			}
			return parsed, nil
		})
		switch {
		case repofs.IsFileError(err):
			svc = serviceFile{name: name, problem: err.Error()}
		case err != nil:
			return nil, err
		case !found:
			svc = serviceFile{name: name, problem: file + " is a link that leads nowhere: remove it, or add its target"}
		}
		if twin := slices.IndexFunc(files, func(other serviceFile) bool { return other.name == name }); twin >= 0 {
			files[twin] = serviceFile{name: name, problem: file + ": there is both a .yml and a .yaml file of this name; keep one"}
		} else {
			files = append(files, svc)
		}
	}
	return files, nil
}

func isServiceFile(entry fs.DirEntry) bool {
	return !entry.IsDir() && hasYAMLEnding(entry.Name()) && !strings.HasPrefix(entry.Name(), ".")
}

func hasYAMLEnding(name string) bool { return path.Ext(name) == ".yml" || path.Ext(name) == ".yaml" }

var almostServiceFile = regexp.MustCompile(`(?i)\.ya?ml(\.txt)?\s*$`)

// Unread lists the files among the service files that look like one and are passed over for their ending.
func Unread(models fs.FS) (files []string) {
	entries, _ := repofs.List(models, servicesDir) // Catalog reports the error
	for _, entry := range entries {
		if name := entry.Name(); !hasYAMLEnding(name) && !entry.IsDir() && almostServiceFile.MatchString(name) {
			files = append(files, servicesDir+"/"+name)
		}
	}
	return files
}
