package config

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"os"
	"strings"
	"sync"
)

// tlsFiles notes which files the certificate and the key are in, before they are read.
func (r *resolver) tlsFiles(t *TLS) {
	fileOf := func(value string) string {
		if strings.Contains(value, "-----BEGIN") {
			return ""
		}
		return r.absolute(value)
	}
	t.certFile, t.keyFile = fileOf(t.Cert), fileOf(t.Key)
}

// reread returns what the files hold now. A value that was given as text stays as it is.
func (t *TLS) reread() (cert, key string, err error) {
	read := func(file, text string) (string, error) {
		if file == "" {
			return text, nil
		}
		data, err := os.ReadFile(file)
		return strings.TrimPrefix(string(data), "\uFEFF"), err
	}
	cert, certErr := read(t.certFile, t.Cert)
	key, keyErr := read(t.keyFile, t.Key)
	return cert, key, errors.Join(certErr, keyErr)
}

// A renewedCertificate is the broker's own, which follows its files as they are renewed.
type renewedCertificate struct {
	files *TLS
	log   *slog.Logger

	mu        sync.Mutex
	current   *tls.Certificate
	cert, key string // as last read, whether or not they made a pair
}

// ServerConfig returns the configuration of a server whose certificate follows its files.
func (t *TLS) ServerConfig(log *slog.Logger) (*tls.Config, error) {
	pair, err := tls.X509KeyPair([]byte(t.Cert), []byte(t.Key))
	if err != nil {
		return nil, err
	}
	c := &renewedCertificate{files: t, log: log, current: &pair, cert: t.Cert, key: t.Key}
	return &tls.Config{GetCertificate: c.get, MinVersion: tls.VersionTLS12}, nil
}

// get reads the files at each handshake, which costs less than the handshake does.
// The last good pair stays in use while only one of the two has been replaced.
func (c *renewedCertificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cert, key, err := c.files.reread()
	if cert == c.cert && key == c.key {
		return c.current, nil
	}
	c.cert, c.key = cert, key
	var pair tls.Certificate
	if err == nil {
		pair, err = tls.X509KeyPair([]byte(cert), []byte(key))
	}
	if err != nil {
		c.log.Warn("keeping the last TLS certificate", "error", err)
	} else {
		c.current = &pair
		c.log.Info("the TLS certificate has changed")
	}
	return c.current, nil
}
