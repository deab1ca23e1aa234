package secret

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/credhub"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

var errNoCredHubToSearch = errors.New("its secrets are in the director's CredHub: add credhub to the configuration")

// SecretsOf returns every secret that a text about an instance may quote: the secret parameters
// and every version of the director's variables, of the instance, its parent and its children.
// manifest is the director's manifest, or nil. It fails unless all that may be in force can be read.
//
// The director is not asked which versions it uses, since a client that only reads may not ask.
func (v *Vault) SecretsOf(ctx context.Context, view fleet.View, rec *record.Record, manifest []byte) (*record.Redaction, error) {
	inventories, err := familyInventories(view, rec, manifest)
	if err != nil {
		return nil, err
	}
	return v.secretsIn(ctx, inventories)
}

// Quotable returns a nested broker's description as it may be kept or passed on.
func (v *Vault) Quotable(ctx context.Context, view fleet.View, rec *record.Record, text string) string {
	if text == "" {
		return ""
	}
	secrets, err := v.SecretsOf(ctx, view, rec, nil)
	if err != nil {
		return leftOut(v.Log, rec, err)
	}
	return secrets.Apply(text)
}

// Showable is Quotable for the result of a call that the service's author offers to tenants.
// That is no stray output, so a broker with no CredHub shows it though the deployment has variables.
func (v *Vault) Showable(ctx context.Context, view fleet.View, rec *record.Record, result string) string {
	if v.CredHub != nil {
		return v.Quotable(ctx, view, rec, result)
	}
	inventories, err := familyInventories(view, rec, nil)
	if err != nil {
		return leftOut(v.Log, rec, err)
	}
	for n, inv := range inventories {
		inventories[n] = inventory{deployment: inv.deployment, inGit: inv.inGit, parameters: inv.parameters}
	}
	secrets, err := v.secretsIn(ctx, inventories)
	if err != nil {
		return leftOut(v.Log, rec, err)
	}
	return secrets.Apply(result)
}

func leftOut(log *slog.Logger, rec *record.Record, cause error) string {
	log.Warn("a nested broker's text is left out, since it cannot be searched for secrets", "instance", rec.InstanceID, "error", cause)
	return record.LeftOut("The service's operator can read it in the nested broker's own log.")
}

func (v *Vault) secretsIn(ctx context.Context, inventories []inventory) (*record.Redaction, error) {
	secrets := &record.Redaction{}
	for _, inv := range inventories {
		secrets.AddParameter(inv.inGit)
	}
	inventories = slices.DeleteFunc(inventories, func(inv inventory) bool { return len(inv.parameters) == 0 && !inv.hasVariables() })
	if len(inventories) > 0 && v.CredHub == nil {
		return nil, errNoCredHubToSearch
	}
	paths, err := v.pathsOf(ctx, inventories)
	if err != nil {
		return nil, err
	}
	read, err := fetch(ctx, v, paths, v.CredHub.Versions)
	if err != nil {
		return nil, err
	}
	for name, versions := range read {
		for _, version := range versions {
			addSecrets(secrets, path.Base(name), version)
		}
	}
	for _, inv := range inventories {
		if err := v.checkRead(inv, read); err != nil {
			return nil, err
		}
	}
	return secrets, nil
}

// lowerPath is path in a form that can be compared, since CredHub ignores case.
func (v *Vault) lowerPath(deployment, name string) string {
	return strings.ToLower(v.Path(deployment, name))
}

// pathsOf returns what git names, and all else that CredHub has of the deployments, as for an older model.
func (v *Vault) pathsOf(ctx context.Context, inventories []inventory) (paths []string, err error) {
	var prefixes []string
	for _, inv := range inventories {
		for _, name := range slices.Concat(inv.parameters, inv.deployed, inv.planned) {
			paths = append(paths, v.lowerPath(inv.deployment, name))
		}
		prefixes = append(prefixes, v.lowerPath(inv.deployment, ""))
	}
	found, err := fetch(ctx, v, prefixes, v.CredHub.Find)
	for prefix, names := range found {
		for _, name := range names {
			if name = strings.ToLower(name); strings.HasPrefix(name, prefix) {
				paths = append(paths, name)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths), err
}

// checkRead fails if a secret may exist that was not read. CredHub gives one answer for what it
// lacks and what it hides, so a variable counts as not generated yet only beside one that it shows.
func (v *Vault) checkRead(inv inventory, read map[string][]credhub.Version) error {
	prefix, showsSome := v.lowerPath(inv.deployment, ""), false
	for name := range read {
		showsSome = showsSome || strings.HasPrefix(name, prefix)
	}
	if inv.manifestUnknown && !showsSome {
		return fmt.Errorf("no manifest tells the variables of %s, and CredHub shows none under %s", inv.deployment, prefix)
	}
	needed := slices.Concat(inv.parameters, inv.deployed)
	for _, name := range inv.planned {
		if !showsSome || strings.HasPrefix(name, "/") {
			needed = append(needed, name)
		}
	}
	for _, name := range needed {
		if name = v.lowerPath(inv.deployment, name); read[name] == nil {
			return fmt.Errorf("%s: %w", name, credhub.ErrAbsent)
		}
	}
	return nil
}

// addSecrets adds the secret fields of one version of a credential.
func addSecrets(secrets *record.Redaction, name string, version credhub.Version) {
	fields, _ := version.Value.(map[string]any)
	if strings.HasPrefix(name, namePrefix) {
		secrets.AddParameter(fields["value"])
		return
	}
	switch version.Type {
	case "password":
		secrets.AddPassword(version.Value)
	case "user":
		secrets.AddPassword([]any{fields["password"], fields["password_hash"]})
	case "certificate", "rsa", "ssh":
		secrets.AddPassword(fields["private_key"])
	default:
		secrets.AddVariable(version.Value)
		if fields == nil && service.IsPasswordName(name) {
			secrets.AddPassword(version.Value)
		}
	}
}
