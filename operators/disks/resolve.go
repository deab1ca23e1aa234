package disks

import (
	"encoding/json"
	"fmt"
	"maps"

	"github.com/epoq-broker/epoq/operators/manifests"
)

// mostStates bounds how many combinations of values are tried for what is deployed.
const mostStates = 32

// Values are those of one variable, as JSON.
type Values struct {
	// InUse are all that the deployment's machines may run with.
	InUse []json.RawMessage
	// Next is the one that a deploy would take.
	Next json.RawMessage
}

// CompareResolved is Compare with the values that lookup gives the variables that a disk depends
// on. Its losses are never Unresolved, and quote none of those values.
func CompareResolved(before, after []byte, facts Facts, lookup func(name string) (Values, error)) Losses {
	lost := Compare(before, after, facts)
	if !lost.Has(Unresolved) {
		return lost
	}
	names, next := lost.Variables(), assignment{}
	states := []assignment{{}}
	for _, name := range names {
		values, err := lookup(name)
		if err != nil {
			return append(lost.Without(Unresolved), CannotTell("they depend on ((%s)): %v", name, err))
		}
		next[name], states = values.Next, withEach(states, name, values.InUse)
		if len(states) > mostStates {
			return Losses{CannotTell("((%s)) and the other variables that they depend on have too many versions in use", name)}
		}
	}

	lost = nil
	for _, state := range states {
		was, wasErr := state.fill(before)
		is, isErr := next.fill(after)
		if wasErr != nil || isErr != nil {
			return Losses{CannotTell("the values of %s do not fit where they are used", spelled(names))}
		}
		for _, l := range Compare(was, is, facts).WithoutValues() {
			if l.Kind == Unresolved {
				l = CannotTell("the value in use of %s is not known", spelled(l.Variables))
			} else {
				l.Change += ", by the values of " + spelled(names)
			}
			lost = append(lost, l)
		}
	}
	return lost
}

// An assignment gives variables their values.
type assignment map[string]json.RawMessage

// withEach returns each state once for each value of another variable. With no value it stays unresolved.
func withEach(states []assignment, name string, values []json.RawMessage) (all []assignment) {
	if len(values) == 0 {
		return states
	}
	for _, state := range states {
		for _, value := range values {
			with := maps.Clone(state)
			with[name] = value
			all = append(all, with)
		}
	}
	return all
}

// fill returns the part of a manifest that bears on data, with the variables filled in.
func (a assignment) fill(text []byte) ([]byte, error) {
	part, err := bearingOnData(text)
	if err != nil {
		return nil, err
	}
	vars, err := json.Marshal(a)
	if err != nil {
		return nil, fmt.Errorf("a value is not JSON: %w", err)
	}
	return manifests.Files{"manifest.yml": part, "credhub-vars.yml": vars}.Render("manifest.yml")
}
