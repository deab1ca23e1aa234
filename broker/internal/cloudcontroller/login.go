package cloudcontroller

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

type link struct {
	Href string `json:"href"`
}

// server returns the address that the API's root gives for one of the foundation's servers, such as "uaa".
func (c *Client) server(ctx context.Context, name string) (string, error) {
	var root struct {
		Links map[string]link `json:"links"`
	}
	if _, err := c.send(ctx, nil, http.MethodGet, "/", nil, &root); err != nil {
		return "", err
	}
	address := root.Links[name].Href
	if !strings.HasPrefix(address, "https://") {
		return "", fmt.Errorf("%s names no https address for %s", c.api, name)
	}
	return strings.TrimSuffix(address, "/"), nil
}

func (c *Client) login(ctx context.Context) (*oauth2.Token, error) {
	uaa, err := c.server(ctx, "uaa")
	if err != nil {
		return nil, err
	}
	config := clientcredentials.Config{ClientID: c.id, ClientSecret: c.secret, TokenURL: uaa + "/oauth/token", AuthStyle: oauth2.AuthStyleInHeader}
	token, err := config.Token(c.tokenContext(ctx))
	// The library's text has the answer's body, in which a proxy may repeat the request.
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		err = fmt.Errorf("%s answered %d", config.TokenURL, refused.Response.StatusCode)
		if refused.Response.StatusCode == http.StatusUnauthorized {
			err = fmt.Errorf("%w; check client and client_secret", err)
		}
	}
	return token, err
}

// tokenContext gives the oauth2 package its HTTP client.
func (c *Client) tokenContext(ctx context.Context) context.Context {
	client := *c.http
	client.Transport = encodedCredentials{client.Transport}
	return context.WithValue(ctx, oauth2.HTTPClient, &client)
}

// encodedCredentials tells UAA that the oauth2 package escapes a client's Basic
// credentials. In its compatibility mode UAA would not decode them otherwise.
type encodedCredentials struct{ http.RoundTripper }

func (t encodedCredentials) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("X-CF-ENCODED-CREDENTIALS", "true")
	return t.RoundTripper.RoundTrip(r)
}
