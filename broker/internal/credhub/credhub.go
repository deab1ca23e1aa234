// Package credhub is a small CredHub client: it reads and writes a deployment's
// variables, and shares a binding's credentials with an app. No error holds a value.
package credhub

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/outbound"
	"github.com/epoq-broker/epoq/broker/internal/params"
)

// ErrAbsent says that CredHub lacks a credential, or hides it from the client.
var ErrAbsent = errors.New("CredHub has no such credential that this client may read")

// A Client talks to one CredHub as a UAA client. It is safe for concurrent use.
type Client struct{ api *outbound.Session }

// New returns a client without using the network. An error is an *outbound.OptionError.
func New(address, id, secret string, route outbound.Route) (*Client, error) {
	if outbound.Scheme(address) != "https" {
		return nil, &outbound.OptionError{Key: "url", Problem: "must start with https://, and have no login or query"}
	}
	client, err := outbound.Client(route)
	if err != nil {
		return nil, err
	}
	c := &Client{}
	c.api = &outbound.Session{API: outbound.API{HTTP: client, URL: strings.TrimSuffix(address, "/")}, ClientID: id, Secret: secret, FindUAA: c.findUAA}
	return c, nil
}

func (c *Client) findUAA(ctx context.Context) (string, error) {
	var info struct {
		AuthServer struct {
			URL string `json:"url"`
		} `json:"auth-server"`
	}
	if _, err := c.api.Send(ctx, nil, http.MethodGet, "/info", nil, &info); err != nil {
		return "", err
	}
	if outbound.Scheme(info.AuthServer.URL) != "https" {
		return "", fmt.Errorf("%s/info names no https UAA", c.api.URL)
	}
	return strings.TrimSuffix(info.AuthServer.URL, "/"), nil
}

// A Version is one value that a credential has had, in JSON's types.
type Version struct {
	// Type is "password", "user", "certificate", "rsa", "ssh", "value" or "json".
	Type    string    `json:"type"`
	Value   any       `json:"value"`
	Created time.Time `json:"version_created_at"`
}

// UnmarshalJSON keeps every digit of the numbers in the value.
func (v *Version) UnmarshalJSON(data []byte) error {
	type fields Version
	return params.Decode(data, (*fields)(v))
}

// Get returns the newest value of a credential.
func (c *Client) Get(ctx context.Context, name string) (any, error) {
	versions, err := c.read(ctx, url.Values{"name": {name}, "current": {"true"}})
	if err != nil {
		return nil, err
	}
	return versions[0].Value, nil
}

// Versions returns every version of a credential, and at least one.
func (c *Client) Versions(ctx context.Context, name string) ([]Version, error) {
	return c.read(ctx, url.Values{"name": {name}})
}

func (c *Client) read(ctx context.Context, query url.Values) ([]Version, error) {
	var reply struct {
		Data []Version `json:"data"`
	}
	_, err := c.api.Call(ctx, http.MethodGet, "/api/v1/data?"+query.Encode(), nil, &reply)
	if outbound.HasStatus(err, http.StatusNotFound) || err == nil && len(reply.Data) == 0 {
		return nil, fmt.Errorf("%s: %w: check the model's variables, credhub.director_name and the client's permissions", query.Get("name"), ErrAbsent)
	} else if err != nil {
		return nil, fmt.Errorf("reading %s from CredHub: %w", query.Get("name"), err)
	}
	return reply.Data, nil
}

// Version returns the version of a credential that has an id.
func (c *Client) Version(ctx context.Context, id string) (version Version, err error) {
	_, err = c.api.Call(ctx, http.MethodGet, "/api/v1/data/"+url.PathEscape(id), nil, &version)
	if outbound.HasStatus(err, http.StatusNotFound) {
		err = ErrAbsent
	}
	if err != nil {
		err = fmt.Errorf("reading the version %s from CredHub: %w", id, err)
	}
	return version, err
}

// Find returns the names that contain a text.
func (c *Client) Find(ctx context.Context, text string) (names []string, err error) {
	var reply struct {
		Credentials []struct {
			Name string `json:"name"`
		} `json:"credentials"`
	}
	if _, err := c.api.Call(ctx, http.MethodGet, "/api/v1/data?"+url.Values{"name-like": {text}}.Encode(), nil, &reply); err != nil {
		return nil, fmt.Errorf("listing credentials in CredHub: %w", err)
	}
	for _, credential := range reply.Credentials {
		names = append(names, credential.Name)
	}
	return names, nil
}

// Set stores a JSON object under a name.
func (c *Client) Set(ctx context.Context, name string, value map[string]any) error {
	return c.Put(ctx, name, Version{Type: "json", Value: value})
}

// Put stores a value of any type under a name.
func (c *Client) Put(ctx context.Context, name string, v Version) error {
	if _, err := c.api.Call(ctx, http.MethodPut, "/api/v1/data", map[string]any{"name": name, "type": v.Type, "value": v.Value}, nil); err != nil {
		return fmt.Errorf("storing %s in CredHub: %w", name, err)
	}
	return nil
}

// Password returns the password of a name, which CredHub generates if it has none. All who ask at once get the same.
func (c *Client) Password(ctx context.Context, name string) (string, error) {
	var reply struct {
		Value string `json:"value"`
	}
	request := map[string]any{"name": name, "type": "password", "mode": "no-overwrite", "parameters": map[string]int{"length": 32}}
	if _, err := c.api.Call(ctx, http.MethodPost, "/api/v1/data", request, &reply); err != nil {
		return "", fmt.Errorf("generating %s in CredHub: %w", name, err)
	}
	if reply.Value == "" {
		return "", fmt.Errorf("generating %s in CredHub: the answer has no value", name)
	}
	return reply.Value, nil
}

// Share stores value under name and lets actor read it. It may be repeated.
func (c *Client) Share(ctx context.Context, name string, value map[string]any, actor string) error {
	if err := c.Set(ctx, name, value); err != nil {
		return err
	}
	if _, err := c.grant(ctx, name, actor); err != nil && !outbound.HasStatus(err, http.StatusConflict) {
		return fmt.Errorf("granting access to %s in CredHub: %w", name, err)
	}
	return nil
}

type permission struct {
	UUID string `json:"uuid"`
}

func (c *Client) grant(ctx context.Context, name, actor string) (granted permission, err error) {
	_, err = c.api.Call(ctx, http.MethodPost, "/api/v2/permissions", map[string]any{"path": name, "actor": actor, "operations": []string{"read"}}, &granted)
	return granted, err
}
