package osbapi

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"net/http"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
)

// A Login is a pair for HTTP basic authentication.
type Login struct {
	Username, Password string
	// Name is that of the platform, which owns the instances that its logins make.
	// Empty means "default". An operator's login has none.
	Name string
}

func (l Login) platform() string { return cmp.Or(l.Name, "default") }

// Platforms returns the name of each login's platform.
func Platforms(logins []Login) (names []string) {
	for _, login := range logins {
		names = append(names, login.platform())
	}
	return names
}

// authenticate is not brokerapi's, which allows a user one password and so no rotation.
func authenticate(logins []Login) func(http.Handler) http.Handler {
	digest := func(username, password string) [sha256.Size]byte {
		return sha256.Sum256([]byte(username + ":" + password))
	}
	var known [][sha256.Size]byte
	for _, login := range logins {
		known = append(known, digest(login.Username, login.Password))
	}
	return func(next http.Handler) http.Handler {
		return guard(func(w http.ResponseWriter, r *http.Request) *httpError {
			username, password, _ := r.BasicAuth()
			given, match := digest(username, password), -1
			for n, login := range known {
				match = subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(given[:], login[:]), n, match)
			}
			if match >= 0 {
				stateOf(r.Context()).login = &logins[match]
				return nil
			}
			w.Header().Set("WWW-Authenticate", `Basic realm="epoq"`)
			return refuse(http.StatusUnauthorized, "The user name or password is wrong.")
		}, next)
	}
}

// asPlatform hides from a request all that is not its platform's.
func asPlatform(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x := stateOf(r.Context())
		x.caller = fleet.Caller{Platform: x.login.platform(), Username: x.login.Username}
		_, x.caller.User = originator(r.Header.Get(identityHeader))
		next.ServeHTTP(w, r.WithContext(fleet.As(r.Context(), x.caller)))
	})
}

// asOperator has what a request changes recorded under the name of its login.
func asOperator(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller := fleet.Caller{Operator: stateOf(r.Context()).login.Username}
		next.ServeHTTP(w, r.WithContext(fleet.As(r.Context(), caller)))
	})
}
