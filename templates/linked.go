package templates

import (
	"io/fs"
	"path"
	"strings"

	"github.com/epoq-broker/epoq/templates/internal/repofs"
)

// linksTo lists the links of a linked instance as COAB makes them: by path in
// the instance, the path in the model. Links in the model are linked to, not
// resolved, and nothing deeper than one directory under template/ is linked.
func linksTo(models fs.FS, dir string) (map[string]string, error) {
	names, err := topFiles(models, dir)
	if err != nil {
		return nil, err
	}
	inner, err := linkable(models, dir, templateDir, 1)
	if err != nil {
		return nil, err
	}
	links := map[string]string{}
	for _, name := range append(names, inner...) {
		links[name] = name
	}
	delete(links, varsPath)
	legacy, err := repofs.Exists(models, dir+"/"+legacyOps)
	if legacy {
		links[templateDir+"/"+path.Base(legacyOps)] = legacyOps
	}
	return links, err
}

func linkable(models fs.FS, dir, sub string, levels int) ([]string, error) {
	entries, err := repofs.List(models, dir+"/"+sub)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		name := sub + "/" + entry.Name()
		switch {
		case entry.IsDir() && levels > 0:
			inner, err := linkable(models, dir, name, levels-1)
			if err != nil {
				return nil, err
			}
			names = append(names, inner...)
		case entry.Type().IsRegular(), entry.Type() == fs.ModeSymlink:
			names = append(names, name)
		}
	}
	return names, nil
}

// linkFrom returns a link at a path in an instance to a path in the named model.
func linkFrom(name, model, target string) File {
	up := strings.Repeat("../", strings.Count(name, "/")+1)
	return File{Data: []byte(up + model + "/" + target), Mode: fs.ModeSymlink}
}
