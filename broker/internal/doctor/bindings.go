package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/binding"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/internal/status"
	"github.com/epoq-broker/epoq/completion"
)

// ExamineBindings asks the director and CredHub what a bind would, and changes nothing.
func (d Doctor) ExamineBindings(ctx context.Context) ([]status.Finding, error) {
	v, err := d.Fleet.Fresh(ctx)
	if err != nil {
		return nil, err
	}
	catalog, err := v.Catalog()
	if err != nil {
		return nil, err
	}
	err = d.Checker.Scopes(ctx, v, catalog.Services)
	if errors.Is(err, secret.ErrScope) {
		return []status.Finding{{Kind: assess.Kind(completion.MissingScope), Problem: fmt.Sprintf("Binds fail: %v. %s", err, binding.ScopeAdvice)}}, nil
	}
	if err != nil {
		return nil, err
	}
	return d.Checker.Bindings.Examine(ctx, v)
}
