package simulator

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

var (
	// placeholder takes anything between double parentheses; a bad name then
	// fails the deploy.
	placeholder      = regexp.MustCompile(`\(\(.*?\)\)`)
	wholePlaceholder = regexp.MustCompile(`^\(\([^(]*\)\)$`)
	variableName     = regexp.MustCompile(`^/?([\w-]+/)*[\w-]+$`)
	referenceName    = regexp.MustCompile(`^!?/?([\w-]+/)*[\w-]+(\.[\w-]+)*$`)
)

// A variableSet has the version of each variable that one deploy has read, by its key in CredHub.
type variableSet map[string]version

type version struct{ id, path string }

// resolver fills in one deployment's variables, with the director's own rights:
// an absolute name reaches any credential.
type resolver struct {
	director *Director
	prefix   string
	filled   object // what each string with a placeholder became
	// previous is the set of the deploy before, even if that failed or was a dry run.
	read, previous variableSet
	missing        []string
	err            error
}

func (d worker) newResolver(dep *deployment) *resolver {
	r := &resolver{director: d.Director, filled: object{}, read: variableSet{}, prefix: "/" + d.Name() + "/" + dep.name + "/"}
	if n := len(dep.variableSets); n > 0 {
		r.previous = dep.variableSets[n-1]
	}
	return r
}

// keepVariables forgets, after a deploy that has succeeded, the sets that no instance uses.
func (dep *deployment) keepVariables(current variableSet) {
	dep.variableSets, dep.deployedVariables = nil, current
	for _, i := range dep.instances {
		if i.ignored {
			dep.variableSets = append(dep.variableSets, i.variables)
		} else {
			i.variables = current
		}
	}
	dep.variableSets = append(dep.variableSets, current)
}

// resolvedFirst returns a copy of the value at a path, without the parts that are [resolvedLater].
func resolvedFirst(value any, path string) any {
	if resolvedLater.MatchString(path) {
		return nil
	}
	switch v := value.(type) {
	case []any:
		kept := make([]any, len(v))
		for i, item := range v {
			kept[i] = resolvedFirst(item, path+"/*")
		}
		return kept
	case object:
		kept := object{}
		for key, item := range v {
			kept[key] = resolvedFirst(item, path+"/"+key)
		}
		return kept
	}
	return value
}

func (d directorAPI) listVariables(w http.ResponseWriter, _ *http.Request, dep *deployment) error {
	paths := map[string]string{}
	for _, set := range dep.variableSets {
		for _, v := range set {
			paths[v.id] = v.path
		}
	}
	listed := []object{}
	for _, id := range slices.Sorted(maps.Keys(paths)) {
		listed = append(listed, object{"id": id, "name": paths[id]})
	}
	reply(w, http.StatusOK, listed)
	return nil
}

func (r *resolver) failure() error {
	if r.err == nil && len(r.missing) > 0 {
		return fail(codeVariableFetch, "- %s", strings.Join(r.missing, "\n- "))
	}
	return r.err
}

func (r *resolver) path(name string) string {
	if strings.HasPrefix(name, "/") {
		return name
	}
	return r.prefix + name
}

func (r *resolver) fill(value any) any {
	switch v := value.(type) {
	case []any:
		filled := make([]any, len(v))
		for i, item := range v {
			filled[i] = r.fill(item)
		}
		return filled
	case object:
		filled := object{}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			item := r.fill(v[key])
			if wholePlaceholder.MatchString(key) {
				key = fmt.Sprint(r.fill(key))
			}
			filled[key] = item
		}
		return filled
	case string:
		if placeholder.MatchString(v) {
			r.filled[v] = r.fillString(v)
			return r.filled[v]
		}
	}
	return value
}

func (r *resolver) fillString(s string) any {
	if s != "" && placeholder.FindString(s) == s {
		value, _ := r.lookUp(s)
		return value
	}
	return placeholder.ReplaceAllStringFunc(s, func(reference string) string {
		value, found := r.lookUp(reference)
		switch v := value.(type) {
		case string, int:
			return fmt.Sprint(v)
		case json.Number:
			if !strings.ContainsAny(v.String(), ".eE") {
				return v.String()
			}
		}
		if found {
			r.err = fail(codeVariablePlacement, "- Failed to substitute variable: Can not replace '%s' in '%s'. The value should be a String or an Integer.", reference, s)
		}
		return reference
	})
}

func (r *resolver) lookUp(reference string) (value any, found bool) {
	name := reference[2 : len(reference)-2]
	if !referenceName.MatchString(name) {
		r.err = badName(name)
		return nil, false
	}
	keys := strings.Split(strings.TrimPrefix(name, "!"), ".")
	path := r.path(keys[0])
	credential, found := r.use(path)
	if !found {
		r.missing = union(r.missing, fmt.Sprintf("Failed to find variable '%s' from config server: HTTP Code '404', Error: '%s'", path, noCredential))
		return nil, false
	}
	value = credential.Value
	for _, key := range keys[1:] {
		parent, _ := value.(object)
		value, found = parent[key]
		if !found {
			r.missing = union(r.missing, fmt.Sprintf("Failed to fetch variable '%s' from config server: Expected a hash with key '%s'", path, key))
			return nil, false
		}
	}
	return value, true
}

// use returns the version that the deploy has settled on, or else settles on the newest.
func (r *resolver) use(path string) (Credential, bool) {
	key := credentialKey(path)
	if v, settled := r.read[key]; settled {
		return r.director.credentials[key].version(v.id)
	}
	newest, found := r.director.credentials[key]
	if found {
		r.read[key] = version{newest.id, path}
	}
	return newest, found
}

func badName(name string) error {
	return fail(codeVariableNameSyntax, "Variable name '%s' must only contain alphanumeric, underscores, dashes, or forward slash characters", name)
}
