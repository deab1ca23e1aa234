package nested

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/outbound"
	"github.com/epoq-broker/epoq/templates/record"
)

// A Forwarded is all that passes of a request to the nested broker.
type Forwarded struct {
	Method string
	// Target is the path and query, which the caller must have checked.
	Target                        string
	ContentType, Accept, Identity string
	Body                          []byte
}

// An Answer is all that passes back.
type Answer struct {
	Status                  int
	ContentType, RetryAfter string
	Body                    []byte

	date string
}

// Forward sends a request with the nested broker's login. An answer that is about
// that login, shows it, or points elsewhere is an error.
func (i Instance) Forward(ctx context.Context, f Forwarded) (Answer, error) {
	answer, err := i.exchange(ctx, f)
	if err == nil {
		err = i.Client.checkPassable(answer)
	}
	if err != nil {
		return Answer{}, i.failed(f, err)
	}
	return answer, nil
}

func (c *Client) checkPassable(answer Answer) error {
	switch status := answer.Status; {
	case !slices.Contains([]int{2, 4, 5}, status/100), status == http.StatusUnauthorized, status == http.StatusProxyAuthRequired:
		return &outbound.StatusError{Status: status}
	case len(answer.Body) > maxReply:
		return fmt.Errorf("answered %d with more than 1 MiB", status)
	case c.shownIn(answer.ContentType + answer.RetryAfter + string(answer.Body)):
		return fmt.Errorf("answered %d with its own password, so the answer was withheld", status)
	}
	return nil
}

func (i Instance) address(f Forwarded) string { return strings.TrimSuffix(i.URL, "/") + f.Target }

func (i Instance) failed(f Forwarded, err error) error {
	return outbound.Failed(f.Method, i.address(f), err)
}

// exchange makes every request to a nested broker. It reads one byte more than maxReply, to show a body that is too large.
func (i Instance) exchange(ctx context.Context, f Forwarded) (Answer, error) {
	request, err := http.NewRequestWithContext(ctx, f.Method, i.address(f), bytes.NewReader(f.Body))
	if err != nil {
		return Answer{}, err
	}
	request.SetBasicAuth(i.Client.username, i.Client.password)
	for name, value := range map[string]string{
		"X-Broker-API-Version": apiVersion, "X-Broker-API-Originating-Identity": f.Identity, "Content-Type": f.ContentType, "Accept": f.Accept,
	} {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	end, err := i.Client.calls.begin(i)
	if err != nil {
		return Answer{}, err
	}
	defer end()
	response, err := i.Client.http.Do(request)
	if err != nil {
		return Answer{}, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	header := response.Header
	return Answer{Status: response.StatusCode, ContentType: header.Get("Content-Type"), RetryAfter: header.Get("Retry-After"), Body: body, date: header.Get("Date")}, err
}

// shownIn finds the login in a page that echoes its request or its configuration.
// A password that is short enough to be found in anything counts only beside its user.
func (c *Client) shownIn(text string) bool {
	var password record.Redaction
	password.AddVariable(c.password)
	token := base64.RawStdEncoding.EncodeToString([]byte(c.username + ":" + c.password))
	return strings.Contains(text, token) || password.Finds(text, "")
}
