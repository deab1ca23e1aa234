package nested

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/epoq-broker/epoq/templates/record"
)

// A Forwarded is all that passes of a request to the nested broker's own API.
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
}

// Forward sends a request with the nested broker's login. An answer that is about
// that login, shows it, or points elsewhere is an error.
func (i Instance) Forward(ctx context.Context, f Forwarded) (Answer, error) {
	path, _, _ := strings.Cut(f.Target, "?") // a query is the tenant's, and errors get logged
	base := strings.TrimSuffix(i.URL, "/")
	answer, err := i.forward(ctx, base+f.Target, f)
	if err != nil {
		return Answer{}, fmt.Errorf("%s %s: %s", f.Method, base+path, strings.ReplaceAll(err.Error(), f.Target, path))
	}
	return answer, nil
}

func (i Instance) forward(ctx context.Context, address string, f Forwarded) (Answer, error) {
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
	answer := Answer{Status: response.StatusCode, ContentType: response.Header.Get("Content-Type"), RetryAfter: response.Header.Get("Retry-After")}
	if class := answer.Status / 100; class != 2 && class != 4 && class != 5 || answer.Status == http.StatusUnauthorized || answer.Status == http.StatusProxyAuthRequired {
		return Answer{}, &RefusedError{Status: answer.Status}
	}
	switch answer.Body, err = io.ReadAll(io.LimitReader(response.Body, maxReply+1)); {
	case err != nil:
		return Answer{}, err
	case len(answer.Body) > maxReply:
		return Answer{}, fmt.Errorf("answered %d with more than 1 MiB", answer.Status)
	case i.Client.shownIn(answer.ContentType + answer.RetryAfter + string(answer.Body)):
		return Answer{}, fmt.Errorf("answered %d with its own password, so the answer was withheld", answer.Status)
	}
	return answer, nil
}

// shownIn finds the login in a page that echoes its request or its configuration.
// A password that is short enough to be found in anything counts only beside its user.
func (c *Client) shownIn(text string) bool {
	var password record.Redaction
	password.AddVariable(c.password)
	token := base64.RawStdEncoding.EncodeToString([]byte(c.username + ":" + c.password))
	return strings.Contains(text, token) || password.Finds(text, "")
}
