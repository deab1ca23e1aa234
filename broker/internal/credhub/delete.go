package credhub

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/epoq-broker/epoq/broker/internal/outbound"
)

// CredHub answers 404 both for what is gone and for what the client may not read or
// delete. So a thing counts as gone only once CredHub has carried out a delete there.

// Delete removes every version of a credential. It may be repeated.
func (c *Client) Delete(ctx context.Context, name string) error {
	err := c.delete(ctx, name)
	if outbound.HasStatus(err, http.StatusNotFound) {
		err = c.confirmGone(ctx, name)
	}
	if err != nil {
		return fmt.Errorf("removing %s from CredHub: %w", name, err)
	}
	return nil
}

func (c *Client) delete(ctx context.Context, name string) error {
	_, err := c.api.Call(ctx, http.MethodDelete, "/api/v1/data?"+url.Values{"name": {name}}.Encode(), nil, nil)
	return err
}

// confirmGone tells whether a delete got 404 because there was nothing to delete.
func (c *Client) confirmGone(ctx context.Context, name string) error {
	_, err := c.Get(ctx, name)
	if err == nil {
		return errors.New("it is still there: give the client the permission to delete it")
	}
	if !errors.Is(err, ErrAbsent) {
		return err
	}
	// It may be hidden too. Once something is stored there, a delete that is allowed cannot get 404.
	if err = c.Set(ctx, name, map[string]any{"deleted": true}); err == nil {
		err = c.delete(ctx, name)
	}
	if err != nil {
		return fmt.Errorf("it may still be there: check that the client may read, write and delete it: %w", err)
	}
	return nil
}

// Withdraw undoes Share, or as much of it as was done. It may be repeated.
func (c *Client) Withdraw(ctx context.Context, name, actor string) error {
	if err := c.Delete(ctx, name); err != nil {
		return err
	}
	if err := c.revoke(ctx, name, actor); err != nil {
		return fmt.Errorf("withdrawing access to %s in CredHub, which needs the permissions read_acl and write_acl: %w", name, err)
	}
	return nil
}

// revoke removes a permission on a name that has no credential.
func (c *Client) revoke(ctx context.Context, name, actor string) error {
	var found permission
	_, err := c.api.Call(ctx, http.MethodGet, "/api/v2/permissions?"+url.Values{"path": {name}, "actor": {actor}}.Encode(), nil, &found)
	if outbound.HasStatus(err, http.StatusNotFound) {
		found, err = c.grant(ctx, name, actor) // which is refused if a hidden one exists
	}
	if err != nil {
		return err
	}
	_, err = c.api.Call(ctx, http.MethodDelete, "/api/v2/permissions/"+url.PathEscape(found.UUID), nil, nil)
	return err
}
