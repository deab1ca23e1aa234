package instances

import (
	"io/fs"
	"path"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// facts returns what a tenant's request for an instance is judged by.
func (c *Controller) facts(v fleet.View, i lifecycle.Instance, svc *service.Service) lifecycle.Facts {
	facts := lifecycle.Facts{Deployer: c.Fleet.Deployer, RefusedVersions: func() ([]string, error) { return v.RefusedVersions(svc.Name) }}
	if c.Fleet.Deployer.RendersForItself() {
		return facts
	}
	facts.Variables = func(values record.Values) ([]string, error) {
		model, err := v.Reader.Model(v.Templates, v.Models, svc, values)
		if err != nil {
			return nil, err
		}
		byHand, err := addedByHand(v, i.Record)
		if err != nil {
			return nil, err
		}
		return c.renders.Variables(model, values.PlanID, byHand)
	}
	return facts
}

// addedByHand returns the files that an operator has put into a linked instance's template directory. rec may be nil.
func addedByHand(v fleet.View, rec *record.Record) (manifests.Files, error) {
	if rec == nil || rec.Desired.Linked == "" {
		return nil, nil
	}
	names, err := v.Reader.MadeByHand(v.Templates, rec)
	if err != nil {
		return nil, err
	}
	files, paths := manifests.Files{}, v.Reader.Paths(rec.Deployment)
	for _, name := range names {
		file := paths.Dir + "/" + name
		if path.Dir(file) != paths.Template || path.Ext(file) != ".yml" {
			continue
		}
		if files[path.Base(file)], err = fs.ReadFile(v.Templates, file); err != nil {
			return nil, err
		}
	}
	return files, nil
}
