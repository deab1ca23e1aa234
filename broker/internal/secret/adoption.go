package secret

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/credhub"
	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates/record"
)

// A deployment that is adopted keeps the values that it runs with. They go to CredHub
// under its model's names, where nothing is ever overwritten. No text here holds a value.

var errNoCredHubToAdopt = errors.New("its passwords need the director's CredHub: add credhub to the configuration")

// A Transfer is all that it takes for a model to give the machines what they have.
type Transfer struct {
	// Match has among its Differences what CredHub stands in the way of.
	manifests.Match
	// Secrets are the values that were read from CredHub or found in the place of a variable.
	Secrets record.Redaction
	// lacking are the credentials that CredHub must get, by path.
	lacking map[string]credhub.Version
}

// Lacking returns the paths at which CredHub has no value yet.
func (t Transfer) Lacking() []string { return slices.Sorted(maps.Keys(t.lacking)) }

// PlanTransfer matches a rendered model with a deployment's running manifest. It stores nothing.
func (v *Vault) PlanTransfer(ctx context.Context, deployment string, model, running []byte) (t Transfer, err error) {
	variables := &Variables{vault: v, deployment: deployment}
	t.Match, err = manifests.MatchRunning(model, running, func(name string) (json.RawMessage, error) {
		if v.CredHub == nil {
			return nil, errNoCredHubToAdopt
		}
		value, err := variables.Running(ctx, name)
		if err != nil {
			return nil, err
		}
		t.Secrets.AddVariable(value)
		return json.Marshal(value)
	})
	if err != nil {
		return t, err
	}
	t.lacking = map[string]credhub.Version{}
	for _, name := range slices.Sorted(maps.Keys(t.Variables)) {
		if err := t.plan(ctx, variables, name); err != nil {
			return t, err
		}
	}
	return t, t.noteNewerVersions(ctx, variables, model, running)
}

func (t *Transfer) note(format string, args ...any) {
	t.Differences = append(t.Differences, fmt.Sprintf(format, args...))
}

// plan finds out whether CredHub has a variable as it is wanted, or can be given it.
func (t *Transfer) plan(ctx context.Context, variables *Variables, name string) error {
	if variables.vault.CredHub == nil {
		return errNoCredHubToAdopt
	}
	wanted, path := t.Variables[name], variables.vault.Path(variables.deployment, name)
	fields := map[string]any{}
	for field, data := range wanted.Fields {
		var value any
		if err := params.Decode(data, &value); err != nil {
			return err
		}
		fields[field] = value
	}
	t.Secrets.AddVariable(fields)
	stored, err := variables.Newest(ctx, name)
	if err == nil && !hasFields(stored, fields) {
		t.note("CredHub has another value at %s than the deployment runs with, and that is not overwritten: delete it if nothing needs it", path)
	}
	if !errors.Is(err, credhub.ErrAbsent) {
		return err
	}
	if wanted.Type == "" || strings.HasPrefix(name, "/") {
		t.note("CredHub has no %s, and only a variable that the model generates for one deployment is stored", path)
		return nil
	}
	value, fits := valueOfType(wanted.Type, fields)
	if !fits {
		t.note("what the deployment has in the place of ((%s)) cannot be stored as a %s", name, wanted.Type)
		return nil
	}
	t.lacking[path] = credhub.Version{Type: wanted.Type, Value: value}
	return nil
}

func hasFields(stored any, fields map[string]any) bool {
	for field, wanted := range fields {
		value := stored
		for key := range strings.FieldsFuncSeq(field, func(r rune) bool { return r == '.' }) {
			object, _ := value.(map[string]any)
			value = object[key]
		}
		if !reflect.DeepEqual(value, wanted) {
			return false
		}
	}
	return true
}

// settableFields are, by type, those that CredHub takes as they are given.
var settableFields = map[string][]string{
	"certificate": {"ca", "certificate", "private_key"},
	"rsa":         {"public_key", "private_key"},
	"ssh":         {"public_key", "private_key"},
	"user":        {"username", "password"},
}

func valueOfType(kind string, fields map[string]any) (_ any, fits bool) {
	if kind == "password" {
		text, _ := fields[""].(string)
		return text, text != "" && len(fields) == 1
	}
	object := fields
	if whole, isObject := fields[""].(map[string]any); isObject {
		object = whole
	}
	for field, value := range object {
		if text, _ := value.(string); text == "" || !slices.Contains(settableFields[kind], field) {
			return nil, false
		}
	}
	return object, len(object) > 0 && hasFields(object, fields)
}

// noteNewerVersions finds the variables that any deploy would give a new value. The director lists those of its runtime configs too.
func (t *Transfer) noteNewerVersions(ctx context.Context, variables *Variables, model, running []byte) error {
	v, deployment := variables.vault, variables.deployment
	if v.Director.Variables == nil {
		return ErrNoDirector
	}
	listed, err := v.Director.Variables(ctx, deployment)
	if err != nil {
		return asScopeError(err)
	}
	uses := func(manifest []byte, path string) bool {
		return slices.ContainsFunc(manifests.Unfilled(manifest), func(reference string) bool {
			name, _, _ := strings.Cut(reference, ".")
			return strings.EqualFold(v.Path(deployment, name), path)
		})
	}
	for _, path := range slices.Sorted(maps.Keys(listed)) {
		if replaced := uses(running, path) && !uses(model, path); replaced {
			continue
		}
		if v.CredHub == nil {
			return errNoCredHubToAdopt
		}
		inUse, err := variables.InUse(ctx, path)
		if err != nil {
			return err
		}
		t.Secrets.AddVariable(inUse)
		newest, err := variables.Newest(ctx, path)
		if err != nil {
			return err
		}
		if !reflect.DeepEqual(inUse, []any{newest}) {
			t.note("%s has a newer version than the machines have, which any deploy would bring: deploy it first as it is", path)
		}
	}
	return nil
}

// Store gives CredHub the values that it lacked.
func (v *Vault) Store(ctx context.Context, t Transfer) error {
	return each(ctx, v, t.Lacking(), func(ctx context.Context, path string) error {
		stored, err := v.CredHub.Get(ctx, path)
		switch {
		case errors.Is(err, credhub.ErrAbsent):
			return v.CredHub.Put(ctx, path, t.lacking[path])
		case err == nil && !reflect.DeepEqual(stored, t.lacking[path].Value):
			return fmt.Errorf("%s has just been given another value, which is not overwritten", path)
		}
		return err
	})
}

// removeOnDemandLeftovers removes the BOSH configs and the secrets that the on-demand broker made for a deployment that is gone.
func (v *Vault) removeOnDemandLeftovers(ctx context.Context, rec *record.Record) error {
	if !rec.FromOnDemandBroker() {
		return nil
	}
	if v.Director.Has == nil || v.Director.DeleteConfigs == nil {
		return errors.New("its BOSH configs cannot be removed: the configuration has no director to ask")
	}
	if has, err := v.Director.Has(ctx, rec.Deployment); err != nil {
		return err
	} else if has {
		return fmt.Errorf("%w while the director has %s", ErrNeeded, rec.Deployment)
	}
	configsErr := v.Director.DeleteConfigs(ctx, rec.Deployment)
	if v.CredHub == nil {
		return configsErr
	}
	prefix := record.OnDemandSecrets(rec.ServiceID, rec.Deployment)
	paths, err := v.CredHub.Find(ctx, prefix)
	paths = slices.DeleteFunc(paths, func(path string) bool { return !strings.HasPrefix(path, prefix) }) // CredHub finds the text anywhere
	return errors.Join(configsErr, err, each(ctx, v, paths, v.CredHub.Delete))
}
