package director

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/cloudfoundry/bosh-cli/v7/uaa"
	"github.com/cloudfoundry/bosh-utils/httpclient"
)

// login is the Authorization header that all requests share.
type login struct {
	client, secret string

	// turn guards the fields below. Unlike a mutex, it lets a caller give up
	// while another waits for a slow UAA.
	turn    chan struct{}
	header  string
	renewAt time.Time // zero if the header is good until it is rejected
}

// authorization returns a header to send. It logs in again if the current one
// is about to expire or is the one just rejected, so many callers who were
// rejected together cause one grant.
func (c *Client) authorization(ctx context.Context, rejected string) (string, error) {
	l := &c.login
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return "", unavailable("%w", ctx.Err())
	}
	if l.header != "" && l.header != rejected && (l.renewAt.IsZero() || time.Now().Before(l.renewAt)) {
		return l.header, nil
	}

	// Asking every time lets an operator move the director to UAA, or move its
	// UAA, without restarting us.
	in, err := c.info(ctx)
	if err != nil {
		return "", err
	}
	switch in.Authentication.Type {
	case "basic":
		l.header = "Basic " + base64.StdEncoding.EncodeToString([]byte(l.client+":"+l.secret))
		l.renewAt = time.Time{}
	case "uaa":
		asked := time.Now()
		t, err := c.grant(ctx, in.Authentication.Options.URL)
		if err != nil {
			return "", err
		}
		l.header, l.renewAt = "Bearer "+t.Value, time.Time{}
		if t.Seconds > 0 {
			l.renewAt = asked.Add(time.Duration(t.Seconds) * time.Second / 4 * 3)
		}
	default:
		return "", fmt.Errorf("%w: the director wants %q authentication, and only basic and uaa are supported",
			ErrUnauthorized, in.Authentication.Type)
	}
	return l.header, nil
}

type token struct {
	Value   string `json:"access_token"`
	Seconds int    `json:"expires_in"`
}

func (c *Client) grant(ctx context.Context, uaaURL string) (token, error) {
	var t token
	if u, err := url.Parse(uaaURL); err != nil || u.Scheme != "https" || u.Host == "" {
		return t, unavailable("the director names a UAA that has no https URL, so the secret was not sent")
	}
	e, log := &exchange{ctx: ctx, client: c.http}, silent()
	_, err := uaa.NewClient(strings.TrimRight(uaaURL, "/"), c.login.client, c.login.secret, httpclient.NewHTTPClient(e, log), log).
		ClientCredentialsGrant()
	res, err := e.outcome(err)
	switch {
	case err != nil:
		return t, err
	case res.status == http.StatusUnauthorized || res.status == http.StatusBadRequest:
		return t, fmt.Errorf("%w: UAA gave no token (status %d); check client and client_secret, and that the client has the client_credentials grant",
			ErrUnauthorized, res.status)
	case res.decode(&t) != nil || t.Value == "":
		return t, unavailable("UAA answered with status %d and no token", res.status)
	}
	return t, nil
}
