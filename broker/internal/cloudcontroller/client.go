// Package cloudcontroller is a client of Cloud Controller's v3 API: brokers, their
// catalogs and service instances, with the API's paging and jobs.
package cloudcontroller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"unicode"

	"github.com/epoq-broker/epoq/broker/internal/outbound"
)

// A Client talks to one Cloud Controller as a UAA client. It is safe for concurrent use.
type Client struct{ api *outbound.Session }

// New returns a client without using the network. An error is an *outbound.OptionError.
func New(address, caCert, id, secret string) (*Client, error) {
	return NewOver(outbound.Route{CACert: caCert}, address, id, secret)
}

// NewOver is New with a route of the caller's choice.
func NewOver(route outbound.Route, address, id, secret string) (*Client, error) {
	if outbound.Scheme(address) != "https" {
		return nil, &outbound.OptionError{Key: "api", Problem: "must be the address that `cf api` shows, such as https://api.example.com"}
	}
	client, err := outbound.Client(route)
	if err != nil {
		return nil, err
	}
	c := &Client{}
	c.api = &outbound.Session{API: outbound.API{HTTP: client, URL: strings.TrimSuffix(address, "/"), Explain: explain}, ClientID: id, Secret: secret, FindUAA: c.findUAA}
	return c, nil
}

// ID is the UAA client's. Cloud Controller gives it to a broker as the user behind this client's requests.
func (c *Client) ID() string { return c.api.ClientID }

type link struct {
	Href string `json:"href"`
}

// servers returns the addresses of the foundation's servers, by names such as "uaa".
func (c *Client) servers(ctx context.Context) (map[string]link, error) {
	var root struct {
		Links map[string]link `json:"links"`
	}
	_, err := c.api.Send(ctx, nil, http.MethodGet, "/", nil, &root)
	return root.Links, err
}

func (c *Client) findUAA(ctx context.Context) (string, error) {
	servers, err := c.servers(ctx)
	if err != nil {
		return "", err
	}
	if outbound.Scheme(servers["uaa"].Href) != "https" {
		return "", fmt.Errorf("%s names no https address for uaa", c.api.URL)
	}
	return strings.TrimSuffix(servers["uaa"].Href, "/"), nil
}

// IsBusy reports whether a change was refused because another is under way.
func IsBusy(err error) bool {
	refusal, ok := errors.AsType[*outbound.StatusError](err)
	if !ok {
		return false
	}
	// A broker's refusal has no code of its own.
	return refusal.Status == http.StatusConflict || refusal.Status == http.StatusUnprocessableEntity && strings.Contains(refusal.Reason, "in progress")
}

// explain returns "" for a router's error, which is not JSON.
func explain(status int, body io.Reader) string {
	var said problems
	if json.NewDecoder(body).Decode(&said) != nil || len(said.Errors) == 0 {
		return ""
	}
	if status == http.StatusForbidden {
		return oneLine(said.Errors) + "; the client needs the authority cloud_controller.admin"
	}
	return oneLine(said.Errors)
}

// problems is how both a refusal and a job list what went wrong.
type problems struct {
	Errors []detail `json:"errors"`
}

type detail struct {
	Detail string `json:"detail"`
}

// oneLine joins details, and keeps another server's text from breaking a terminal or a log.
func oneLine(details []detail) string {
	var words []string
	for _, d := range details {
		words = append(words, strings.FieldsFunc(d.Detail, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })...)
	}
	return fmt.Sprintf("%.1000s", strings.Join(words, " "))
}
