package cloudcontroller

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"golang.org/x/oauth2"

	"github.com/epoq-broker/epoq/broker/internal/outbound"
)

// The calls in this file are for a dashboard's users, and need no client of Epoq's own.

// A DashboardClient is the UAA client that Cloud Controller has made from a catalog's dashboard_client.
type DashboardClient struct{ ID, Secret, RedirectURI string }

// A User has logged in at the foundation's UAA.
type User struct {
	ID    string        `json:"user_id"`
	Name  string        `json:"user_name"`
	Token *oauth2.Token `json:"-"`
}

// A UAAError says that the login server or UAA has failed, and not Cloud Controller.
type UAAError struct{ error }

// ErrTokenRefused says that a user's token has expired or was revoked, and ErrScope
// that the user did not let the dashboard ask for their permissions.
var (
	ErrTokenRefused = errors.New("the user's token is refused")
	ErrScope        = errors.New("the user's token lacks the scope cloud_controller_service_permissions.read")
)

func (d DashboardClient) config(endpoint oauth2.Endpoint) *oauth2.Config {
	return &oauth2.Config{
		ClientID: d.ID, ClientSecret: d.Secret, RedirectURL: d.RedirectURI, Endpoint: endpoint,
		Scopes: []string{"openid", "cloud_controller_service_permissions.read"},
	}
}

// Host is the API's, by which users know their foundation.
func (c *Client) Host() string {
	api, _ := url.Parse(c.api.URL) // New has parsed it
	return api.Host
}

// LoginURL returns where a browser is to be sent for an authorization code. It
// first asks after UAA, since a browser that finds it down can only show a router's error.
func (c *Client) LoginURL(ctx context.Context, d DashboardClient, state, verifier string) (string, error) {
	servers, err := c.servers(ctx)
	if err != nil {
		return "", err
	}
	login, uaa := servers["login"].Href, servers["uaa"].Href
	if !outbound.Private(login) || !outbound.Private(uaa) {
		return "", fmt.Errorf("%s names no https address for login and uaa", c.api.URL)
	}
	if _, err := c.at(uaa).Send(ctx, nil, http.MethodGet, "/info", nil, nil); err != nil {
		return "", UAAError{err}
	}
	return d.config(oauth2.Endpoint{AuthURL: login + "/oauth/authorize"}).AuthCodeURL(state, oauth2.S256ChallengeOption(verifier)), nil
}

// at returns another of the foundation's servers.
func (c *Client) at(server string) outbound.API { return outbound.API{HTTP: c.api.HTTP, URL: server} }

// Redeem returns the user to whom UAA gave an authorization code.
func (c *Client) Redeem(ctx context.Context, d DashboardClient, code, verifier string) (user User, err error) {
	uaa, err := c.findUAA(ctx)
	if err != nil {
		return User{}, err
	}
	config := d.config(oauth2.Endpoint{TokenURL: uaa + "/oauth/token", AuthStyle: oauth2.AuthStyleInHeader})
	if user.Token, err = config.Exchange(c.api.TokenContext(ctx), code, oauth2.VerifierOption(verifier)); err != nil {
		return User{}, UAAError{outbound.TokenError(err, config.Endpoint.TokenURL, "if dashboard.client_secret has changed, run `cf update-service-broker`")}
	}
	if _, err := c.at(uaa).Send(ctx, user.Token, http.MethodGet, "/userinfo", nil, &user); err != nil {
		return User{}, UAAError{err}
	}
	if user.ID == "" {
		return User{}, UAAError{fmt.Errorf("%s/userinfo names no user_id", uaa)}
	}
	return user, nil
}

// Permissions are what a user may do with a service instance.
type Permissions struct {
	Read   bool `json:"read"`
	Manage bool `json:"manage"`
}

// Permissions are none for an instance that Cloud Controller does not have.
func (c *Client) Permissions(ctx context.Context, accessToken, guid string) (p Permissions, err error) {
	_, err = c.api.Send(ctx, &oauth2.Token{AccessToken: accessToken}, http.MethodGet, "/v3/service_instances/"+url.PathEscape(guid)+"/permissions", nil, &p)
	switch refusal, _ := errors.AsType[*outbound.StatusError](err); {
	case refusal == nil || refusal.Reason == "": // a router's 404 has none
		return p, err
	case refusal.Status == http.StatusNotFound:
		return Permissions{}, nil
	case refusal.Status == http.StatusUnauthorized:
		return Permissions{}, ErrTokenRefused
	case refusal.Status == http.StatusForbidden:
		return Permissions{}, ErrScope
	}
	return Permissions{}, err
}
