// Package director is the client of a BOSH director.
//
// A call that starts work submits it once and returns the task's id without
// waiting. Nothing here retries such a call, because the director does not
// deduplicate: after [ErrUnavailable] the task may exist, so look for its
// context id with [Client.Tasks] before submitting again.
//
// But for those that dial, every error from a method of [Client] is exactly one of [ErrNotFound],
// [ErrUnauthorized], [ErrUnavailable] and [*RefusedError]; a [*ScopeError] is an
// ErrUnauthorized. None holds a credential, a manifest or the body of a proxy's
// error page, and the package logs nothing.
//
// # What bosh-cli does
//
// bosh-cli's client reads everything that is JSON (info, deployments, manifests,
// stemcells, releases and tasks) and asks UAA for tokens. It takes no context,
// and its errors are text that quotes the response. So it is given an HTTP client
// of ours, which adds the context and the login, passes on only a 200, and keeps
// a typed error for anything else.
//
// Submitting a task, cancelling it and reading its output use net/http directly.
// bosh-cli follows a submission's redirect and blocks until the task ends, as it
// does to read output, and its own HTTP client resends a POST after a network
// error, which can start the task twice. It also reports a cancel that comes too
// late as a failure.
package director

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/proxy"
	"golang.org/x/sync/semaphore"
)

const (
	defaultPort    = "25555"
	connectTimeout = 10 * time.Second
	// requestTimeout covers a request and its whole response. The director answers at once and
	// does slow work in tasks.
	requestTimeout = time.Minute
)

// Options says where a director is and how to log in.
type Options struct {
	// URL is "https://host[:port]" or just "host[:port]". The default port is 25555.
	URL string
	// CACert holds the PEM certificates that sign the director's and its UAA's.
	// Empty means the system's roots.
	CACert string
	// Client and ClientSecret are a UAA client or, on a director without UAA, a
	// user and password.
	Client, ClientSecret string
	// Jumpbox is a URL as in BOSH_ALL_PROXY, through which all connections go. JumpboxHostKey
	// holds the public keys that it may show over SSH. Empty means any.
	Jumpbox, JumpboxHostKey string
	// Resolver looks up the names of BOSH DNS for [Client.Dial]. Nil means the system's.
	Resolver *net.Resolver
	// Transport, if set, carries the requests. CACert and proxies are then its business.
	Transport http.RoundTripper
	// Dialer, if set, makes every connection, in place of the network and a jumpbox.
	Dialer proxy.ContextDialer
}

// Client talks to one director. It is safe for concurrent use.
type Client struct {
	endpoint string
	http     *http.Client
	login    login

	dialer     proxy.ContextDialer
	hasJumpbox bool
	resolver   *net.Resolver
}

// New checks the options without using the network. An error starts with the
// option at fault, spelled as in the configuration file. It also has the method
// Option() (key, problem string), which returns the two parts separately.
func New(o Options) (*Client, error) {
	endpoint, err := parseEndpoint(o.URL)
	if err != nil {
		return nil, err
	}
	var roots *x509.CertPool
	if o.CACert != "" {
		roots = x509.NewCertPool()
		if !roots.AppendCertsFromPEM([]byte(o.CACert)) {
			return nil, &optionError{"ca_cert", "holds no certificate: give the PEM text itself, starting with -----BEGIN CERTIFICATE-----"}
		}
	}
	if o.Client == "" {
		return nil, &optionError{"client", "is empty: give a UAA client or a user of the director"}
	}
	if o.ClientSecret == "" {
		return nil, &optionError{"client_secret", "is empty: give the secret or password of the client"}
	}
	dialer, err := newDialer(o)
	if err != nil {
		return nil, err
	}
	c := &Client{
		endpoint: endpoint,
		login:    login{client: o.Client, secret: o.ClientSecret, lock: semaphore.NewWeighted(1)},
		dialer:   dialer, hasJumpbox: o.Jumpbox != "", resolver: o.Resolver,
	}
	c.http = &http.Client{
		Timeout:       requestTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: cmp.Or[http.RoundTripper](o.Transport, &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         c.DialContext,
			TLSClientConfig:     &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
			TLSHandshakeTimeout: connectTimeout,
			MaxIdleConnsPerHost: 16,
			// Shorter than the usual limits of servers and load balancers, so
			// that a POST rarely meets a connection that is being closed.
			IdleConnTimeout: 15 * time.Second,
		}),
	}
	return c, nil
}

func newDialer(o Options) (proxy.ContextDialer, error) {
	if o.Dialer != nil {
		return o.Dialer, nil
	}
	if o.Jumpbox != "" {
		return newJumpbox(o.Jumpbox, o.JumpboxHostKey)
	}
	if o.JumpboxHostKey != "" {
		return nil, errStrayHostKey
	}
	return &net.Dialer{Timeout: connectTimeout}, nil
}

// parseEndpoint never quotes the URL, which might hold a password.
func parseEndpoint(raw string) (string, error) {
	if !strings.Contains(raw, "://") {
		raw = "https://" + raw
	}
	u, err := url.Parse(raw)
	switch {
	case err != nil || u.Hostname() == "":
		return "", &optionError{"url", "is not a director's address: write it like https://10.0.0.6:25555"}
	case u.Scheme != "https":
		return "", &optionError{"url", "must start with https://, since a director speaks only TLS"}
	case u.User != nil:
		return "", &optionError{"url", "holds credentials: move them to client and client_secret"}
	case strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "":
		return "", &optionError{"url", "has a path or a query: keep only the host and the port"}
	}
	port := u.Port()
	if port == "" {
		port = defaultPort
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return "", &optionError{"url", "has a port outside 1 to 65535"}
	}
	return "https://" + net.JoinHostPort(u.Hostname(), port), nil
}
