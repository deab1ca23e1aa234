// Package credhub is a small CredHub client: it reads a deployment's variables,
// and shares a binding's credentials with an app. No error holds a value.
package credhub

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
)

// Get returns the current value of a credential, in JSON's types.
func (c *Client) Get(ctx context.Context, name string) (any, error) {
	var reply struct {
		Data []struct {
			Value any `json:"value"`
		} `json:"data"`
	}
	err := c.call(ctx, http.MethodGet, "/api/v1/data?"+url.Values{"name": {name}, "current": {"true"}}.Encode(), nil, &reply)
	if hasStatus(err, http.StatusNotFound) || err == nil && len(reply.Data) == 0 {
		return nil, fmt.Errorf("CredHub has no %s that this client may read: check the model's variables, credhub.director_name and the client's permissions", name)
	} else if err != nil {
		return nil, fmt.Errorf("reading %s from CredHub: %w", name, err)
	}
	return reply.Data[0].Value, nil
}

// Share stores value under name and lets actor read it. It may be repeated.
func (c *Client) Share(ctx context.Context, name string, value map[string]any, actor string) error {
	err := c.call(ctx, http.MethodPut, "/api/v1/data", map[string]any{"name": name, "type": "json", "value": value}, nil)
	if err != nil {
		return fmt.Errorf("storing %s in CredHub: %w", name, err)
	}
	err = c.call(ctx, http.MethodPost, "/api/v2/permissions", map[string]any{"path": name, "actor": actor, "operations": []string{"read"}}, nil)
	if err != nil && !hasStatus(err, http.StatusConflict) {
		return fmt.Errorf("granting access to %s in CredHub: %w", name, err)
	}
	return nil
}

// Withdraw undoes Share, or as much of it as was done. It may be repeated.
func (c *Client) Withdraw(ctx context.Context, name, actor string) error {
	var permission struct {
		UUID string `json:"uuid"`
	}
	err := c.call(ctx, http.MethodGet, "/api/v2/permissions?"+url.Values{"path": {name}, "actor": {actor}}.Encode(), nil, &permission)
	if err == nil {
		err = c.call(ctx, http.MethodDelete, "/api/v2/permissions/"+url.PathEscape(permission.UUID), nil, nil)
	}
	if err == nil || hasStatus(err, http.StatusNotFound) {
		err = c.call(ctx, http.MethodDelete, "/api/v1/data?"+url.Values{"name": {name}}.Encode(), nil, nil)
	}
	if err != nil && !hasStatus(err, http.StatusNotFound) {
		return fmt.Errorf("removing %s from CredHub: %w", name, err)
	}
	return nil
}

type statusError int

func (e statusError) Error() string {
	return fmt.Sprintf("answered %d %s", int(e), http.StatusText(int(e)))
}

func hasStatus(err error, status int) bool { return errors.Is(err, statusError(status)) }
