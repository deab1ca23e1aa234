// Package odb turns the configuration of an on-demand broker into a service file, and drafts a
// model from its deployments. No password of either gets into its files, its report or its errors.
package odb

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/scaffold"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/templates/record"
)

// An Import is what a broker becomes.
type Import struct {
	Service string `json:"service"`
	// Files are the service file, and then the model's.
	Files []scaffold.File `json:"files"`
	// DraftedFrom are the deployments that the model was made from.
	DraftedFrom []string `json:"drafted_from"`
	// Generated are the variables that stand for secrets, and Parameters those for settings that differ.
	Generated  []Variable        `json:"generated"`
	Parameters []Variable        `json:"parameters"`
	Unused     []scaffold.Unused `json:"unused"`
	Notes      []string          `json:"notes"`
}

// A Variable is one of the model's, with the first place where it stands.
type Variable struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

func (i *Import) note(format string, args ...any) {
	i.Notes = append(i.Notes, fmt.Sprintf(format, args...))
}

// Manifests returns those of all the deployments that an on-demand broker may have made, by name.
func Manifests(ctx context.Context, directors []*director.Client) (map[string][]byte, error) {
	manifests := map[string][]byte{}
	for _, client := range directors {
		if err := addManifests(ctx, client, manifests); err != nil {
			return nil, err
		}
	}
	return manifests, nil
}

func addManifests(ctx context.Context, client *director.Client, manifests map[string][]byte) error {
	names, err := client.Deployments(ctx)
	if err != nil {
		return err
	}
	for _, name := range names {
		if !strings.HasPrefix(name, record.OnDemandPrefix) {
			continue
		}
		switch manifest, err := client.Manifest(ctx, name); {
		case errors.Is(err, director.ErrNotFound):
		case err != nil:
			return err
		default:
			manifests[name] = manifest
		}
	}
	return nil
}

// Convert makes the files, with the model under root. There is no model if none of the manifests is the broker's.
func (c *Config) Convert(manifests map[string][]byte, root string) (*Import, error) {
	result := &Import{Service: c.fileName(), DraftedFrom: []string{}, Generated: []Variable{}, Parameters: []Variable{}, Unused: c.unused(), Notes: []string{}}
	d := c.newDraft(manifests, result)
	models, err := d.files(path.Join(root, result.Service, "template"), result.Service)
	if err != nil {
		return nil, err
	}
	serviceFile, err := c.serviceFile(d)
	if err != nil {
		return nil, err
	}
	result.Files = append([]scaffold.File{serviceFile}, models...)
	c.noteSetup(result)
	return result, nil
}

func (c *Config) noteSetup(result *Import) {
	if !c.Catalog.Bindable && !c.hasBindablePlan() {
		return
	}
	result.note("The adapter still makes the bindings. Copy it (%s) to where Epoq runs, and name it as adapters.%s.command in epoq.yml.", c.Adapter.Path, result.Service)
	if c.CredHub.URL != "" {
		result.note("Bindings are handed out through the platform's CredHub, so epoq.yml needs cloud_foundry.NAME.credhub.")
	}
}

func (c *Config) unused() []scaffold.Unused {
	unused := []scaffold.Unused{}
	add := func(given bool, key, reason string) {
		if given {
			unused = append(unused, scaffold.Unused{Key: key, Reason: reason})
		}
	}
	const (
		onlyInstances = "Epoq's quotas count instances"
		onlyVersion   = "platforms go by the version alone"
	)
	o := c.Catalog
	add(c.Broker.PlanSchemas, "broker.enable_plan_schemas", "the adapter is not asked for schemas: write them under each plan's schemas")
	add(len(c.CF.UAA.ClientDefinition) > 0, "cf.uaa.client_definition", "Epoq makes no UAA client for an instance, and removes none")
	add(len(o.DashboardClient) > 0, "service_catalog.dashboard_client", "its secret would be in git: add it to the catalog by hand, with dashboard_url, or use `dashboard: true`")
	add(len(o.Quotas.Resources) > 0, "service_catalog.global_quotas.resources", onlyInstances)
	add(len(o.Maintenance.Public)+len(o.Maintenance.Private) > 0, "service_catalog.maintenance_info.public and private", onlyVersion)
	for n, p := range o.Plans {
		key := fmt.Sprintf("service_catalog.plans[%d].", n)
		add(len(p.Quotas.Resources) > 0, key+"quotas.resources", onlyInstances)
		add(len(p.Maintenance.Public)+len(p.Maintenance.Private) > 0, key+"maintenance_info.public and private", onlyVersion)
		add(len(p.BindingWithDNS) > 0, key+"binding_with_dns", "an adapter gets no dns_addresses: put a name with ((dns_name)) into the model")
	}
	return unused
}
