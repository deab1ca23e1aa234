package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/assess"
	"github.com/epoq-broker/epoq/broker/internal/binding"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/status"
	"github.com/epoq-broker/epoq/broker/internal/variables"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/service"
)

// ExamineBindings asks the director and CredHub what a bind would, and changes nothing.
func (in Inspector) ExamineBindings(ctx context.Context) ([]status.Finding, error) {
	v, err := in.Fleet.Fresh(ctx)
	if err != nil {
		return nil, err
	}
	catalog, err := v.Catalog()
	if err != nil {
		return nil, err
	}
	err = in.checkScopes(ctx, v, catalog.Services)
	if errors.Is(err, variables.ErrScope) {
		return []status.Finding{{Kind: assess.Kind(completion.MissingScope), Problem: fmt.Sprintf("Binds fail: %v. %s", err, binding.ScopeAdvice)}}, nil
	}
	if err != nil {
		return nil, err
	}
	return in.Bindings.Examine(ctx, v)
}

// checkScopes asks for the director's scopes only if some service's bindings need them.
func (in Inspector) checkScopes(ctx context.Context, v fleet.View, services []*service.Service) error {
	if !slices.ContainsFunc(services, func(svc *service.Service) bool { return !svc.Hosted() && readsVariables(v, svc) }) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, fleet.ReadTimeout)
	defer cancel()
	return in.Bindings.Variables.Director.CheckScopes(ctx)
}

// scopeDoubt is checkScopes for a check, which must also work where the director cannot be reached.
func (in Inspector) scopeDoubt(ctx context.Context, v fleet.View, services []*service.Service) error {
	err := in.checkScopes(ctx, v, services)
	if errors.Is(err, variables.ErrScope) {
		return fmt.Errorf("bindings will be refused: %w: give director.client that scope", err)
	}
	if err != nil {
		in.Fleet.Log.Warn("the scopes that bindings need at the director were not checked", "error", err)
	}
	return nil
}
