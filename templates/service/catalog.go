package service

import (
	"errors"
	"fmt"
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

// Named returns the service of the file with the given name, or nil.
func (c *Catalog) Named(name string) *Service {
	return c.find(func(s *Service) bool { return s.Name == name })
}

// Owner returns the service whose prefix a deployment's name has, or nil. A
// model's directory may be named like an instance's, and has no owner.
func (c *Catalog) Owner(deployment string) (owner *Service) {
	for _, s := range c.Services {
		if s.Model == deployment {
			return nil
		}
		if !s.Hosted() && strings.HasPrefix(deployment, s.Prefix()) {
			owner = s
		}
	}
	return owner
}

// assemble makes a catalog of files, falling back on the last one for those that are broken.
func assemble(files []serviceFile, wanted []string, last *Catalog) *Catalog {
	c := &Catalog{files: files}
	refuse := func(name string, problem error) {
		c.Problems = append(c.Problems, problem)
		c.Services = slices.DeleteFunc(c.Services, func(s *Service) bool { return s.Name == name })
		if good := last.Named(name); good != nil {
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
			return s.Errorf("catalog.id", "is also the id of the service %s; give each service its own", other.Name)
		}
	}
	return nil
}
