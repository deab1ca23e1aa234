package gitstore

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
	"golang.org/x/net/http/httpproxy"
)

// An httpConnector opens go-git's smart HTTP sessions over connections it keeps.
type httpConnector struct {
	endpoint    transport.Endpoint
	credentials *credentials
	client      transport.Transport
	idle        atomic.Pointer[pusher]
}

// A pusher is a session and its advertisement, which pushes use in turn until one
// fails or the login changes. That saves a request each, and remembers any redirect.
type pusher struct {
	session transport.ReceivePackSession
	refs    *packp.AdvRefs
	login   login
}

func newHTTPTransport(o Options) (http.RoundTripper, error) {
	if o.Transport != nil {
		return o.Transport, nil
	}
	proxy := httpproxy.FromEnvironment().ProxyFunc()
	base := &http.Transport{
		Proxy:               func(r *http.Request) (*url.URL, error) { return proxy(r.URL) },
		IdleConnTimeout:     idleTimeout,
		TLSHandshakeTimeout: idleTimeout, // a dial outlives the request that began it
		ForceAttemptHTTP2:   true,
		// Cancelling a request does not close an HTTP/2 connection that has died.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 10 * time.Second},
	}
	if o.CACert != "" {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		if !roots.AppendCertsFromPEM([]byte(o.CACert)) {
			return nil, errors.New("the CA certificate for git is not PEM text that begins with -----BEGIN CERTIFICATE-----")
		}
		base.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return base, nil
}

func newHTTPConnector(ep transport.Endpoint, c *credentials, base http.RoundTripper) *httpConnector {
	return &httpConnector{endpoint: ep, credentials: c, client: githttp.NewClient(&http.Client{Transport: sessionTransport{base}})}
}

func (c *httpConnector) open(w *watchdog, service string) (session, error) {
	login, err := c.credentials.login(w.ctx)
	if err != nil {
		return nil, err
	}
	auth := login.method()
	s := &httpSession{connector: c, watchdog: w}
	s.ctx = context.WithValue(w.ctx, sessionKey{}, s)
	ep := c.endpoint // go-git changes it on a redirect
	if service == uploadPack {
		s.fetcher, err = c.client.NewUploadPackSession(&ep, auth)
		return s, err
	}
	s.pusher = c.idle.Swap(nil)
	if s.pusher == nil || s.pusher.login != login {
		s.pusher = &pusher{login: login}
		s.pusher.session, err = c.client.NewReceivePackSession(&ep, auth)
	}
	return s, err
}

type sessionKey struct{}

type httpSession struct {
	connector *httpConnector
	watchdog  *watchdog
	ctx       context.Context
	fetcher   transport.UploadPackSession // nil in a session for pushing
	pusher    *pusher                     // nil in a session for fetching

	offered *capability.List // by the advertisement, before go-git filters it
	body    io.Closer        // of the latest response
	failure error            // why the latest request failed
}

func (s *httpSession) advertised() (refs *packp.AdvRefs, err error) {
	switch {
	case s.fetcher != nil:
		refs, err = s.fetcher.AdvertisedReferencesContext(s.ctx)
		if errors.Is(err, transport.ErrEmptyRemoteRepository) {
			return packp.NewAdvRefs(), nil
		}
		if err == nil {
			requestCapabilities(refs.Capabilities, s.offered, transport.UnsupportedCapabilities...)
		}
	case s.pusher.refs == nil:
		refs, err = s.pusher.session.AdvertisedReferencesContext(s.ctx)
		s.pusher.refs = refs
	default:
		refs = s.pusher.refs
	}
	if err != nil {
		return nil, fmt.Errorf("the reply is not that of a git server; check the url: %w", err)
	}
	return refs, nil
}

func (s *httpSession) fetch(req *packp.UploadPackRequest) (io.Reader, error) {
	return s.fetcher.UploadPack(s.ctx, req)
}

func (s *httpSession) push(req *packp.ReferenceUpdateRequest) (*packp.ReportStatus, error) {
	return s.pusher.session.ReceivePack(s.ctx, req)
}

func (s *httpSession) close(err error) error {
	if s.body != nil {
		_ = s.body.Close() // go-git does not close the response to a push
	}
	if s.pusher != nil && (err == nil || errors.As(err, new(*refusal))) {
		s.connector.idle.Store(s.pusher)
	}
	if errors.As(s.failure, new(*refusedLogin)) {
		s.connector.credentials.refused()
	}
	if err != nil && s.failure != nil {
		return s.failure
	}
	return err
}

// A sessionTransport reports each request to the session that made it.
type sessionTransport struct{ base http.RoundTripper }

func (t sessionTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	s := req.Context().Value(sessionKey{}).(*httpSession)
	if req.ContentLength > progressBytes {
		req = req.Clone(req.Context())
		req.Body = io.NopCloser(s.watchdog.meter(req.Body))
	}
	res, err := t.base.RoundTrip(req)
	if err != nil {
		s.failure = err
		return nil, err
	}
	body := s.watchdog.meter(res.Body)
	if req.Method == http.MethodGet {
		advertisement := bufio.NewReader(body)
		s.offered, body = peekCapabilities(advertisement), advertisement
	}
	res.Body = &drainingBody{body, res.Body}
	s.body = res.Body
	if res.StatusCode >= http.StatusBadRequest {
		s.failure = statusError(res)
		return nil, s.failure
	}
	return res, nil
}

func statusError(res *http.Response) error {
	meaning := "the server answered with an error"
	switch res.StatusCode {
	case http.StatusUnauthorized:
		meaning = "the credentials are wrong or missing"
	case http.StatusForbidden:
		meaning = "the credentials do not allow this"
	case http.StatusNotFound:
		meaning = "the repository does not exist, or the credentials may not see it"
	case http.StatusProxyAuthRequired:
		meaning = "the proxy's credentials are wrong or missing"
	case http.StatusTooManyRequests:
		meaning = "the host's rate limit is reached"
	}
	var output remoteOutput
	if strings.HasPrefix(res.Header.Get("Content-Type"), "text/plain") {
		_, _ = io.CopyN(&output, res.Body, maxRemoteOutput) // a partial message is still useful
	}
	err := output.explain(fmt.Errorf("%s (HTTP %d)", meaning, res.StatusCode))
	// Any status may come with Retry-After: GitHub sends it with 403.
	if wait := retryAfter(res.Header, time.Now()); wait > 0 || res.StatusCode == http.StatusTooManyRequests {
		return &throttled{err, wait}
	}
	switch res.StatusCode {
	case http.StatusUnauthorized, http.StatusProxyAuthRequired:
		return &refusedLogin{err}
	case http.StatusForbidden:
		// A firewall may forbid one push for its content. If the login is at
		// fault, the advertisement that comes next is refused too.
		if !strings.HasSuffix(res.Request.URL.Path, receivePack) {
			return &refusedLogin{err}
		}
	}
	return err
}

// A drainingBody reads a response to its end before closing it, without which
// the connection is not used again.
type drainingBody struct {
	io.Reader
	body io.Closer
}

func (b *drainingBody) Close() error {
	_, _ = io.CopyN(io.Discard, b.Reader, maxDrain)
	return b.body.Close()
}
