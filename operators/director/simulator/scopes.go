package simulator

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// SetScopes replaces the client's scopes; none means bosh.admin. Unlike a change
// in a real UAA, it applies at once to the tokens already issued.
//
// A deployment and its tasks belong to the teams that its creator was an admin of.
// bosh.<uuid>.admin and bosh.<uuid>.read count as bosh.admin and bosh.read.
func (d *Director) SetScopes(scopes ...string) {
	if len(scopes) == 0 {
		scopes = []string{"bosh.admin"}
	}
	d.locked(func() { d.scopes = slices.Clone(scopes) })
}

var teamAdminScope = regexp.MustCompile(`^bosh\.teams\.([^.]*)\.admin$`)

// clientTeams returns the teams that the client is an admin of. They own the
// deployments that it creates.
func (d access) clientTeams() []string {
	var teams []string
	for _, scope := range d.scopes {
		if m := teamAdminScope.FindStringSubmatch(scope); m != nil {
			teams = append(teams, m[1])
		}
	}
	return teams
}

func teamScopes(teams []string, permission string) []string {
	var scopes []string
	for _, team := range teams {
		scopes = append(scopes, "bosh.teams."+team+"."+permission)
	}
	return scopes
}

// adminScopes returns the scopes that may change what belongs to those teams.
// With no teams, only the director's admins may.
func (d access) adminScopes(teams []string) []string {
	return append([]string{"bosh.admin", "bosh." + d.UUID() + ".admin"}, teamScopes(teams, "admin")...)
}

// readScopes is like adminScopes, for reading.
func (d access) readScopes(teams []string) []string {
	return slices.Concat(d.adminScopes(teams), teamScopes(teams, "read"), []string{"bosh.read", "bosh." + d.UUID() + ".read"})
}

func (d access) hasOneOf(scopes []string) bool {
	return slices.ContainsFunc(scopes, func(scope string) bool { return slices.Contains(d.scopes, scope) })
}

func (d access) requireOneOf(scopes []string) error {
	if d.hasOneOf(scopes) {
		return nil
	}
	return fail(codeUnauthorized, "Require one of the scopes: %s", strings.Join(scopes, ", "))
}

// A guard returns an error if the client may not make the request.
type guard func(*http.Request) error

func guarded(check guard, next route) route {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := check(r); err != nil {
			return err
		}
		return next(w, r)
	}
}

func (d access) isAdmin(*http.Request) error { return d.requireOneOf(d.adminScopes(nil)) }

func (d access) mayReadAll(*http.Request) error { return d.requireOneOf(d.readScopes(nil)) }

func (d access) mayCreate(*http.Request) error {
	return d.requireOneOf(d.adminScopes(d.clientTeams()))
}

// mayList admits a team's admins, but not its readers.
func (d access) mayList(*http.Request) error {
	return d.requireOneOf(append(d.readScopes(nil), teamScopes(d.clientTeams(), "admin")...))
}

var teamScope = regexp.MustCompile(`^bosh\.teams\.[^.]*\.(admin|read)$`)

// mayListConfigs admits a team's readers too.
func (d access) mayListConfigs(r *http.Request) error {
	if slices.ContainsFunc(d.scopes, teamScope.MatchString) {
		return nil
	}
	return d.mayReadAll(r)
}

// mayDiff admits those who could deploy the manifest.
func (d access) mayDiff(r *http.Request) error {
	if dep := d.deployments[r.PathValue("name")]; dep != nil {
		return d.requireOneOf(d.adminScopes(dep.teams))
	}
	return d.mayCreate(r)
}

func (d access) mayUpload(what string) guard {
	return func(*http.Request) error {
		return d.requireOneOf(append(d.adminScopes(nil), "bosh."+what+".upload"))
	}
}

// A deploymentRoute is a route under /deployments/{name}.
type deploymentRoute func(http.ResponseWriter, *http.Request, *deployment) error

// onDeployment finds and guards the deployment in the path. A missing one is a 404 for every client.
func (d access) onDeployment(scopes func(teams []string) []string, next deploymentRoute) route {
	return func(w http.ResponseWriter, r *http.Request) error {
		dep, err := d.findDeployment(r.PathValue("name"))
		if err != nil {
			return err
		}
		if err := d.requireOneOf(scopes(dep.teams)); err != nil {
			return err
		}
		return next(w, r, dep)
	}
}

// mayReadTask keeps an upload's task from a team's admins, since it has no team.
func (d access) mayReadTask(r *http.Request) error {
	if err := d.mayList(r); err != nil {
		return err
	}
	t, err := d.findTask(r)
	if err != nil {
		return err
	}
	if scopes := d.readScopes(t.teams); !d.hasOneOf(scopes) {
		return fail(codeUnauthorized, "One of the following scopes is required to access this task: %s", strings.Join(scopes, ", "))
	}
	return nil
}

func (d access) mayReadOutput(r *http.Request) error {
	t, err := d.findTask(r)
	if err != nil {
		return err
	}
	if slices.Contains([]string{"event", "result", "none"}, r.URL.Query().Get("type")) {
		return d.requireOneOf(d.readScopes(t.teams))
	}
	return d.requireOneOf(d.adminScopes(t.teams))
}

// listsTask reports whether the client's lists of tasks include t.
func (d access) listsTask(t *task) bool {
	return d.hasOneOf(append(d.readScopes(nil), teamScopes(t.teams, "admin")...))
}
