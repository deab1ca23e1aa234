package render

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/operators"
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
}

// Destructive returns what a change would destroy on machines that run with any
// of the given values. An error says that this cannot be told.
func (c *Cache) Destructive(change Change, inForce ...record.Values) (all []operators.Destruction, _ error) {
	for _, from := range inForce {
		if c.knownHarmless(change, from) {
			continue
		}
		found, err := c.destroyed(change, from)
		if err != nil {
			return nil, err
		}
		all = append(all, slices.DeleteFunc(slices.Clone(found), func(d operators.Destruction) bool { return slices.Contains(all, d) })...)
	}
	return all, nil
}

// destroyed remembers its answers, so that a request renders in its rehearsal and not while others wait.
func (c *Cache) destroyed(change Change, from record.Values) ([]operators.Destruction, error) {
	reported, preferred := change.reported(from)
	key := [2]digest{sha256.Sum256(fmt.Appendf(nil, "%x %t %s", change.digest(from), preferred, reported)), change.digest(change.To)}
	if found, known := c.lost.get(key); known {
		return found, nil
	}
	before, err := change.deployedManifest(from)
	var after []byte
	if err == nil {
		after, err = change.manifest(change.record(change.To))
	}
	if err != nil {
		return nil, fmt.Errorf("rendering its manifest: %w", err)
	}
	found, err := operators.Destructive(before, after)
	if err == nil {
		c.lost.put(key, found)
	}
	return found, err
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
	switch {
	case from.Epoq == i.Actual.Holds(), i.Actual.Holds().IsZero() && from.Epoq == i.Record.Deployed.Epoq && from.COAB == i.Record.Deployed.COAB:
		path = paths.Held(i.Actual)
	case from.Epoq == i.Actual.Failed:
		path = paths.Failure
	}
	manifest, err := fs.ReadFile(v.Secrets, path)
	return manifest, err == nil && (from.Linked != "" || change.Edited || change.fromMarker(from))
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

// knownHarmless spares a rollout two renderings of each instance. If the
// parameters stay, and the disks do when each parameter is only its own name, then
// they do for every instance of that shape.
func (c *Cache) knownHarmless(change Change, from record.Values) bool {
	to, v := change.To, change.View
	if from.Frozen == "" || to.Frozen == "" || change.Edited || change.fromMarker(from) || !params.Keeps(from.Parameters, to.Parameters) {
		return false
	}
	var samples [2]*record.Record
	var key [2]digest
	for n, values := range [...]record.Values{from, to} {
		model, err := v.Reader.Model(v.Templates, v.Models, change.Service, values)
		if err != nil {
			return false
		}
		samples[n] = sampleOf(change.record(values), params.Named)
		key[n] = shapeOf(model, samples[n])
	}
	harmless, known := c.harmless.get(key)
	if known || key[0] == key[1] {
		return harmless || key[0] == key[1]
	}
	before, beforeErr := change.manifest(samples[0])
	after, afterErr := change.manifest(samples[1])
	found, err := operators.Destructive(before, after)
	harmless = beforeErr == nil && afterErr == nil && err == nil && len(found) == 0
	c.harmless.put(key, harmless)
	return harmless
}
