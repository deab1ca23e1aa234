package odb

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/scaffold"
	"github.com/epoq-broker/epoq/templates/service"
	"github.com/epoq-broker/epoq/templates/yamlfile"
)

const serviceHeading = `# Imported from the on-demand broker. It belongs in services/ of the templates repository.
# Keep the ids: the platform knows the service and its plans by them.
# The alias starts the names of new deployments. Adopted ones keep theirs.
`

// serviceFile also reads the file back as the broker will.
func (c *Config) serviceFile(d *draft) (scaffold.File, error) {
	o, name := c.Catalog, c.fileName()
	svc := service.Service{
		Model: name, Alias: name, MaxInstances: o.Quotas.Instances, MaintenanceInfo: o.Maintenance.under(maintenance{}),
		Catalog: service.Offering{
			ID: o.ID, Name: o.Name, Description: o.Description, Tags: o.Tags, Requires: o.Requires,
			Bindable: &o.Bindable, PlanUpdateable: &o.PlanUpdatable, Metadata: metadataOf(o.Metadata),
		},
	}
	if o.Bindable || c.hasBindablePlan() {
		svc.Adapter, svc.AdapterFills, svc.CredHubRef = name, d.inClear, c.CredHub.URL != ""
	}
	variants := map[string]service.Variant{}
	for _, p := range o.Plans {
		offered := service.Plan{
			ID: p.ID, Name: p.Name, Description: p.Description, Free: p.Free, Bindable: p.Bindable,
			Metadata: metadataOf(p.Metadata), MaxInstances: p.Quotas.Instances,
		}
		if p.Maintenance.Version+p.Maintenance.Description != "" {
			offered.MaintenanceInfo = p.Maintenance.under(o.Maintenance)
		}
		offered.Schemas.Instance.Create.Parameters = d.schemaOf(p, true)
		offered.Schemas.Instance.Update.Parameters = d.schemaOf(p, false)
		svc.Catalog.Plans = append(svc.Catalog.Plans, offered)

		own := service.Variant{Vars: d.varsOf(p), Errands: service.ErrandLists{PostDeploy: errandsOf(p.Errands.PostDeploy), PreDelete: errandsOf(p.Errands.PreDelete)}}
		if len(own.Vars)+len(own.Errands.PostDeploy)+len(own.Errands.PreDelete) > 0 {
			variants[p.Name], svc.Variants = own, variants
		}
	}
	file := scaffold.File{Path: "services/" + name + ".yml"}
	text, err := yamlfile.Encode(svc)
	if err != nil {
		return file, err
	}
	file.Data = append([]byte(serviceHeading), text...)
	if _, err := service.Parse(file.Path, file.Data); err != nil {
		return file, fmt.Errorf("the service could not be served; correct in service_catalog what these keys come from:\n%w", err)
	}
	return file, nil
}

func (c *Config) hasBindablePlan() bool {
	return slices.ContainsFunc(c.Catalog.Plans, func(p *plan) bool { return p.Bindable != nil && *p.Bindable })
}

// under returns a plan's version, or else the service's. It is nil if there is none.
func (m maintenance) under(global maintenance) *service.MaintenanceInfo {
	info := service.MaintenanceInfo{Version: cmp.Or(m.Version, global.Version), Description: cmp.Or(m.Description, global.Description)}
	if info.Version == "" {
		return nil
	}
	return &info
}

func errandsOf(errands []errand) (converted []service.Errand) {
	for _, e := range errands {
		if len(e.Instances) == 0 {
			e.Instances = nil
		}
		converted = append(converted, service.Errand(e))
	}
	return converted
}

// catalogSpelling has the keys of metadata that the on-demand broker spells otherwise than its catalog.
var catalogSpelling = map[string]string{
	"display_name": "displayName", "image_url": "imageUrl", "long_description": "longDescription",
	"provider_display_name": "providerDisplayName", "documentation_url": "documentationUrl", "support_url": "supportUrl",
}

func metadataOf(given map[string]any) map[string]any {
	metadata := map[string]any{}
	for key, value := range given {
		if value != nil && value != "" {
			metadata[cmp.Or(catalogSpelling[key], key)] = value
		}
	}
	if len(metadata) == 0 {
		return nil
	}
	return metadata
}
