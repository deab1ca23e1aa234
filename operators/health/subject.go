package health

import (
	"strings"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// A subject is an instance whose deployment is watched.
type subject struct{ id, deployment string }

// subjects returns the director's instances that have been deployed, and that nobody has asked to delete.
// What cannot be read is left out, and is doctor's to name.
func (w *Watcher) subjects(v repos.View) (subjects []subject) {
	reader := w.source.Reader
	records, _ := reader.Records(v.Templates)
	recorded := make(map[string]bool, len(records))
	for _, rec := range records {
		recorded[rec.Deployment] = true
		if rec.Hosted() || !w.source.Has(rec) || rec.Last().Kind == record.Delete {
			continue
		}
		if len(rec.History) > 0 || work.Exists(v.Secrets, reader.Paths(rec.Deployment).Manifest) {
			subjects = append(subjects, subject{rec.InstanceID, rec.Deployment})
		}
	}
	names, _ := reader.Deployments(v.Templates)
	for _, name := range names {
		if recorded[name] {
			continue
		}
		if i, found := w.madeByCOAB(v, name); found {
			subjects = append(subjects, subject{i.Record.InstanceID, name})
		}
	}
	return subjects
}

// instance returns what a view shows of a subject.
func (w *Watcher) instance(v repos.View, s subject) (work.Instance, error) {
	i, err := w.source.Instance(v, s.id)
	if err == nil {
		return i, nil
	}
	if made, found := w.madeByCOAB(v, s.deployment); found {
		return made, nil
	}
	return i, err
}

// madeByCOAB returns the instance of a deployment that is enabled and deployed, and has no record yet.
func (w *Watcher) madeByCOAB(v repos.View, deployment string) (_ work.Instance, found bool) {
	reader := w.source.Reader
	catalog, err := reader.Catalog(v.Models)
	if err != nil || !w.source.Has(nil) {
		return work.Instance{}, false
	}
	svc := catalog.Owner(deployment)
	if svc == nil {
		return work.Instance{}, false
	}
	id := strings.TrimPrefix(deployment, svc.Prefix())
	if rec, err := reader.Record(v.Templates, id); rec != nil || err != nil {
		return work.Instance{}, false
	}
	vars, err := reader.COABVars(v.Templates, deployment)
	if vars == nil || err != nil {
		return work.Instance{}, false
	}
	draft := lifecycle.Draft(id, vars, svc)
	actual, err := reader.ActualOf(v.Secrets, draft)
	if err != nil || !actual.HasManifest || !actual.Enabled {
		return work.Instance{}, false
	}
	return work.Instance{View: v, Instance: lifecycle.Adopt(draft, actual, record.Values{}), Paths: reader.Paths(deployment)}, true
}
