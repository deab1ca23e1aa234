package templates

import (
	"io/fs"

	"github.com/epoq-broker/epoq/templates/internal/repofs"
	"github.com/epoq-broker/epoq/templates/record"
)

// COABVars returns a deployment's coab-vars.yml if COAB wrote it, and else nil.
// The result is shared, and must not be changed.
func (r *Reader) COABVars(templates fs.FS, deployment string) (*record.COABVars, error) {
	if !repofs.PlainName.MatchString(deployment) {
		return nil, nil
	}
	vars, _, err := r.coabVars.Parse(templates, r.Paths(deployment).Vars, record.ParseCOABVars)
	return vars, err
}

// Deployments returns the names of the directories under the root of a
// repository: deployments, models, and whatever else is kept there.
func (r *Reader) Deployments(repository fs.FS) ([]string, error) {
	entries, err := repofs.List(repository, r.root)
	var names []string
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}
