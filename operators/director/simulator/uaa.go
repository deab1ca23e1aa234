package simulator

import (
	"crypto/rand"
	"maps"
	"math"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// RevokeTokens makes every token issued so far invalid, as a change of UAA's
// signing key would.
func (d *Director) RevokeTokens() {
	d.locked(func() { clear(d.tokens) })
}

func (d uaaAPI) uaaRoutes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /oauth/token", d.grantToken)
	return mux
}

// clientOf returns the client that a request logs in as.
func (d uaaAPI) clientOf(r *http.Request) (client, secret string, err error) {
	client, secret, basic := r.BasicAuth()
	if !basic {
		return r.PostFormValue("client_id"), r.PostFormValue("client_secret"), nil
	}
	if d.options.LegacyUAA && r.Header.Get("X-CF-ENCODED-CREDENTIALS") != "true" {
		return client, secret, nil
	}
	if client, err = url.QueryUnescape(client); err != nil {
		return "", "", err
	}
	secret, err = url.QueryUnescape(secret)
	return client, secret, err
}

func (d uaaAPI) grantToken(w http.ResponseWriter, r *http.Request) {
	client, secret, err := d.clientOf(r)
	if err != nil || client != d.Client() || secret != d.clientSecret {
		reply(w, http.StatusUnauthorized, object{"error": "invalid_client", "error_description": "Bad credentials"})
		return
	}
	if r.PostFormValue("grant_type") != "client_credentials" {
		reply(w, http.StatusBadRequest, object{"error": "unsupported_grant_type"})
		return
	}
	now, token := time.Now(), rand.Text()
	maps.DeleteFunc(d.tokens, func(_ string, expiry time.Time) bool { return now.After(expiry) })
	d.tokens[token] = now.Add(d.options.TokenLifetime)
	reply(w, http.StatusOK, object{
		"access_token": token, "token_type": "bearer",
		"expires_in": int(math.Ceil(d.options.TokenLifetime.Seconds())),
		"scope":      strings.Join(d.scopes, " "),
	})
}

func (d *Director) hasToken(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.EqualFold(scheme, "bearer") && time.Now().Before(d.tokens[token])
}
