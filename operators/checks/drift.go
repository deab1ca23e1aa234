package checks

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/disks"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/record"
)

// baselines returns the manifests in git of which the director's should be one. It
// returns none for a deploy whose manifest never reached git.
func baselines(i work.Instance, held record.Marker) (found [][]byte) {
	if olderStatePutBack(i, held) {
		manifest, _ := fs.ReadFile(i.Secrets, i.Paths.Held(i.Actual)) // its marker has been read
		return [][]byte{manifest}
	}
	for _, path := range []string{i.Paths.Applied, i.Paths.Manifest, i.Paths.Failure} {
		manifest, _ := fs.ReadFile(i.Secrets, path) // one that is missing is no baseline
		if len(manifest) == 0 || completion.IsPlaceholder(manifest) {
			continue
		}
		if sameState(work.MarkerOf(manifest), held) {
			found = append(found, manifest)
		}
	}
	return found
}

func olderStatePutBack(i work.Instance, held record.Marker) bool {
	latest := i.Actual.OnDirector()
	if latest.IsZero() || i.Record.Desired.COAB != "" {
		return false
	}
	return latest.Supersedes(held.Epoq)
}

// sameState compares two markers by their epoqs, or by COAB's values if they have none.
func sameState(a, b record.Marker) bool {
	if a.Epoq.IsZero() && b.Epoq.IsZero() {
		return a.COAB == b.COAB
	}
	return a.Epoq == b.Epoq
}

// drifted stops a deploy that would undo someone's change to the director's
// manifest. next is the manifest to deploy, or nil; a change that it has too is none.
func drifted(i work.Instance, held, next []byte) Failure {
	marker := work.MarkerOf(held)
	baselines := baselines(i, marker)
	if len(baselines) == 0 && next != nil && marker.Epoq == i.Record.Desired.Epoq {
		baselines = [][]byte{next}
	}
	var found []manifests.Difference
	for n, baseline := range baselines {
		if more := manifests.Drift(baseline, held); n == 0 || len(more) < len(found) {
			found = more
		}
	}
	if next != nil {
		undone := manifests.Drift(next, held)
		found = slices.DeleteFunc(found, func(d manifests.Difference) bool { return !slices.ContainsFunc(undone, d.Overlaps) })
	} else if len(baselines) > 0 {
		next = baselines[0]
	}
	var lost disks.Losses
	if next != nil { // guardData judges what depends on a variable
		lost = disks.Compare(held, next, disks.Facts{}).Without(disks.Unresolved)
	}
	f := Failure{Obstacle: completion.Drift, Reason: "the instance's deployment was changed outside the service, and was left untouched." + AskOperator}
	switch {
	case len(found) > 0:
		f.Detail = "Someone has changed the director's manifest: " + listed(found) + "."
	case len(baselines) == 0 && len(lost) > 0:
		f.Detail = fmt.Sprintf("The director has epoq %s, whose manifest is not in git.", cmp.Or(marker.Epoq.String(), "none"))
	default:
		return Failure{}
	}
	if f.LosesData = len(lost) > 0; f.LosesData {
		f.Detail += " Deploying over it is destructive: " + lost.String() + "."
	}
	f.Detail += " To keep the change, make the model, an override or the parameters say the same."
	return f
}
