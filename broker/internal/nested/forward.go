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
	return i.ask(ctx, f, i.Client.checkPassable)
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

// ask makes every request to a nested broker, and returns an answer that accept has no error for.
func (i Instance) ask(ctx context.Context, f Forwarded, accept func(Answer) error) (Answer, error) {
	address := strings.TrimSuffix(i.URL, "/") + f.Target
	answer, err := i.exchange(ctx, address, f)
	if err == nil {
		err = accept(answer)
	}
	if err != nil {
		return Answer{}, outbound.Failed(f.Method, address, err)
	}
	return answer, nil
}

// exchange reads one byte more than maxReply, to show a body that is too large.
func (i Instance) exchange(ctx context.Context, address string, f Forwarded) (Answer, error) {
	request, err := http.NewRequestWithContext(ctx, f.Method, address, bytes.NewReader(f.Body))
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
	end, ok := i.Client.calls.Begin(i.URL, i.ID, maxInstanceCalls)
	if !ok {
		return Answer{}, fmt.Errorf("%w: %s has %d calls unanswered, or more", ErrNotSent, i.URL, maxInstanceCalls)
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

// maxInstanceCalls is how many calls about one instance a broker may leave unanswered.
const maxInstanceCalls = 32
