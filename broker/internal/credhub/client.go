package credhub

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/epoq-broker/epoq/broker/internal/trust"
)

// maxReply has room for the names of about 100,000 credentials.
const maxReply = 16 << 20

// A Client talks to one CredHub as a UAA client. It is safe for concurrent use.
type Client struct {
	http       *http.Client
	url        string
	id, secret string
	token      atomic.Pointer[string]
}

// New returns a client without using the network. An error is a *trust.OptionError.
func New(address, id, secret string, route trust.Route) (*Client, error) {
	if !isHTTPS(address) {
		return nil, &trust.OptionError{Key: "url", Problem: "must start with https://"}
	}
	client, err := trust.Client(route)
	if err != nil {
		return nil, err
	}
	return &Client{http: client, url: strings.TrimSuffix(address, "/"), id: id, secret: secret}, nil
}

func isHTTPS(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Scheme == "https" && u.Host != ""
}

// call makes a request, with a new token if the one in hand is refused.
// reply is a pointer for encoding/json, or nil.
func (c *Client) call(ctx context.Context, method, path string, body map[string]any, reply any) error {
	var data []byte
	var err error
	if body != nil {
		if data, err = json.Marshal(body); err != nil {
			return err
		}
	}
	send := func(token string) error {
		return c.do(ctx, method, c.url+path, data, reply, func(r *http.Request) {
			r.Header.Set("Content-Type", "application/json")
			r.Header.Set("Authorization", "Bearer "+token)
		})
	}
	if token := c.token.Load(); token != nil {
		if err := send(*token); !hasStatus(err, http.StatusUnauthorized) {
			return err
		}
	}
	token, err := c.login(ctx)
	if err != nil {
		// As text: a 404 here must not pass for an absent credential.
		return errors.New("logging in: " + err.Error())
	}
	c.token.Store(&token)
	return send(token)
}

func (c *Client) login(ctx context.Context) (string, error) {
	var info struct {
		AuthServer struct {
			URL string `json:"url"`
		} `json:"auth-server"`
	}
	if err := c.do(ctx, http.MethodGet, c.url+"/info", nil, &info, func(*http.Request) {}); err != nil {
		return "", fmt.Errorf("%s/info: %w", c.url, err)
	}
	if !isHTTPS(info.AuthServer.URL) {
		return "", fmt.Errorf("%s/info names no https UAA", c.url)
	}
	var grant struct {
		AccessToken string `json:"access_token"`
	}
	address := strings.TrimSuffix(info.AuthServer.URL, "/") + "/oauth/token"
	err := c.do(ctx, http.MethodPost, address, []byte("grant_type=client_credentials"), &grant, func(r *http.Request) {
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		r.SetBasicAuth(url.QueryEscape(c.id), url.QueryEscape(c.secret))
		r.Header.Set("X-CF-ENCODED-CREDENTIALS", "true") // or UAA's compatibility mode would not decode them
	})
	if hasStatus(err, http.StatusUnauthorized) {
		return "", fmt.Errorf("%s: %w; check this CredHub's client and client_secret", address, err)
	} else if err != nil {
		return "", fmt.Errorf("CredHub's UAA, %s: %w", address, err)
	}
	return grant.AccessToken, nil
}

func (c *Client) do(ctx context.Context, method, address string, body []byte, reply any, prepare func(*http.Request)) error {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Accept", "application/json")
	prepare(request)
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode >= http.StatusMultipleChoices {
		return statusError(response.StatusCode)
	}
	decoder := json.NewDecoder(io.LimitReader(response.Body, maxReply))
	decoder.UseNumber()
	if reply != nil && decoder.Decode(reply) != nil {
		return errors.New("answered with something other than the expected JSON")
	}
	return nil
}
