package adoption

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/broker/internal/render"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// compare matches the model with the running manifest twice: with its parameters
// left open, to find them, and then as it would be deployed. What differs goes into Reasons.
func (d *deployment) compare(ctx context.Context) (secret.Transfer, error) {
	req := &d.adoption.Request
	if d.instance.OverridesErr != nil {
		return secret.Transfer{}, d.instance.OverridesErr
	}
	values := d.service.AtVersion(record.Values{PlanID: req.PlanID, Name: req.Name, Overrides: d.instance.Overrides}, d.service.Plan(req.PlanID).Version())
	model, err := d.view.Reader.Model(d.view.Templates, d.view.Models, d.service, values)
	if err != nil {
		return secret.Transfer{}, err
	}
	open, err := render.WithOpenParameters(model, &record.Record{
		InstanceID: d.InstanceID, Deployment: d.Deployment, ServiceID: req.ServiceID, Director: d.Director,
		Platform: req.Platform, Organization: req.Organization, Space: req.Space, Desired: values,
	})
	if err != nil {
		return secret.Transfer{}, err
	}
	found, err := d.vault.PlanTransfer(ctx, d.Deployment, open, d.running)
	if err != nil {
		return found, err
	}
	d.describe(found.Match)
	if d.Reasons = found.Differences; len(d.Reasons) > 0 {
		return found, nil
	}
	schemas, _ := d.service.SchemasFor(values)
	if req.Parameters, err = parametersOf(found.Match, schemas.Instance.Create); err != nil {
		return found, err
	}
	if err := d.judgeParameters(found, values); err != nil {
		return found, err
	}
	return d.compareAsDeployed(ctx, model)
}

func (d *deployment) compareAsDeployed(ctx context.Context, model *templates.Model) (secret.Transfer, error) {
	decision, err := d.adoption.Draft(d.view, d.instance, d.service)
	if err != nil {
		return secret.Transfer{}, err
	}
	_, manifest, err := render.Prepare(model, decision.Record, d.Fleet.Deployer)
	if err != nil {
		return secret.Transfer{}, err
	}
	transfer, err := d.vault.PlanTransfer(ctx, d.Deployment, manifest, d.running)
	d.Reasons = transfer.Differences
	return transfer, err
}

// describe notes what was recovered.
func (d *deployment) describe(m manifests.Match) {
	d.Variables = slices.Sorted(maps.Keys(m.Variables))
	for _, name := range d.Variables {
		if m.Variables[name].InClear {
			d.adoption.Found.InClear = append(d.adoption.Found.InClear, name)
		}
	}
	d.Parameters = parameterNames(m)
	if m.OtherUpdateBlock {
		d.Notes = append(d.Notes, "it gets the model's update block")
	}
}

// parameterNames returns the dotted names of those that were recovered. ((parameters)) stands for each of its keys.
func parameterNames(m manifests.Match) (names []string) {
	for reference, recovered := range m.Parameters {
		if name, isPart := strings.CutPrefix(reference, "parameters."); isPart {
			names = append(names, name)
			continue
		}
		var whole map[string]json.RawMessage
		_ = json.Unmarshal(recovered.Value, &whole) // parametersOf refuses what is no map
		names = slices.AppendSeq(names, maps.Keys(whole))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

var integer = regexp.MustCompile(`^"(0|-?[1-9]\d{0,17})"$`)

// parametersOf takes digits within a text for a number, unless the schema wants a text.
func parametersOf(m manifests.Match, schema service.Schema) (map[string]any, error) {
	parameters := map[string]any{}
	for _, reference := range slices.Sorted(maps.Keys(m.Parameters)) {
		recovered := m.Parameters[reference]
		var value any
		if err := params.Decode(recovered.Value, &value); err != nil {
			return nil, err
		}
		name, isPart := strings.CutPrefix(reference, "parameters.")
		if !isPart {
			whole, isObject := value.(map[string]any)
			if !isObject {
				return nil, fmt.Errorf("%s is no map there, so it cannot be ((parameters))", recovered.Path)
			}
			parameters = whole
			continue
		}
		if digits := integer.FindSubmatch(recovered.Value); recovered.InText && digits != nil {
			accepts := func(value any) bool { return schema.ValidatePart(params.Set(map[string]any{}, name, value)) == nil }
			if number := json.Number(digits[1]); accepts(number) || !accepts(value) {
				value = number
			}
		}
		parameters = params.Set(parameters, name, value)
	}
	text, err := json.Marshal(parameters)
	if err != nil {
		return nil, err
	}
	if parameters, err = params.Parse(text); err != nil {
		return nil, err
	}
	return parameters, params.Rules{}.Check(parameters)
}

// judgeParameters refuses one that would take a password into git, and shows the values that can be none.
func (d *deployment) judgeParameters(found secret.Transfer, values record.Values) error {
	all := d.adoption.Request.Parameters
	public := params.MapSecrets(all, d.service.SecretPaths(all, values), func(_ string, value any) any {
		found.Secrets.AddVariable(value)
		return nil
	})
	if !params.Equal(all, public) && d.vault.CredHub == nil {
		return secret.ErrNoCredHub
	}
	var errs []error
	for n, name := range d.Parameters {
		value, inGit := params.At(public, name)
		if !inGit { // a key of ((parameters)) may have dots of its own
			value, inGit = public[name]
		}
		recovered, isNamed := found.Parameters["parameters."+name]
		if !isNamed {
			recovered.Path = found.Parameters["parameters"].Path + "/" + name
		}
		suspect := recovered.FromCredHub || service.CouldBePassword(path.Base(recovered.Path), value) || found.Secrets.Finds(params.Spell(value), "")
		if inGit && suspect && !slices.Contains(d.service.PublicParameters, name) {
			errs = append(errs, fmt.Errorf("the parameter %s would be in git, and %s may hold a secret: list it under secret_parameters, or under public_parameters if it is none", name, recovered.Path))
			continue
		}
		switch value.(type) {
		case json.Number, bool:
			d.Parameters[n] = fmt.Sprintf("%s=%v", name, value)
		}
	}
	return errors.Join(errs...)
}
