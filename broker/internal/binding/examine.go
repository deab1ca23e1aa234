package binding

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/credhub"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
)

// examinedAtOnce leaves most of the director's capacity to tenants.
const examinedAtOnce = 4

// Examine reads the variables that a bind would, and finds the instances for which it would be refused.
func (b Binder) Examine(ctx context.Context, v fleet.View) ([]assess.Finding, error) {
	if b.Vault.CredHub == nil {
		return nil, nil
	}
	list, err := v.List()
	if err != nil {
		return nil, err
	}
	findings := make([]assess.Finding, len(list.Instances))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(examinedAtOnce)
	for n, listed := range list.Instances {
		i, err := v.InstanceWithValues(listed.Record.InstanceID)
		if err != nil {
			continue // it is among git's own findings
		}
		group.Go(func() (err error) {
			findings[n], err = b.targetOf(v, i, Ref{InstanceID: i.Record.InstanceID}).examine(ctx)
			return err
		})
	}
	err = group.Wait()
	return slices.DeleteFunc(findings, func(f assess.Finding) bool { return f.Kind == "" }), err
}

// examine returns the zero Finding if all is well, or an error if a server does not answer.
func (t target) examine(ctx context.Context) (assess.Finding, error) {
	deployed := t.Vault.VariablesOf(t.Instance, t.view.Now)
	for _, name := range t.variablesAtRest() {
		_, err := deployed.Running(ctx, name)
		if errors.Is(err, secret.ErrUncertain) && t.State(t.view.Now) != lifecycle.Ready {
			continue // its failed update is the problem
		}
		if kind, advice := remedy(err, t.Record.InstanceID); kind != "" {
			fails := assess.Condition{Kind: kind, Detail: fmt.Sprintf("Binds fail: %v. %s", err, advice)}
			return assess.Finding{Deployment: t.Record.Deployment, InstanceID: t.Record.InstanceID, Condition: fails}, nil
		}
		if err != nil && !t.lacksDeployment(ctx) {
			return assess.Finding{}, fmt.Errorf("%s: %w", t.Record.Deployment, err)
		}
	}
	return assess.Finding{}, nil
}

// lacksDeployment reports whether the instance has a finding of the director's own.
func (t target) lacksDeployment(ctx context.Context) bool {
	if t.Fleet.Director.Has == nil {
		return false
	}
	has, err := t.Fleet.Director.Has(ctx, t.Record.Deployment)
	return err == nil && !has
}

// variablesAtRest lists what a bind would read from CredHub, if nothing is under way.
func (t target) variablesAtRest() []string {
	if state := t.State(t.view.Now); state != lifecycle.Ready && state != lifecycle.UpdateFailed {
		return nil
	}
	if t.Actual.Report.State == completion.InProgress || t.service == nil || t.Record.HasNestedBroker() {
		return nil
	}
	supplied, err := t.supplied(t.Running(t.view.Now))
	if err != nil {
		return nil // a model that cannot be read is among git's own findings
	}
	return FromCredHub(t.service, supplied)
}

// ScopeAdvice is what to do about secret.ErrScope.
const ScopeAdvice = "Give the broker's director.client that scope."

// remedy returns the kind of finding for a variable that cannot be told, and the way out, or "".
func remedy(err error, id string) (kind assess.Kind, advice string) {
	redeploy := fmt.Sprintf("`epoq redeploy %s`, or for all `epoq rollout start --service NAME --redeploy`. That gives every machine CredHub's newest value, so bind apps again if it differs.", id)
	switch {
	case errors.Is(err, secret.ErrScope):
		return assess.Kind(completion.MissingScope), ScopeAdvice
	case errors.Is(err, secret.ErrNoDirector):
		return assess.Credentials, "Add director to the configuration."
	case errors.Is(err, secret.ErrLost):
		return assess.Credentials, "Restore CredHub's database, or check that CredHub has the variable and run " + redeploy
	case errors.Is(err, secret.ErrUncertain):
		return assess.Credentials, "Run " + redeploy
	case errors.Is(err, credhub.ErrAbsent):
		return assess.Credentials, "If it was lost, restore it."
	}
	return "", ""
}
