package foundation

import (
	"crypto/rand"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/oauth2"
)

// A Role is a simulated user, named for what they are in the space that has every instance.
type Role string

// The roles.
const (
	Developer Role = "developer"
	Auditor   Role = "auditor"
	Stranger  Role = "stranger"
)

// UserID returns the GUID of the user who logs in under a role's name.
func (r Role) UserID() string {
	return map[Role]string{Developer: developerGUID, Auditor: "2d7c41b9-90ae-4f53-8c16-7b3e5a0d9f42", Stranger: "c5a93e07-1f68-4d2b-b470-8e6d2f1a3c95"}[r]
}

// Demote gives the user of one role the rights of another, as a space manager may while they are logged in.
func (f *Foundation) Demote(user, to Role) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.demoted[user] = to
}

// RevokeTokens ends every login.
func (f *Foundation) RevokeTokens() {
	f.mu.Lock()
	defer f.mu.Unlock()
	clear(f.tokens)
}

// A dashboardClient is the UAA client that Cloud Controller makes for an offering.
type dashboardClient struct {
	ID, Secret  string
	RedirectURI string `json:"redirect_uri"`
}

func (f *Foundation) dashboardClient(id string) *dashboardClient {
	if o := find(f.offerings, func(o *offering) bool { return o.DashboardClient != nil && o.DashboardClient.ID == id }); o != nil {
		return o.DashboardClient
	}
	return nil
}

// A grant is what an authorization code stands for.
type grant struct {
	user    Role
	request url.Values
}

var loginPage = template.Must(template.New("").Parse(`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Simulated login</title>
<link rel="icon" href="data:,">
<style>
body { max-width: 26rem; margin: 12vh auto; padding: 0 1rem; font: 1rem/1.45 system-ui, sans-serif; }
button { width: 100%; margin-top: 0.75rem; padding: 0.7rem; font: inherit; font-weight: 600; cursor: pointer; }
form p { margin: 0.2rem 0; font-size: 0.875rem; }
</style>
<h1>Simulated login</h1>
<p>This stands in for Cloud Foundry's login. {{.}} asks who you are.</p>
<form method="post">
<button name="role" value="developer">developer</button><p>Sees the space's instances, and changes them.</p>
<button name="role" value="auditor">auditor</button><p>Sees them.</p>
<button name="role" value="stranger">stranger</button><p>Has no role in the space.</p></form>
</html>
`))

// authorize asks for a role every time, where UAA would ask for a password once.
func (f *Foundation) authorize(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	client := f.dashboardClient(query.Get("client_id"))
	scopes := slices.Sorted(slices.Values(strings.Fields(query.Get("scope"))))
	switch {
	case client == nil || client.RedirectURI != query.Get("redirect_uri"):
		http.Error(w, "No client with that id and redirect_uri is registered.", http.StatusBadRequest)
	case query.Get("response_type") != "code" || query.Get("code_challenge_method") != "S256" || !slices.Equal(scopes, []string{"cloud_controller_service_permissions.read", "openid"}):
		http.Error(w, "The response_type, code_challenge_method or scope is not that of a dashboard.", http.StatusBadRequest)
	case r.Method == http.MethodGet:
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_ = loginPage.Execute(w, client.ID) // the client has gone
	default:
		answer := url.Values{"state": {query.Get("state")}}
		if user := Role(r.PostFormValue("role")); user.UserID() == "" {
			answer.Set("error", "access_denied")
		} else {
			answer.Set("code", rand.Text())
			f.codes[answer.Get("code")] = grant{user, query}
		}
		http.Redirect(w, r, client.RedirectURI+"?"+answer.Encode(), http.StatusFound)
	}
}

func (f *Foundation) grantToUser(w http.ResponseWriter, r *http.Request) {
	id, secret := clientOf(r)
	if client := f.dashboardClient(id); client == nil || client.Secret != secret {
		reply(w, http.StatusUnauthorized, object{"error": "invalid_client", "error_description": "Bad credentials"})
		return
	}
	g := f.codes[r.PostFormValue("code")]
	delete(f.codes, r.PostFormValue("code"))
	if g.request.Get("client_id") != id || g.request.Get("redirect_uri") != r.PostFormValue("redirect_uri") ||
		g.request.Get("code_challenge") != oauth2.S256ChallengeFromVerifier(r.PostFormValue("code_verifier")) {
		reply(w, http.StatusBadRequest, object{"error": "invalid_grant"})
		return
	}
	token := rand.Text()
	for len(token) < f.options.TokenLength {
		token += rand.Text()
	}
	f.tokens[token] = g.user.UserID()
	reply(w, http.StatusOK, object{"access_token": token, "token_type": "bearer", "expires_in": 43199, "scope": g.request.Get("scope")})
}

func (f *Foundation) forUser(next func(http.ResponseWriter, *http.Request, Role)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for _, user := range []Role{Developer, Auditor, Stranger} {
			if f.caller(r) == user.UserID() {
				next(w, r, user)
				return
			}
		}
		invalidToken.write(w)
	}
}

func (f *Foundation) userInfo(w http.ResponseWriter, _ *http.Request, user Role) {
	reply(w, http.StatusOK, object{"user_id": user.UserID(), "sub": user.UserID(), "user_name": user})
}

// permissions tells a stranger that an instance exists, as Cloud Controller does.
func (f *Foundation) permissions(w http.ResponseWriter, r *http.Request, user Role) {
	if f.instance(r.PathValue("guid")) == nil {
		notFound("Service instance").write(w)
		return
	}
	if rights, demoted := f.demoted[user]; demoted {
		user = rights
	}
	reply(w, http.StatusOK, object{"read": user != Stranger, "manage": user == Developer})
}
