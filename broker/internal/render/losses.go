package render

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/disks"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A Change is a deploy of some values on an instance.
type Change struct {
	View     fleet.View
	Service  *service.Service
	Instance lifecycle.Instance
	To       record.Values
	// Edited says that the instance's files were changed by hand, so that its record may not tell what is deployed.
	Edited bool
	// Sizes are those of the cloud config's disk types, if they have been read.
	Sizes map[string]int64
}

// Losses returns what a change may lose on machines that run with some values. An
// error says that a manifest cannot be rendered.
//
// It remembers its answers, so that a request renders in its rehearsal and not while others wait.
func (c *Cache) Losses(change Change, from record.Values) (disks.Losses, error) {
	if lost, known := c.lossesOfShape(change, from); known {
		return lost, nil
	}
	reported, preferred := change.reported(from)
	key := [2]digest{sha256.Sum256(fmt.Appendf(nil, "%x %t %v %s", change.digest(from), preferred, change.Sizes, reported)), change.digest(change.To)}
	return c.lost.load(key, func() (disks.Losses, error) {
		before, err := change.deployedManifest(from)
		if err != nil {
			return nil, fmt.Errorf("its present manifest cannot be rendered: %w", err)
		}
		if !disks.MayHoldData(before) {
			return nil, nil
		}
		after, err := change.side(change.To).Manifest()
		if err != nil {
			return nil, fmt.Errorf("its next manifest cannot be rendered: %w", err)
		}
		return disks.Compare(before, after, disks.Facts{Sizes: change.Sizes}), nil
	})
}

// digest stands for all that the manifest of some values is made from, but for their epoq. It is zero if they have no model.
func (change Change) digest(v record.Values) digest {
	v.Epoq = sampleEpoq
	side := change.side(v)
	if side.Err != nil {
		return digest{}
	}
	return shapeOf(side.Model, side.Record)
}

// side returns the instance as it is with some values.
func (change Change) side(v record.Values) Side {
	rec := *change.Instance.Record
	rec.Desired = v
	return SideOf(change.View, change.Service, &rec)
}

// fromMarker reports whether only the director's marker tells of some values.
func (change Change) fromMarker(v record.Values) bool {
	return change.Instance.NeedsMarked() && v.Epoq == change.Instance.Marked.Epoq
}

// reported returns the pipeline's copy of the manifest for some values, or nil. A linked
// model may have changed since, and a marker names no model, so then that copy is preferred.
func (change Change) reported(from record.Values) (manifest []byte, preferred bool) {
	v, i := change.View, change.Instance
	paths, path := v.Reader.Paths(i.Record.Deployment), ""
	succeeded := i.Record.History.Succeeded()
	isLastSuccess := from.Epoq == succeeded.Epoq && from.COAB == succeeded.COAB
	switch {
	case from.Epoq == i.Actual.OnDirector(), i.Actual.OnDirector().IsZero() && isLastSuccess:
		path = paths.Held(i.Actual)
	case from.Epoq == i.Actual.Failed:
		path = paths.Failure
	}
	manifest, err := fs.ReadFile(v.Secrets, path)
	if err != nil || completion.IsPlaceholder(manifest) {
		return nil, false
	}
	return manifest, from.Linked != "" || change.Edited || change.fromMarker(from)
}

// deployedManifest returns the manifest that was deployed for some values.
func (change Change) deployedManifest(from record.Values) ([]byte, error) {
	reported, preferred := change.reported(from)
	if preferred {
		return reported, nil
	}
	manifest, err := change.side(from).Manifest()
	if err != nil && reported != nil {
		return reported, nil
	}
	return manifest, err
}

// lossesOfShape spares most changes two renderings. It tries a sample in which each parameter
// is a variable, and another one if it changes. If no disk depends on one that changes, the
// answer holds for every instance of that shape.
func (c *Cache) lossesOfShape(change Change, from record.Values) (_ disks.Losses, known bool) {
	to := change.To
	if from.Frozen == "" || to.Frozen == "" || from.Name != to.Name {
		return nil, false
	}
	if change.Edited || change.fromMarker(from) {
		return nil, false
	}
	before, after := change.side(from), change.side(to)
	if before.Err != nil || after.Err != nil {
		return nil, false
	}
	disguise := func(p map[string]any) map[string]any { return params.AsVariables(p, from.Parameters) }
	before.Record, after.Record = sampleOf(before.Record, disguise), sampleOf(after.Record, disguise)
	key := [2]digest{shapeOf(before.Model, before.Record), shapeOf(after.Model, after.Record)}
	answer, _ := c.shapes.load(key, func() (shapeAnswer, error) { return compareSamples(before, after), nil })
	return answer.lost, answer.holdsForAll
}

// A shapeAnswer is what is known of all changes from one shape to another.
type shapeAnswer struct {
	holdsForAll bool
	lost        disks.Losses
}

func compareSamples(from, to Side) (answer shapeAnswer) {
	before, beforeErr := from.Manifest()
	after, afterErr := to.Manifest()
	if beforeErr != nil || afterErr != nil {
		return shapeAnswer{}
	}
	for _, loss := range disks.Compare(before, after, disks.Facts{}) {
		if !loss.Unchanged {
			return shapeAnswer{}
		}
		if loss.Variables = slices.DeleteFunc(loss.Variables, params.IsVariable); len(loss.Variables) > 0 {
			answer.lost = append(answer.lost, loss)
		}
	}
	answer.holdsForAll = true
	return answer
}

// LossesUnrendered is Losses for a model that only COA can render. It goes by what
// the change is made of, and passes only what cannot reach a disk.
func (change Change) LossesUnrendered(from record.Values) disks.Losses {
	to, v := change.To, change.View
	deployed, _ := fs.ReadFile(v.Secrets, v.Reader.Paths(change.Instance.Record.Deployment).Held(change.Instance.Actual)) // one that is missing may hold data
	if !completion.IsPlaceholder(deployed) && !disks.MayHoldData(deployed) {
		return nil
	}
	unknown := func(what string) disks.Losses {
		return disks.Losses{disks.CannotTell("%s, and only COA can render the model", what)}
	}
	if from.Frozen != to.Frozen || !maps.Equal(from.Overrides, to.Overrides) {
		return unknown("the instance's files change")
	}
	next := change.side(to)
	if next.Err != nil {
		return disks.Losses{disks.CannotTell("the model cannot be read: %v", next.Err)}
	}
	files, hasNamed := Files(next.Model, next.Record), disks.HasNamed(deployed)
	for _, name := range files.UsedOutsideProperties() {
		if change.alters(name, from) && (hasNamed || !change.onlyGrows(name)) {
			return unknown("((" + name + ")) changes")
		}
	}
	if from.PlanID == to.PlanID {
		return nil
	}
	if hasNamed {
		return unknown("the plan may change a named disk")
	}
	if present := change.side(from); present.Err != nil || !Files(present.Model, present.Record).KeepsPlacement(files) {
		return unknown("the plans may differ in their zones or instance groups")
	}
	return disks.Losses{{Kind: disks.UnknownSize, Change: "the new plan may have smaller disks or fewer nodes"}}
}

// alters reports whether a variable is a parameter that changes.
func (change Change) alters(variable string, from record.Values) bool {
	if variable == "parameters" {
		return !params.Equal(from.Parameters, change.To.Parameters)
	}
	path, isParameter := strings.CutPrefix(variable, "parameters.")
	was, _ := params.At(from.Parameters, path)
	is, _ := params.At(change.To.Parameters, path)
	return isParameter && params.Spell(was) != params.Spell(is)
}

// onlyGrows reports whether a variable is a version or a number that a rule keeps from going down. A higher zone would do harm.
func (change Change) onlyGrows(variable string) bool {
	path := strings.TrimPrefix(variable, "parameters.")
	value, _ := params.At(change.To.Parameters, path)
	_, isNumber := value.(json.Number)
	rule, isVersion := change.Service.RuleFor(strings.Split(path, "."))
	return rule == service.OnlyIncrease && (isNumber || isVersion)
}
