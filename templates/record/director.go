package record

import (
	"cmp"
	"maps"
	"regexp"
)

// DefaultDirector has the instances whose record names no other, and those with no record.
const DefaultDirector = "default"

// DirectorNameRule says what ValidDirectorName requires.
const DirectorNameRule = "must have 1 to 63 letters, digits, - or _, and start with a letter or a digit"

var directorName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$`)

// ValidDirectorName reports whether a director may have a name.
func ValidDirectorName(name string) bool { return directorName.MatchString(name) }

// DirectorName returns the name of the instance's director in the configuration. r may be nil.
func (r *Record) DirectorName() string {
	if r == nil {
		return DefaultDirector
	}
	return cmp.Or(r.Director, DefaultDirector)
}

// PlaceOn gives a new instance its director.
func (r *Record) PlaceOn(director string) {
	r.Director = director
	if director == DefaultDirector {
		r.Director = ""
	}
}

// DirectorVars are a version's vars for each director, with each value as one line of YAML.
// Nil stands for the default director alone, with none.
type DirectorVars map[string]map[string]string

// Of returns a director's vars, and whether the version knows that director.
func (all DirectorVars) Of(director string) (vars map[string]string, known bool) {
	if all == nil {
		return nil, director == DefaultDirector
	}
	vars, known = all[director]
	return vars, known
}

// With returns a copy that has one more director.
func (all DirectorVars) With(director string, vars map[string]string) DirectorVars {
	more := maps.Clone(all)
	if more == nil {
		more = DirectorVars{DefaultDirector: {}}
	}
	more[director] = map[string]string{}
	maps.Copy(more[director], vars)
	return more
}
