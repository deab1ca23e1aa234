package deployed

import (
	"context"
	"io/fs"
	"strings"

	"github.com/epoq-broker/epoq/operators/manifests"
)

// An adapter is given no template's variables, but all those of the deployment's manifest.

// HasAdapter reports whether an adapter makes the instance's new bindings.
func (i Instance) HasAdapter() bool { return i.Service != nil && i.Service.Adapter != "" }

// Variables returns a reader of the values that every machine has. It is not safe for concurrent use.
func (i Instance) Variables(ctx context.Context) func(name string) (any, error) {
	variables := i.Vault.VariablesOf(i.Instance, i.View.Now)
	return func(name string) (any, error) {
		value, err := variables.Running(ctx, name)
		if err != nil {
			return nil, i.refusalFor(err)
		}
		return value, nil
	}
}

// SecretParametersSettled refuses if a failed deploy may have given some machines other secret parameters than the manifest names.
func (i Instance) SecretParametersSettled() error {
	for _, attempt := range i.MayRun(i.View.Now) {
		if !sameSecrets(attempt, i.Running(i.View.Now)) {
			return errBeingChanged
		}
	}
	return nil
}

// manifestSecrets lists the variables of the last manifest that was deployed, as git has it.
func (i Instance) manifestSecrets() (names []string, _ error) {
	manifest, err := fs.ReadFile(i.View.Secrets, i.View.Reader.Paths(i.Record.Deployment).Manifest)
	for _, reference := range manifests.Unfilled(manifest) {
		name, _, _ := strings.Cut(reference, ".")
		names = append(names, name)
	}
	return names, err
}
