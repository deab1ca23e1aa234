package demo

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// An app is a client of PostgreSQL that knows only what its binding has given it.
type app struct {
	name, guid, bindingID string
	credentials           struct {
		URI      string `json:"uri"`
		Database string `json:"name"`
		Username string `json:"username"`
		Password string `json:"password"`
		CACert   string `json:"ca_certificate"`
	}
	session *pgx.Conn
}

// connect logs in to a database, and verifies the server's certificate.
func (a *app) connect(ctx context.Context, database string) (*pgx.Conn, error) {
	config, err := pgx.ParseConfig(a.credentials.URI)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(a.credentials.CACert)) {
		return nil, errors.New("the binding has no ca_certificate")
	}
	config.Database, config.ConnectTimeout = database, waitTimeout
	config.TLSConfig, config.Fallbacks = &tls.Config{ServerName: config.Host, RootCAs: roots}, nil
	// This stands in for BOSH DNS.
	config.LookupFunc = func(context.Context, string) ([]string, error) { return []string{"127.0.0.1"}, nil }
	return pgx.ConnectConfig(ctx, config)
}

// refusedBy returns the words with which the server refuses a login to a database. Any other outcome is an error.
func (a *app) refusedBy(ctx context.Context, database string) (string, error) {
	session, err := a.connect(ctx, database)
	if err == nil {
		return "", errors.Join(fmt.Errorf("%s can log in to the database %s", a.name, database), session.Close(ctx))
	}
	refusal, answered := errors.AsType[*pgconn.PgError](err)
	if !answered {
		return "", err
	}
	return refusal.Message, nil
}

func (a *app) disconnect(ctx context.Context) {
	if a.session != nil {
		_ = a.session.Close(ctx) // the server may have ended it
	}
}
