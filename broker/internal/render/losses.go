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
	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/broker/internal/params"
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
	if lost, known := c.lost.get(key); known {
		return lost, nil
	}
	before, err := change.deployedManifest(from)
	if err != nil {
		return nil, fmt.Errorf("its present manifest cannot be rendered: %w", err)
	}
	if !disks.MayHoldData(before) {
		return nil, nil
	}
	after, err := change.manifest(change.record(change.To))
	if err != nil {
		return nil, fmt.Errorf("its next manifest cannot be rendered: %w", err)
	}
	lost := disks.Compare(before, after, disks.Facts{Sizes: change.Sizes})
	c.lost.put(key, lost)
	return lost, nil
}

// digest stands for all that the manifest of some values is made from, but for their epoq. It is zero if they have no model.
func (change Change) digest(v record.Values) digest {
	model, err := change.View.Reader.Model(change.View.Templates, change.View.Models, change.Service, v)
	if err != nil {
		return digest{}
	}
	v.Epoq = sampleEpoq
	return shapeOf(model, change.record(v))
}

func (change Change) record(v record.Values) *record.Record {
	rec := *change.Instance.Record
	rec.Desired = v
	return &rec
}

// fromMarker reports whether only the director's marker tells of some values.
func (change Change) fromMarker(v record.Values) bool {
	return change.Instance.NeedsMarked() && v.Epoq == change.Instance.Marked.Epoq
}

func (change Change) manifest(rec *record.Record) ([]byte, error) {
	model, err := change.View.Reader.Model(change.View.Templates, change.View.Models, change.Service, rec.Desired)
	if err != nil {
		return nil, err
	}
	_, manifest, err := Prepare(model, rec, false)
	return manifest, err
}

// reported returns the pipeline's copy of the manifest for some values, or nil. A linked
// model may have changed since, and a marker names no model, so then that copy is preferred.
func (change Change) reported(from record.Values) (manifest []byte, preferred bool) {
	v, i := change.View, change.Instance
	paths, path := v.Reader.Paths(i.Record.Deployment), ""
	succeeded := i.Record.History.Succeeded()
	switch {
	case from.Epoq == i.Actual.Holds(), i.Actual.Holds().IsZero() && from.Epoq == succeeded.Epoq && from.COAB == succeeded.COAB:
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
	manifest, err := change.manifest(change.record(from))
	if err != nil && reported != nil {
		return reported, nil
	}
	return manifest, err
}

// lossesOfShape spares most changes two renderings. It tries a sample in which each parameter
// is a variable, and another one if it changes. If no disk depends on one that changes, the
// answer holds for every instance of that shape.
func (c *Cache) lossesOfShape(change Change, from record.Values) (_ disks.Losses, known bool) {
	to, v := change.To, change.View
	if from.Frozen == "" || to.Frozen == "" || from.Name != to.Name {
		return nil, false
	}
	if change.Edited || change.fromMarker(from) {
		return nil, false
	}
	var samples [2]*record.Record
	var key [2]digest
	for n, values := range [...]record.Values{from, to} {
		model, err := v.Reader.Model(v.Templates, v.Models, change.Service, values)
		if err != nil {
			return nil, false
		}
		samples[n] = sampleOf(change.record(values), func(p map[string]any) map[string]any { return params.AsVariables(p, from.Parameters) })
		key[n] = shapeOf(model, samples[n])
	}
	answer, cached := c.shapes.get(key)
	if !cached {
		answer = change.compareSamples(samples)
		c.shapes.put(key, answer)
	}
	return answer.lost, answer.holdsForAll
}

// A shapeAnswer is what is known of all changes from one shape to another.
type shapeAnswer struct {
	holdsForAll bool
	lost        disks.Losses
}

func (change Change) compareSamples(samples [2]*record.Record) (answer shapeAnswer) {
	before, beforeErr := change.manifest(samples[0])
	after, afterErr := change.manifest(samples[1])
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
	model, err := v.Reader.Model(v.Templates, v.Models, change.Service, to)
	if err != nil {
		return disks.Losses{disks.CannotTell("the model cannot be read: %v", err)}
	}
	files, hasNamed := Files(model, change.record(to)), disks.HasNamed(deployed)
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
	present, err := v.Reader.Model(v.Templates, v.Models, change.Service, from)
	if err != nil || !Files(present, change.record(from)).KeepsPlacement(files) {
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
