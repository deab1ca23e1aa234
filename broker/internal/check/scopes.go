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

// Scopes asks for a director's scopes only if some service's bindings need them.
func Scopes(ctx context.Context, v fleet.View, services []*service.Service, director *fleet.Director) error {
	if !slices.ContainsFunc(services, func(svc *service.Service) bool { return readsVariables(v, svc) }) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, fleet.ReadTimeout)
	defer cancel()
	return secret.CheckScopes(ctx, director)
}

// scopeDoubt is Scopes for a check, which must also work where a director cannot be reached.
func (k Checker) scopeDoubt(ctx context.Context, v fleet.View, services []*service.Service) (doubts error) {
	for _, director := range k.Fleet.Directors {
		err := k.Fleet.At(director, Scopes(ctx, v, services, director))
		if errors.Is(err, secret.ErrScope) {
			doubts = errors.Join(doubts, fmt.Errorf("bindings will be refused: %w: give director.client that scope", err))
		} else if err != nil {
			k.Fleet.Log.Warn("the scopes that bindings need at the director were not checked", "error", err)
		}
	}
	return doubts
}
