package director

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
)

// ScopeError means that the director accepted the login, but the client lacks a
// scope for the request. It is an [ErrUnauthorized].
type ScopeError struct {
	// Scopes are those that the director asks for. Any one of them is enough.
	Scopes []string
}

func (e *ScopeError) Error() string {
	return fmt.Sprintf("%v: the client needs one of the scopes %s", ErrUnauthorized, strings.Join(e.Scopes, ", "))
}

// Unwrap returns [ErrUnauthorized].
func (e *ScopeError) Unwrap() error { return ErrUnauthorized }

// Needs returns Scopes, for a caller that cannot name this type.
func (e *ScopeError) Needs() []string { return e.Scopes }

// unauthorized returns the error for the description in a director's 401.
func unauthorized(description string) error {
	for _, prefix := range []string{
		"Require one of the scopes: ",
		"One of the following scopes is required to access this task: ",
	} {
		if list, found := strings.CutPrefix(description, prefix); found {
			return &ScopeError{Scopes: strings.Split(list, ", ")}
		}
	}
	return fmt.Errorf("%w: %s", ErrUnauthorized, description)
}

// Scopes returns the scopes in the client's UAA token. It gets a new token, so
// that a scope granted since the last one shows.
//
// The result is nil only with basic authentication, where the director does not
// tell a user's scopes and the password is not tested.
func (c *Client) Scopes(ctx context.Context) (scopes []string, err error) {
	defer func() { err = while(err, "read the client's scopes") }()
	if err := c.login.lock.Acquire(ctx, 1); err != nil {
		return nil, unavailable("%w", err)
	}
	defer c.login.lock.Release(1)
	return c.logIn(ctx)
}

// tokenScopes returns the scope claim of a JWT, which is what the director
// reads. For a token without one it returns the scopes that UAA listed beside it.
func tokenScopes(token, listed string) []string {
	var claims struct {
		Scope []string `json:"scope"`
	}
	if parts := strings.Split(token, "."); len(parts) == 3 {
		payload, err := base64.RawURLEncoding.DecodeString(parts[1])
		if err == nil && json.Unmarshal(payload, &claims) == nil && claims.Scope != nil {
			return claims.Scope
		}
	}
	return append([]string{}, strings.Fields(listed)...)
}
