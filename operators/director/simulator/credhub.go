package simulator

import (
	"crypto/rand"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
)

const noCredential = "The request could not be completed because the credential does not exist or you do not have sufficient authorization."

// Credential is the current version of a value in CredHub.
type Credential struct {
	// Name is a path, such as /<director>/<deployment>/<variable>.
	Name string
	// Type is value or password, whose Value is a string, or json, user,
	// certificate, rsa or ssh, whose Value is a map[string]any. Numbers that came
	// over HTTP are json.Number. A Value must not be changed once it is stored.
	Type  string
	Value any

	id          string
	created     time.Time
	certificate *certificate // if a deploy generated one, to sign others
	issuer      *certificate // the version of the CA that signed it
	options     object       // if a deploy generated it
	earlier     *Credential
}

// version finds a version by its id, among this one and those before it.
func (c Credential) version(id string) (Credential, bool) {
	for v := &c; v != nil; v = v.earlier {
		if v.id == id {
			return *v, true
		}
	}
	return Credential{}, false
}

// SetCredential stores a value in CredHub. See [Credential] for the types.
func (d *Director) SetCredential(name, credentialType string, value any) {
	d.locked(func() { d.store(Credential{Name: name, Type: credentialType, Value: value}) })
}

// DeleteCredential removes a credential, as a restore of CredHub may.
func (d *Director) DeleteCredential(name string) {
	d.locked(func() { delete(d.credentials, credentialKey(name)) })
}

// ReimportCredentials is "credhub export", and "credhub import" into an empty
// CredHub: each newest value gets a new id, and earlier versions are gone.
func (d *Director) ReimportCredentials() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for key, c := range d.credentials {
		c.id, c.created, c.earlier = uuid.NewString(), time.Now(), nil
		d.credentials[key] = c
	}
}

// ForbidCredentialDeletes takes away the client's permission to delete, or gives
// it back. CredHub answers such a delete with 404, as if the value were gone.
func (d *Director) ForbidCredentialDeletes(forbidden bool) {
	d.locked(func() { d.deletesForbidden = forbidden })
}

// Credential returns a credential, and whether CredHub has it.
func (d *Director) Credential(name string) (Credential, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	c, ok := d.credentials[credentialKey(name)]
	return c, ok
}

// CredentialNames returns the name of everything in CredHub, sorted.
func (d *Director) CredentialNames() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	var names []string
	for _, c := range d.credentials {
		names = append(names, c.Name)
	}
	slices.Sort(names)
	return names
}

func absolute(name string) string { return "/" + strings.TrimPrefix(name, "/") }

// credentialKey ignores case, as CredHub does when it looks up a name.
func credentialKey(name string) string { return strings.ToLower(absolute(name)) }

func (d *Director) store(c Credential) Credential {
	c.Name, c.id, c.created = absolute(c.Name), uuid.NewString(), time.Now()
	if earlier, ok := d.credentials[credentialKey(c.Name)]; ok {
		c.earlier = &earlier
	}
	d.credentials[credentialKey(c.Name)] = c
	return c
}

func (c Credential) describe() object {
	return object{
		"id": c.id, "name": c.Name, "type": c.Type, "value": c.Value,
		"version_created_at": c.created.UTC().Format(time.RFC3339Nano),
	}
}

func (d credHubAPI) credHubRoutes() http.Handler {
	mux := http.NewServeMux()
	for pattern, handler := range map[string]jsonRoute{
		"GET /api/v1/data":                d.getCredential,
		"GET /api/v1/data/{id}":           d.getCredentialByID,
		"PUT /api/v1/data":                d.putCredential,
		"POST /api/v1/data":               d.generatePassword,
		"DELETE /api/v1/data":             d.deleteCredential,
		"GET /api/v2/permissions":         d.getPermission,
		"GET /api/v2/permissions/{id}":    d.getPermission,
		"POST /api/v2/permissions":        d.postPermission,
		"PUT /api/v2/permissions/{id}":    d.putPermission,
		"DELETE /api/v2/permissions/{id}": d.deletePermission,
	} {
		mux.Handle(pattern, handler)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/info":
			reply(w, http.StatusOK, object{"app": object{"name": "CredHub"}, "auth-server": object{"url": d.urls[UAARequest]}})
		case !d.hasToken(r):
			reply(w, http.StatusUnauthorized, object{"error": "invalid_token", "error_description": "The token is missing, unknown or expired."})
		default:
			mux.ServeHTTP(w, r)
		}
	})
}

func credHubError(status int, message string) (int, any) { return status, object{"error": message} }

// noSuchCredential is the answer for a name that CredHub lacks, which the empty one always is.
func noSuchCredential(name string) (int, any) {
	if name == "" {
		return credHubError(http.StatusBadRequest, "The query parameter name is required for this request.")
	}
	return credHubError(http.StatusNotFound, noCredential)
}

func (d credHubAPI) getCredential(r *http.Request) (int, any) {
	q := r.URL.Query()
	if like := q.Get("name-like"); like != "" {
		return http.StatusOK, object{"credentials": d.namedLike(like)}
	}
	c, found := d.credentials[credentialKey(q.Get("name"))]
	if !found {
		return noSuchCredential(q.Get("name"))
	}
	versions := []object{c.describe()}
	for v := c.earlier; v != nil && q.Get("current") != "true"; v = v.earlier {
		versions = append(versions, v.describe())
	}
	return http.StatusOK, object{"data": versions}
}

func (d credHubAPI) namedLike(part string) []object {
	found := []object{}
	for _, key := range slices.Sorted(maps.Keys(d.credentials)) {
		if c := d.credentials[key]; strings.Contains(key, strings.ToLower(part)) {
			found = append(found, object{"name": c.Name, "version_created_at": c.describe()["version_created_at"]})
		}
	}
	return found
}

func (d credHubAPI) getCredentialByID(r *http.Request) (int, any) {
	for _, newest := range d.credentials {
		if c, found := newest.version(r.PathValue("id")); found {
			return http.StatusOK, c.describe()
		}
	}
	return credHubError(http.StatusNotFound, noCredential)
}

var credentialName = regexp.MustCompile(`^(/[\w.:,()\[\]+-]+)+$`)

func (d credHubAPI) putCredential(r *http.Request) (int, any) {
	var c Credential
	if decode(r, &c) != nil {
		return credHubError(http.StatusBadRequest, "The request body is not valid JSON.")
	}
	var fits bool
	switch c.Type {
	case "value", "password":
		s, _ := c.Value.(string)
		fits = s != ""
	case "json", "user", "certificate", "rsa", "ssh":
		mapping, _ := c.Value.(object)
		fits = len(mapping) > 0
	}
	old, exists := d.credentials[credentialKey(c.Name)]
	switch {
	case !credentialName.MatchString(absolute(c.Name)):
		return credHubError(http.StatusBadRequest, "The credential name is empty or has a character that is not allowed.")
	case !fits:
		return credHubError(http.StatusBadRequest, "The request needs a known type and a non-empty value of that type.")
	case exists && old.Type != c.Type:
		return credHubError(http.StatusBadRequest, "The credential type cannot be modified.")
	}
	return http.StatusOK, d.store(c).describe()
}

// generatePassword is the only kind that a client, and not a deploy, can have generated here.
func (d credHubAPI) generatePassword(r *http.Request) (int, any) {
	var request struct{ Name, Type, Mode string }
	if decode(r, &request) != nil || request.Type != "password" || !credentialName.MatchString(absolute(request.Name)) {
		return credHubError(http.StatusBadRequest, "The request needs a valid name, and the type password.")
	}
	old, exists := d.credentials[credentialKey(request.Name)]
	if exists && old.Type != request.Type {
		return credHubError(http.StatusBadRequest, "The credential type cannot be modified.")
	}
	if exists && request.Mode != "overwrite" {
		return http.StatusOK, old.describe()
	}
	return http.StatusOK, d.store(Credential{Name: request.Name, Type: request.Type, Value: rand.Text()}).describe()
}

// deleteCredential leaves permissions, which belong to paths.
func (d credHubAPI) deleteCredential(r *http.Request) (int, any) {
	name := r.URL.Query().Get("name")
	if _, found := d.credentials[credentialKey(name)]; !found || d.deletesForbidden {
		return noSuchCredential(name)
	}
	delete(d.credentials, credentialKey(name))
	return http.StatusNoContent, nil
}
