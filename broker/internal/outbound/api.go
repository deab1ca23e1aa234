package outbound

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

	"golang.org/x/oauth2"
)

// maxReply has room for a page of plans with the largest schemas, and for the names of 200,000 credentials.
const maxReply = 32 << 20

// An API is a server that speaks JSON.
type API struct {
	HTTP *http.Client
	URL  string // with no slash at its end
	// Explain finds the reason in the body of a refusal. Without it no error quotes a body.
	Explain func(status int, body io.Reader) string
}

// A StatusError is an answer other than a success.
type StatusError struct {
	Status int
	Reason string // may be empty
}

func (e *StatusError) Error() string {
	if e.Reason == "" {
		return fmt.Sprintf("answered %d %s", e.Status, http.StatusText(e.Status))
	}
	return fmt.Sprintf("answered %d: %s", e.Status, e.Reason)
}

// HasStatus reports whether an error is an answer with a status.
func HasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*StatusError](err)
	return ok && refusal.Status == status
}

// Send makes one request. The token may be anyone's, or nil. body and reply are for encoding/json, or nil.
func (a API) Send(ctx context.Context, token *oauth2.Token, method, path string, body, reply any) (_ http.Header, err error) {
	var data []byte
	if body != nil {
		if data, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, a.URL+path, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if token != nil {
		token.SetAuthHeader(request)
	}
	response, err := a.HTTP.Do(request)
	if err != nil {
		return nil, Failed(method, a.URL+path, err)
	}
	defer func() { _ = response.Body.Close() }()
	if err := a.decode(response, reply); err != nil {
		return nil, Failed(method, a.URL+path, err)
	}
	return response.Header, nil
}

func (a API) decode(response *http.Response, reply any) error {
	body := io.LimitReader(response.Body, maxReply)
	if response.StatusCode >= http.StatusMultipleChoices {
		refusal := &StatusError{Status: response.StatusCode}
		if a.Explain != nil {
			refusal.Reason = a.Explain(refusal.Status, body)
		}
		return refusal
	}
	if reply != nil && json.NewDecoder(body).Decode(reply) != nil {
		return errors.New("answered with something other than the expected JSON")
	}
	return nil
}

// Failed names the request that an error is about. It leaves out the
// query, which may be a tenant's, or thousands of characters long.
func Failed(method, address string, err error) error {
	if withAddress, ok := errors.AsType[*url.Error](err); ok {
		err = withAddress.Err
	}
	address, _, _ = strings.Cut(address, "?")
	return fmt.Errorf("%s %s: %w", method, address, err)
}
