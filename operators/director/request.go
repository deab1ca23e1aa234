package director

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	boshdirector "github.com/cloudfoundry/bosh-cli/v7/director"
	"github.com/cloudfoundry/bosh-utils/httpclient"
	boshlog "github.com/cloudfoundry/bosh-utils/logger"
)

const maxResponseBytes = 64 << 20

type request struct {
	method      string
	path        string // escaped, with its query
	contextID   string
	contentType string
	body        []byte
	byteRange   string
}

type response struct {
	status   int
	location string
	body     []byte
}

// decode reads the JSON of a 200, and classifies any other response.
func (r response) decode(into any) error {
	if r.status != http.StatusOK {
		return r.failure()
	}
	if json.Unmarshal(r.body, into) != nil {
		return unavailable("the answer is not the JSON that a director sends")
	}
	return nil
}

// exchange is the HTTP client that bosh-cli gets for one request. It keeps the
// outcome for us and shows bosh-cli an empty success, since bosh-cli would
// follow a redirect, flatten errors to text and quote response bodies in them.
type exchange struct {
	ctx           context.Context
	client        *http.Client
	authorization string

	response response
	err      error
}

func (e *exchange) Do(req *http.Request) (*http.Response, error) {
	e.response, e.err = e.roundTrip(req.WithContext(e.ctx))
	if e.err != nil {
		return nil, e.err
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("{}"))}, nil
}

func (e *exchange) roundTrip(req *http.Request) (response, error) {
	if e.authorization != "" {
		req.Header.Set("Authorization", e.authorization)
	}
	res, err := e.client.Do(req)
	if err != nil {
		return response{}, err
	}
	defer func() { _ = res.Body.Close() }()
	body, err := io.ReadAll(http.MaxBytesReader(nil, res.Body, maxResponseBytes))
	return response{status: res.StatusCode, location: res.Header.Get("Location"), body: body}, err
}

// outcome takes what bosh-cli returned, and prefers the error that still unwraps.
func (e *exchange) outcome(err error) (response, error) {
	if e.err != nil {
		err = e.err
	}
	if err != nil {
		return response{}, unavailable("%w", err)
	}
	return e.response, nil
}

func silent() boshlog.Logger { return boshlog.NewWriterLogger(boshlog.LevelNone, io.Discard) }

// send makes one request and returns its response, whatever the status.
func (c *Client) send(ctx context.Context, r request, authorization string) (response, error) {
	e, log := &exchange{ctx: ctx, client: c.http, authorization: authorization}, silent()
	cli := boshdirector.NewClientRequest(c.endpoint, httpclient.NewHTTPClient(e, log), boshdirector.NewNoopFileReporter(), log).
		WithContext(r.contextID)
	setHeaders := func(req *http.Request) {
		if r.contentType != "" {
			req.Header.Set("Content-Type", r.contentType)
		}
		if r.byteRange != "" {
			req.Header.Set("Range", r.byteRange)
		}
	}
	//nolint:bodyclose // exchange has closed the only real body
	call := func() (err error) {
		switch r.method {
		case http.MethodPost:
			_, _, err = cli.RawPost(r.path, r.body, setHeaders)
		case http.MethodDelete:
			_, _, err = cli.RawDelete(r.path)
		default:
			_, _, err = cli.RawGet(r.path, nil, setHeaders)
		}
		return err
	}
	return e.outcome(call())
}

// do sends a request with a login. It sends it again in one case only: the
// director turned a token away, which it does before acting on a request.
func (c *Client) do(ctx context.Context, r request) (response, error) {
	first, err := c.authorization(ctx, "")
	if err != nil {
		return response{}, err
	}
	res, err := c.send(ctx, r, first)
	if err != nil || res.status != http.StatusUnauthorized {
		return res, err
	}
	second, err := c.authorization(ctx, first)
	if err != nil || second == first {
		return res, err
	}
	return c.send(ctx, r, second)
}

func (c *Client) get(ctx context.Context, path string, into any) error {
	res, err := c.do(ctx, request{method: http.MethodGet, path: path})
	if err != nil {
		return err
	}
	return res.decode(into)
}

var taskLocation = regexp.MustCompile(`/tasks/([0-9]+)$`)

// submit starts a task and takes its id from the redirect, without following it.
func (c *Client) submit(ctx context.Context, r request) (int, error) {
	if strings.ContainsFunc(r.contextID, func(c rune) bool { return c <= ' ' || c > '~' }) {
		return 0, &RefusedError{Description: "a context id may hold only visible ASCII characters"}
	}
	res, err := c.do(ctx, r)
	if err != nil {
		return 0, err
	}
	// Sinatra redirects with 302 or 303, depending on the HTTP version it sees.
	if res.status != http.StatusFound && res.status != http.StatusSeeOther {
		return 0, res.failure()
	}
	if m := taskLocation.FindStringSubmatch(res.location); m != nil {
		if id, err := strconv.Atoi(m[1]); err == nil {
			return id, nil
		}
	}
	return 0, unavailable("redirected to something other than a task")
}

// segment escapes a name for a path. Escaping cannot protect a slash or "..":
// servers decode and clean a path before routing it, which would reach another
// deployment.
func segment(name string) (string, error) {
	if strings.Trim(name, ".") == "" || strings.ContainsAny(name, `/\`) {
		return "", &RefusedError{Description: "a name must not be empty, be only dots or hold a slash"}
	}
	return url.PathEscape(name), nil
}
