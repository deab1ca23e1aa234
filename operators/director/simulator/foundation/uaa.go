package foundation

import (
	"crypto/rand"
	"net/http"
	"net/url"
	"strings"
)

func (f *Foundation) uaaRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /oauth/token", f.grantToken)
	mux.HandleFunc("GET /info", func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, object{"zone_name": "uaa"}) })
	mux.HandleFunc("GET /userinfo", f.forUser(f.userInfo))
	return mux
}

func (f *Foundation) grantToken(w http.ResponseWriter, r *http.Request) {
	switch r.PostFormValue("grant_type") {
	case "client_credentials":
		f.grantToClient(w, r)
	case "authorization_code":
		f.grantToUser(w, r)
	default:
		reply(w, http.StatusBadRequest, object{"error": "unsupported_grant_type"})
	}
}

// clientOf reads a client's Basic credentials as UAA does in its compatibility mode, which asks more of a client than its default.
func clientOf(r *http.Request) (id, secret string) {
	id, secret, _ = r.BasicAuth()
	if r.Header.Get("X-CF-ENCODED-CREDENTIALS") == "true" {
		id, _ = url.QueryUnescape(id) // what cannot be decoded matches nothing
		secret, _ = url.QueryUnescape(secret)
	}
	return id, secret
}

func (f *Foundation) grantToClient(w http.ResponseWriter, r *http.Request) {
	client, secret := clientOf(r)
	scope := map[string]string{f.Client(): "cloud_controller.admin", f.Auditor(): "cloud_controller.global_auditor"}[client]
	if scope == "" || secret != f.clientSecret {
		reply(w, http.StatusUnauthorized, object{"error": "invalid_client", "error_description": "Bad credentials"})
		return
	}
	token := rand.Text()
	f.tokens[token] = client
	reply(w, http.StatusOK, object{"access_token": token, "token_type": "bearer", "expires_in": 43199, "scope": scope})
}

// caller returns the client or user whose token a request has, or "".
func (f *Foundation) caller(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "bearer") {
		return ""
	}
	return f.tokens[token]
}

func (f *Foundation) forClient(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch caller := f.caller(r); {
		case caller == f.Client(), caller == f.Auditor() && r.Method == http.MethodGet:
			next(w, r)
		case caller == "":
			invalidToken.write(w)
		default:
			(&refusal{http.StatusForbidden, 10003, "NotAuthorized", "You are not authorized to perform the requested action"}).write(w)
		}
	}
}
