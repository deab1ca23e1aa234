package record

import (
	"maps"
	"reflect"
	"slices"
)

// keptAttempts bounds a history. Each attempt starts from what those before it may
// have done to disks and ruled parameters, so the oldest add nothing.
const keptAttempts = 10

// A Result says how far a deploy got. The director saves a manifest once every machine
// is updated, and before post-deploy scripts and errands.
type Result string

// The results. A deploy that changed nothing has none, and is in no history.
const (
	Succeeded Result = "succeeded"
	Applied   Result = "applied" // it failed, and the director holds its manifest
	Partial   Result = "partial" // it failed, and may be in force on some machines
)

// A Deploy is some values, and how far they got.
type Deploy struct {
	Values
	Result Result `json:"result"`
}

// A History has the deploys that still matter, oldest first: some successes, then
// perhaps a failure that is applied, and then those that may be partly applied.
// It is shared, and never changed in place.
type History []Deploy

// With returns the history after one more deploy, without those that no longer matter.
func (h History) With(v Values, result Result) History {
	next := Deploy{v, result}
	switch result {
	case Partial:
		attempts := h.only(Partial)
		return slices.Concat(h.WithoutAttempts(), attempts[max(len(attempts)-keptAttempts+1, 0):], History{next})
	case Applied:
		return append(h.only(Succeeded), next)
	}
	successes := h.only(Succeeded)
	if len(successes) > 0 && successes.Succeeded().SameSettings(v) { // a rollback would not undo this change
		successes = successes[:len(successes)-1]
	}
	return append(successes, next).trimmed()
}

// trimmed keeps of some successes the last two, and the version from before the last upgrade.
func (h History) trimmed() History {
	if len(h) <= 2 {
		return h
	}
	kept := h[len(h)-2:]
	old, found := h.BeforeUpgrade()
	if _, isKept := kept.BeforeUpgrade(); isKept || !found {
		return kept
	}
	return append(History{{old.VersionOnly(), Succeeded}}, kept...)
}

func (h History) only(result Result) (some History) {
	for _, d := range h {
		if d.Result == result {
			some = append(some, d)
		}
	}
	return some
}

// WithoutAttempts returns the history up to the manifest that the director holds.
func (h History) WithoutAttempts() History {
	for len(h) > 0 && h[len(h)-1].Result == Partial {
		h = h[:len(h)-1]
	}
	return slices.Clip(h)
}

// Succeeded returns the values of the last success, or zero values.
func (h History) Succeeded() Values {
	for _, d := range slices.Backward(h) {
		if d.Result == Succeeded {
			return d.Values
		}
	}
	return Values{}
}

// Running returns the values of the manifest that the director holds, or zero values.
func (h History) Running() Values {
	if h = h.WithoutAttempts(); len(h) > 0 {
		return h[len(h)-1].Values
	}
	return Values{}
}

// Attempts returns the later values that some machines may run with, oldest first.
func (h History) Attempts() (attempts []Values) {
	for _, d := range h.only(Partial) {
		attempts = append(attempts, d.Values)
	}
	return attempts
}

// Previous returns the success from before the last change of plan, version or parameters, or zero values.
func (h History) Previous() Values {
	if successes := h.only(Succeeded); len(successes) > 1 {
		return successes[len(successes)-2].Values
	}
	return Values{}
}

// BeforeUpgrade returns the latest success with a lower version than the last has. Only its version may be known.
func (h History) BeforeUpgrade() (_ Values, found bool) {
	last := h.Succeeded().Version
	for _, d := range slices.Backward(h.only(Succeeded)) {
		if CompareVersions(d.Version, last) < 0 {
			return d.Values, true
		}
	}
	return Values{}, false
}

// VersionOnly returns values that have only the version, with its model and errands.
func (v Values) VersionOnly() Values {
	return Values{Version: v.Version, Frozen: v.Frozen, Errands: v.Errands}
}

// ReservedParameters mean something to the broker or the platform, and are no part of a model.
var ReservedParameters = []string{"parentReference", "x-osb-cmdb", "maintenanceWindow"}

// SameSettings reports whether two states have the same plan, version and parameters, but for the reserved ones.
func (v Values) SameSettings(other Values) bool {
	return v.PlanID == other.PlanID && v.Version == other.Version && reflect.DeepEqual(v.modelParameters(), other.modelParameters())
}

func (v Values) modelParameters() map[string]any {
	parameters := map[string]any{}
	maps.Copy(parameters, v.Parameters)
	for _, key := range ReservedParameters {
		delete(parameters, key)
	}
	return parameters
}

// AllValues returns every state in the record, the desired one first.
func (r *Record) AllValues() []Values {
	all := []Values{r.Desired}
	for _, d := range r.History {
		all = append(all, d.Values)
	}
	return all
}

// EditValues has edit change each whole state of a record, which must be a copy.
func (r *Record) EditValues(edit func(*Values)) {
	edit(&r.Desired)
	r.History = slices.Clone(r.History)
	for n := range r.History {
		if v := &r.History[n].Values; !v.Epoq.IsZero() {
			edit(v)
		}
	}
}
