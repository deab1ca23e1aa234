package secret

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates/record"
)

// An inventory is what git says of the secrets of one instance.
type inventory struct {
	deployment string
	// inGit are the values of secret parameters that have yet to move to CredHub.
	inGit []any
	// parameters are the names of those that have moved, and that CredHub must have.
	parameters []string
	// deployed are the variables of manifests that the director has taken, which CredHub must have too.
	// planned are those of other manifests, which the director may not have generated yet.
	deployed, planned []string
	// manifestUnknown says that it has a deployment, and no manifest tells its variables.
	manifestUnknown bool
}

func (inv inventory) hasVariables() bool {
	return inv.manifestUnknown || len(inv.deployed)+len(inv.planned) > 0
}

// familyInventories returns the inventories of all the instances whose secrets a text about one may quote: that
// one's first, then its parent's and its children's. What is said of an instance that lives
// on its parent is said by the parent's machines, which know its other children too.
func familyInventories(view fleet.View, rec *record.Record, manifest []byte) ([]inventory, error) {
	stored, err := recordOf(view, rec)
	if err != nil {
		return nil, err
	}
	family, err := view.Reader.Children(view.Templates, rec.InstanceID)
	if err != nil {
		return nil, err
	}
	if parent := stored.Parent; parent.InstanceID != "" {
		parentRecord, err := recordOf(view, &record.Record{InstanceID: parent.InstanceID, Deployment: parent.Deployment})
		if err != nil {
			return nil, err
		}
		family = append(family, parentRecord)
	}
	if stored.Hosted() {
		siblings, err := view.Reader.Children(view.Templates, stored.Parent.InstanceID)
		if err != nil {
			return nil, err
		}
		family = append(family, siblings...)
	}
	family = slices.DeleteFunc(family, func(other *record.Record) bool {
		return other.InstanceID == rec.InstanceID || !other.Deletion.Gone.IsZero()
	})

	own, err := inventoryOf(view, stored, manifest)
	if err != nil {
		return nil, err
	}
	own.addParameters(view, rec) // the caller's record may be the older one
	inventories := []inventory{own}
	for _, relative := range family {
		inv, err := inventoryOf(view, relative, nil)
		if err != nil {
			return nil, err
		}
		inventories = append(inventories, inv)
	}
	return inventories, nil
}

// recordOf returns the view's record of an instance, which COAB may have made, or else the given one.
func recordOf(view fleet.View, rec *record.Record) (*record.Record, error) {
	if stored, err := view.Reader.Record(view.Templates, rec.InstanceID); stored != nil || err != nil {
		return stored, err
	}
	i, err := view.Instance(rec.InstanceID)
	if i.Record == nil {
		return rec, err
	}
	return i.Record, err
}

func inventoryOf(view fleet.View, rec *record.Record, manifest []byte) (inventory, error) {
	inv := inventory{deployment: rec.Deployment}
	inv.addParameters(view, rec)
	if rec.Hosted() {
		return inv, nil
	}
	inv.manifestUnknown = true
	inv.addVariables(&inv.deployed, manifest)
	paths := view.Reader.Paths(rec.Deployment)
	for path, names := range map[string]*[]string{paths.Manifest: &inv.deployed, paths.Applied: &inv.deployed, paths.Failure: &inv.planned} {
		stored, err := fs.ReadFile(view.Secrets, path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return inv, err
		}
		inv.addVariables(names, stored)
	}
	inv.addVariables(&inv.planned, desiredManifest(view, rec))
	return inv, nil
}

// desiredManifest returns nil for a record whose templates are gone, or that only COA can render.
func desiredManifest(view fleet.View, rec *record.Record) []byte {
	files, name, err := view.Reader.Template(view.Templates, view.Models, rec)
	if err != nil {
		return nil
	}
	manifest, err := manifests.Files(files).ForPlan(rec.Desired.PlanID).Render(name)
	if err != nil {
		return nil
	}
	return manifest
}

func (inv *inventory) addParameters(view fleet.View, rec *record.Record) {
	inv.parameters = slices.Concat(inv.parameters, inForce(rec), rec.Desired.Secrets())
	inv.inGit = append(inv.inGit, params.SecretsInGit(rec, view.ServiceOf(rec))...)
}

// addVariables adds to names those that a manifest declares or uses. A mere marker tells nothing.
func (inv *inventory) addVariables(names *[]string, manifest []byte) {
	var parsed struct {
		Groups    yaml.Node `yaml:"instance_groups"`
		Variables []struct{ Name string }
	}
	if yaml.Unmarshal(manifest, &parsed) != nil || parsed.Groups.IsZero() {
		return
	}
	inv.manifestUnknown = false
	used := manifests.Unfilled(manifest)
	for _, variable := range parsed.Variables {
		used = append(used, variable.Name)
	}
	for _, reference := range used {
		name, _, _ := strings.Cut(strings.TrimPrefix(reference, "!"), ".")
		if !strings.HasPrefix(name, namePrefix) {
			*names = append(*names, name)
		}
	}
}
