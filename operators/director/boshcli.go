package director

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"

	boshdirector "github.com/cloudfoundry/bosh-cli/v7/director"
	"github.com/cloudfoundry/bosh-cli/v7/uaa"
	"github.com/cloudfoundry/bosh-utils/httpclient"
	boshlog "github.com/cloudfoundry/bosh-utils/logger"
)

// A doer is the HTTP client that bosh-cli gets for one call. It adds the context
// to the request and passes a 200 on. Anything else becomes one of this
// package's errors, which it keeps for [doer.typedError].
type doer struct {
	ctx  context.Context
	send func(*http.Request) (response, error)

	response response // zero if none came
	err      error
}

func (d *doer) Do(req *http.Request) (*http.Response, error) {
	d.response, d.err = d.send(req.WithContext(d.ctx))
	if d.err == nil && d.response.StatusCode != http.StatusOK {
		d.err = d.response.failure()
	}
	if d.err != nil {
		return nil, d.err
	}
	res := d.response.Response
	res.Body = io.NopCloser(bytes.NewReader(d.response.body))
	res.Request = nil // bosh-cli would edit its headers in order to log it
	return &res, nil
}

// answered reports whether a whole response came, of any status.
func (d *doer) answered() bool { return d.response.StatusCode != 0 }

// typedError returns the error to report in place of the one from bosh-cli.
func (d *doer) typedError(err error) error {
	switch {
	case err == nil:
		return nil
	case d.err != nil:
		return d.err
	case d.answered():
		return unavailable("the answer is not the JSON that a director sends")
	}
	return unavailable("%w", err) // bosh-cli could not build the request
}

// silent returns a logger that drops everything: bosh-cli logs response bodies.
func silent() boshlog.Logger { return boshlog.NewWriterLogger(boshlog.LevelNone, io.Discard) }

func (c *Client) boshClient(d *doer) boshdirector.Client {
	log := silent()
	return boshdirector.NewClient(c.endpoint, httpclient.NewHTTPClient(d, log),
		boshdirector.NewNoopTaskReporter(), boshdirector.NewNoopFileReporter(), log)
}

// uaaClient escapes the credentials, which UAA decodes and bosh-cli sends as they are.
func (c *Client) uaaClient(d *doer, uaaURL string) uaa.Client {
	log := silent()
	return uaa.NewClient(uaaURL, url.QueryEscape(c.login.client), url.QueryEscape(c.login.secret), httpclient.NewHTTPClient(d, log), log)
}

// read calls one method of bosh-cli's client, with a login. The method must
// make a single GET.
func read[T any](ctx context.Context, c *Client, method func(boshdirector.Client) (T, error)) (T, error) {
	d := &doer{ctx: ctx, send: c.sendWithLogin}
	value, err := method(c.boshClient(d))
	return value, d.typedError(err)
}

// readPath is [read] for a query that no method of bosh-cli's client sends.
func readPath[T any](ctx context.Context, c *Client, path string) (T, error) {
	var value T
	d, log := &doer{ctx: ctx, send: c.sendWithLogin}, silent()
	err := boshdirector.NewClientRequest(c.endpoint, httpclient.NewHTTPClient(d, log), boshdirector.NewNoopFileReporter(), log).
		Get(path, &value)
	return value, d.typedError(err)
}
