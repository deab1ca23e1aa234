package simulator

import (
	"net/http"
	"slices"

	"github.com/google/uuid"
)

// Permission lets an actor, such as "mtls-app:<guid>", use a CredHub path. The
// simulator records permissions and enforces none.
type Permission struct {
	UUID       string   `json:"uuid"`
	Path       string   `json:"path"`
	Actor      string   `json:"actor"`
	Operations []string `json:"operations"`
}

// Permissions returns the permissions in CredHub, oldest first.
func (d *Director) Permissions() []Permission {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.permissions)
}

func (d credHubAPI) permissionFor(path, actor string) int {
	return slices.IndexFunc(d.permissions, func(p Permission) bool { return p.Path == absolute(path) && p.Actor == actor })
}

// findPermission goes by the id in the path or else by the query. It returns -1 for none.
func (d credHubAPI) findPermission(r *http.Request) int {
	if id := r.PathValue("id"); id != "" {
		return slices.IndexFunc(d.permissions, func(p Permission) bool { return p.UUID == id })
	}
	return d.permissionFor(r.URL.Query().Get("path"), r.URL.Query().Get("actor"))
}

const (
	noPermission  = "The request includes a permission that does not exist."
	badPermission = "A permission needs a path, an actor and known operations."
)

func readPermission(r *http.Request) (p Permission, valid bool) {
	if decode(r, &p) != nil || p.Path == "" || p.Actor == "" {
		return p, false
	}
	unknown := func(operation string) bool {
		return !slices.Contains([]string{"read", "write", "delete", "read_acl", "write_acl"}, operation)
	}
	p.Path = absolute(p.Path)
	return p, len(p.Operations) > 0 && !slices.ContainsFunc(p.Operations, unknown)
}

func (d credHubAPI) getPermission(r *http.Request) (int, any) {
	i := d.findPermission(r)
	if i < 0 {
		return credHubError(http.StatusNotFound, noPermission)
	}
	return http.StatusOK, d.permissions[i]
}

func (d credHubAPI) postPermission(r *http.Request) (int, any) {
	p, valid := readPermission(r)
	if !valid {
		return credHubError(http.StatusBadRequest, badPermission)
	}
	if d.permissionFor(p.Path, p.Actor) >= 0 {
		return credHubError(http.StatusConflict, "A permission entry for this actor and path already exists.")
	}
	p.UUID = uuid.NewString()
	d.permissions = append(d.permissions, p)
	return http.StatusCreated, p
}

func (d credHubAPI) putPermission(r *http.Request) (int, any) {
	i := d.findPermission(r)
	if i < 0 {
		return credHubError(http.StatusNotFound, noPermission)
	}
	p, valid := readPermission(r)
	if !valid {
		return credHubError(http.StatusBadRequest, badPermission)
	}
	if d.permissionFor(p.Path, p.Actor) != i {
		return credHubError(http.StatusBadRequest, "The permission's path and actor cannot change.")
	}
	d.permissions[i].Operations = p.Operations
	return http.StatusOK, d.permissions[i]
}

func (d credHubAPI) deletePermission(r *http.Request) (int, any) {
	i := d.findPermission(r)
	if i < 0 {
		return credHubError(http.StatusNotFound, noPermission)
	}
	deleted := d.permissions[i]
	d.permissions = slices.Delete(d.permissions, i, i+1)
	return http.StatusOK, deleted
}
