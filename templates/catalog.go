package templates

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// A Catalog is the set of services in force. It is never changed once made.
type Catalog struct {
	Services []*Service // by name
	// Problems are the mistakes in service files. A broken file's last good
	// version, if the Reader has seen one, stays among the Services.
	Problems []error
	// Incomplete says that a service is missing for want of any good version.
	// A platform that read such a catalog would withdraw that service.
	Incomplete bool

	files []serviceFile // what it was made from
}

// A serviceFile is the result of reading one version of one file.
type serviceFile struct {
	name    string
	service *Service
	problem string // set when service is nil
}

// ByID returns the service with the given catalog id, or nil.
func (c *Catalog) ByID(id string) *Service {
	return c.find(func(s *Service) bool { return s.Catalog.ID == id })
}

func (c *Catalog) find(match func(*Service) bool) *Service {
	if i := slices.IndexFunc(c.Services, match); i >= 0 {
		return c.Services[i]
	}
	return nil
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
	entries, err := list(models, servicesDir)
	if err != nil {
		return nil, err
	}
	files := []serviceFile{}
	for _, entry := range entries {
		file := servicesDir + "/" + entry.Name()
		name, ext := serviceName(file), path.Ext(file)
		if entry.IsDir() || ext != ".yml" && ext != ".yaml" || strings.HasPrefix(entry.Name(), ".") || !r.Serves(name) {
			continue
		}
		service, found, err := r.serviceFiles.parse(models, file, func(data []byte) (parsed serviceFile, err error) {
			parsed.name = name
			if parsed.service, err = parseService(file, data); err != nil {
				parsed.problem = err.Error()
			}
			return parsed, nil
		})
		switch {
		case errors.As(err, &unreadable{}):
			service = serviceFile{name: name, problem: err.Error()}
		case err != nil:
			return nil, err
		case !found:
			service = serviceFile{name: name, problem: file + " is a link that leads nowhere: remove it, or add its target"}
		}
		if twin := slices.IndexFunc(files, func(other serviceFile) bool { return other.name == name }); twin >= 0 {
			files[twin] = serviceFile{name: name, problem: file + ": there is both a .yml and a .yaml file of this name; keep one"}
		} else {
			files = append(files, service)
		}
	}
	return files, nil
}

// assemble makes a catalog of files, falling back on the last one for those that are broken.
func assemble(files []serviceFile, wanted []string, last *Catalog) *Catalog {
	c := &Catalog{files: files}
	refuse := func(name string, problem error) {
		c.Problems = append(c.Problems, problem)
		c.Services = slices.DeleteFunc(c.Services, func(s *Service) bool { return s.Name == name })
		if good := last.find(func(s *Service) bool { return s.Name == name }); good != nil {
			c.Services = append(c.Services, good)
		} else {
			c.Incomplete = true
		}
	}
	for _, file := range files {
		if file.service == nil {
			refuse(file.name, errors.New(file.problem))
		} else {
			c.Services = append(c.Services, file.service)
		}
	}
	// A last good version that comes back may take its id from yet another file.
	for settled := false; !settled; {
		settled = true
		round := slices.Clone(c.Services)
		for _, s := range round {
			if err := clash(s, round, last); err != nil {
				refuse(s.Name, err)
				settled = false
			}
		}
	}
	for _, name := range wanted {
		if !slices.ContainsFunc(files, func(file serviceFile) bool { return file.name == name }) {
			c.Problems = append(c.Problems, fmt.Errorf("%s/%s.yml does not exist, but the configuration lists it under services", servicesDir, name))
			c.Incomplete = true
		}
	}
	if len(files) == 0 && len(wanted) == 0 {
		c.Problems = append(c.Problems, fmt.Errorf("there are no service files: add %s/<name>.yml to the templates repository, or check its branch", servicesDir))
		c.Incomplete = true
	}
	slices.SortFunc(c.Services, func(a, b *Service) int { return strings.Compare(a.Name, b.Name) })
	return c
}

// clash reports that another service has the id of s. The one that held the id
// in the last catalog keeps it.
func clash(s *Service, services []*Service, last *Catalog) error {
	if holder := last.ByID(s.Catalog.ID); holder != nil && holder.Name == s.Name {
		return nil
	}
	for _, other := range services {
		if other != s && other.Catalog.ID == s.Catalog.ID {
			return s.errorf("catalog.id", "is also the id of the service %s; give each service its own", other.Name)
		}
	}
	return nil
}
