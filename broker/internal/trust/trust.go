// Package trust makes the HTTP clients with which the broker calls other servers.
package trust

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"time"
)

// Client returns a client that trusts the certificates in caCert, or the
// system's when that is empty. It follows no redirect, since requests carry
// passwords and a redirect would let the other side choose who gets them.
func Client(caCert string) (*http.Client, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if caCert != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(caCert)) {
			return nil, errors.New("holds no certificate: give the PEM text itself, from -----BEGIN CERTIFICATE----- on")
		}
	}
	return &http.Client{
		Timeout: 20 * time.Second,
		Transport: &http.Transport{
			Proxy:           http.ProxyFromEnvironment,
			TLSClientConfig: config,
			MaxIdleConns:    64,
			IdleConnTimeout: 30 * time.Second,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, nil
}
