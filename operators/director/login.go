package director

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
)

// login is the Authorization header that all requests share.
type login struct {
	client, secret string

	// lock guards the fields below. Unlike a mutex, it lets a caller give up
	// while another waits for a slow UAA.
	lock    *semaphore.Weighted
	header  string
	renewAt time.Time // zero if the header is good until it is rejected
}

// authorization returns a header to send. It logs in again if the current one
// is about to expire or is the one just rejected, so many callers who were
// rejected together cause one grant.
func (c *Client) authorization(ctx context.Context, rejected string) (string, error) {
	l := &c.login
	if err := l.lock.Acquire(ctx, 1); err != nil {
		return "", unavailable("%w", err)
	}
	defer l.lock.Release(1)
	fresh := l.renewAt.IsZero() || time.Now().Before(l.renewAt)
	if l.header != "" && l.header != rejected && fresh {
		return l.header, nil
	}
	if _, err := c.logIn(ctx); err != nil {
		return "", err
	}
	return l.header, nil
}

// logIn replaces the header and returns its scopes, which are nil with basic
// authentication. The caller holds the login's lock.
func (c *Client) logIn(ctx context.Context) (scopes []string, err error) {
	// Asking every time lets an operator move the director to UAA, or move its
	// UAA, without restarting us.
	in, _, err := c.info(ctx)
	if err != nil {
		return nil, err
	}
	l := &c.login
	switch in.Auth.Type {
	case "basic":
		l.header = "Basic " + base64.StdEncoding.EncodeToString([]byte(l.client+":"+l.secret))
		l.renewAt = time.Time{}
		return nil, nil
	case "uaa":
		asked := time.Now()
		uaaURL, _ := in.Auth.Options["url"].(string)
		granted, err := c.grant(ctx, uaaURL)
		if err != nil {
			return nil, err
		}
		l.header, l.renewAt = "Bearer "+granted.value, time.Time{}
		if granted.lifetime > 0 {
			l.renewAt = asked.Add(granted.lifetime / 4 * 3)
		}
		return granted.scopes, nil
	}
	return nil, fmt.Errorf("%w: the director wants %q authentication, and only basic and uaa are supported",
		ErrUnauthorized, in.Auth.Type)
}

type token struct {
	value    string
	lifetime time.Duration // 0 if UAA does not state one
	scopes   []string
}

// grant asks UAA for a token.
func (c *Client) grant(ctx context.Context, uaaURL string) (token, error) {
	if u, err := url.Parse(uaaURL); err != nil || u.Scheme != "https" || u.Host == "" {
		return token{}, unavailable("the director names a UAA that has no https URL, so the secret was not sent")
	}
	d := &doer{ctx: ctx, send: func(req *http.Request) (response, error) {
		req.Header.Set("X-CF-ENCODED-CREDENTIALS", "true") // or UAA's compatibility mode would not decode them
		return c.send(req)
	}}
	granted, err := c.uaaClient(d, strings.TrimRight(uaaURL, "/")).ClientCredentialsGrant()
	if !d.answered() {
		return token{}, d.typedError(err)
	}
	status := d.response.StatusCode
	if status == http.StatusUnauthorized || status == http.StatusBadRequest {
		return token{}, fmt.Errorf("%w: UAA gave no token (status %d); check client and client_secret, and that the client has the client_credentials grant",
			ErrUnauthorized, status)
	}
	var rest struct { // which bosh-cli's TokenResp leaves out
		Seconds int    `json:"expires_in"`
		Scope   string `json:"scope"`
	}
	if err != nil || granted.AccessToken == "" || json.Unmarshal(d.response.body, &rest) != nil {
		return token{}, unavailable("UAA answered with status %d and no token", status)
	}
	return token{
		value:    granted.AccessToken,
		lifetime: time.Duration(rest.Seconds) * time.Second,
		scopes:   tokenScopes(granted.AccessToken, rest.Scope),
	}, nil
}
