package assess

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/lifecycle"
)

// An OverrideFile is one of the operator's files for an instance.
type OverrideFile struct {
	Name  string        `json:"name"`
	State OverrideState `json:"state"`
}

// An OverrideState compares an override in git with what is applied.
type OverrideState string

// The states of an override.
const (
	OverrideDeployed   OverrideState = "deployed"
	OverrideNew        OverrideState = "not deployed"
	OverrideEdited     OverrideState = "edited since it was deployed"
	OverrideRemoved    OverrideState = "removed, but still deployed"
	OverrideUnreadable OverrideState = "deployed; what git has now is not known"
)

// Overrides returns an instance's overrides by name, those that are only in git or only applied included.
func (a Assessment) Overrides() []OverrideFile {
	i, files, applied := a.seen, []OverrideFile{}, a.OnDirector().Overrides
	names := slices.AppendSeq(slices.Collect(maps.Keys(applied)), maps.Keys(i.Overrides))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		was, isApplied := applied[name]
		is, inGit := i.Overrides[name]
		state := OverrideDeployed
		switch {
		case i.OverridesErr != nil:
			state = OverrideUnreadable
		case !isApplied:
			state = OverrideNew
		case !inGit:
			state = OverrideRemoved
		case was != is:
			state = OverrideEdited
		}
		files = append(files, OverrideFile{name, state})
	}
	return files
}

// overrides finds those that differ from the ones that are applied.
func (a Assessment) overrides() Condition {
	if a.seen.Record.Hosted() || a.Phase == lifecycle.Deleted { // such overrides have no instance
		return Condition{}
	}
	if err := a.seen.OverridesErr; err != nil {
		return Condition{Kind: Override, Detail: fmt.Sprintf("%v. Until that is fixed, it can be deleted but not deployed.", err)}
	}
	var differing []string
	for _, file := range a.Overrides() {
		if file.State != OverrideDeployed {
			differing = append(differing, fmt.Sprintf("%s is %s", file.Name, file.State))
		}
	}
	if len(differing) == 0 || !a.serves() {
		return Condition{}
	}
	c := Condition{Kind: Override, Detail: fmt.Sprintf("Of its overrides, %s. Its next deploy takes that up, whoever asks for it.", strings.Join(differing, ", and "))}
	if a.Phase == lifecycle.Ready { // after a failure, a redeploy would also try that update again
		c.Remedies = a.Offer(Redeploy, "To do it now")
	}
	return c
}
