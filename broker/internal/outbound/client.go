// Package outbound is how the broker calls other servers: its HTTP clients,
// requests in JSON, and logins at a UAA.
package outbound

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"
)

// A Route says how to reach a server, and how to know that it is the right one.
type Route struct {
	CACert     string // PEM; empty means the system's roots
	SkipVerify bool
	Proxy      string // a URL; empty means the environment's
	// Dial, if set, makes the connections, as through a jumpbox.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Transport, if set, takes the place of the others.
	Transport http.RoundTripper
}

// Client returns a client that follows no redirect, since requests carry
// passwords and a redirect would let the other side choose who gets them.
// An error is an *OptionError.
func Client(route Route) (*http.Client, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: route.SkipVerify}
	proxy := http.ProxyFromEnvironment
	if route.Proxy != "" {
		address, err := url.Parse(route.Proxy)
		if err != nil || address.Host == "" {
			return nil, &OptionError{Key: "proxy", Problem: "must be a URL, such as http://proxy.example.com:3128"}
		}
		proxy = http.ProxyURL(address)
	}
	if route.CACert != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(route.CACert)) {
			return nil, &OptionError{Key: "ca_cert", Problem: "holds no certificate: give the PEM text itself, from -----BEGIN CERTIFICATE----- on"}
		}
	}
	return &http.Client{
		Timeout: 20 * time.Second,
		Transport: explaining{cmp.Or[http.RoundTripper](route.Transport, &http.Transport{
			Proxy:           proxy,
			DialContext:     route.Dial,
			TLSClientConfig: config,
			MaxIdleConns:    64,
			IdleConnTimeout: 30 * time.Second,
		})},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, nil
}

// explaining names the certificate in an error about one.
type explaining struct{ http.RoundTripper }

func (t explaining) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(r)
	if refused, ok := errors.AsType[*tls.CertificateVerificationError](err); ok && len(refused.UnverifiedCertificates) > 0 {
		certificate, advice := refused.UnverifiedCertificates[0], ""
		if errors.As(err, &x509.UnknownAuthorityError{}) {
			advice = "; add that issuer's certificate to ca_cert, which may hold several"
		}
		err = fmt.Errorf("the certificate %q of %s, issued by %q, is not trusted: %w%s", certificate.Subject, r.URL.Host, certificate.Issuer, refused.Err, advice)
	}
	return response, err
}

// Private reports whether nobody on the way can read what is sent to an address: it is https, or stays on this machine.
func Private(address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" {
		return false
	}
	local := u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
	return u.Scheme == "https" || u.Scheme == "http" && local
}

// Scheme returns "https" or "http" for an address to which paths can be added: it has a
// host, and no login, query or fragment. For any other it returns "".
func Scheme(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return ""
	}
	if u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return ""
	}
	if u.Scheme != "https" && u.Scheme != "http" {
		return ""
	}
	return u.Scheme
}
