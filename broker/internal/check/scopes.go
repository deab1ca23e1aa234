package check

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/templates/service"
)

// Scopes asks for the director's scopes only if some service's bindings need them.
func (k Checker) Scopes(ctx context.Context, v fleet.View, services []*service.Service) error {
	if !slices.ContainsFunc(services, func(svc *service.Service) bool { return readsVariables(v, svc) }) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, fleet.ReadTimeout)
	defer cancel()
	return k.Bindings.Vault.Director.CheckScopes(ctx)
}

// scopeDoubt is Scopes for a check, which must also work where the director cannot be reached.
func (k Checker) scopeDoubt(ctx context.Context, v fleet.View, services []*service.Service) error {
	err := k.Scopes(ctx, v, services)
	if errors.Is(err, secret.ErrScope) {
		return fmt.Errorf("bindings will be refused: %w: give director.client that scope", err)
	}
	if err != nil {
		k.Fleet.Log.Warn("the scopes that bindings need at the director were not checked", "error", err)
	}
	return nil
}
