package render

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// standIn starts each text that takes the place of an instance's own.
const standIn = "epoq-stand-in-"

// A Differ is Difference for a whole fleet in one view. It renders a sample in which each
// text that the change leaves alone is a stand-in. If the sample's difference has none
// of those, it is the difference of every instance that gives the same sample.
type Differ struct {
	View    fleet.View
	Service *service.Service

	known memo[digest, []string]
}

// Difference returns lines that may be shared, and must not be changed.
func (d *Differ) Difference(rec *record.Record, from record.Values) []string {
	if len(rec.InstanceID) < shortestMasked || !strings.HasSuffix(rec.Deployment, rec.InstanceID) {
		return Difference(d.View, d.Service, rec, from)
	}
	sample, sampleFrom := withStandIns(rec, from)
	text, _ := json.Marshal([]*record.Record{sample, {Desired: sampleFrom}}) // a record always encodes
	lines, _ := d.known.load(sha256.Sum256(text), func() ([]string, error) {
		lines, err := betweenManifests(sidesOf(d.View, d.Service, sample, sampleFrom))
		if err == nil && !strings.Contains(strings.Join(lines, "\n"), standIn) {
			return lines, nil
		}
		return nil, nil // each instance must be rendered itself
	})
	if lines == nil {
		return Difference(d.View, d.Service, rec, from)
	}
	return lines
}

// withStandIns returns a change with all that is particular to its instance replaced.
func withStandIns(rec *record.Record, from record.Values) (*record.Record, record.Values) {
	count := 0
	next := func() string {
		count++
		return fmt.Sprintf("%s%d-", standIn, count)
	}
	sample := &record.Record{InstanceID: next(), ServiceID: rec.ServiceID, Director: rec.Director, Platform: rec.Platform, Organization: next(), Space: next()}
	sample.Deployment = strings.TrimSuffix(rec.Deployment, rec.InstanceID) + sample.InstanceID
	if rec.Parent != (record.Parent{}) {
		sample.Parent = record.Parent{InstanceID: next(), Deployment: next()}
	}
	own := func(v record.Values) record.Values {
		return record.Values{Epoq: sampleEpoq, PlanID: v.PlanID, Version: v.Version, Frozen: v.Frozen, Linked: v.Linked, Name: next(), User: next(), Parameters: v.Parameters, Overrides: v.Overrides}
	}
	to, was := own(rec.Desired), own(from)
	if from.Name == rec.Desired.Name {
		was.Name = to.Name
	}
	if from.User == rec.Desired.User {
		was.User = to.User
	}
	a, b := disguiseEqual(from.Parameters, rec.Desired.Parameters, next)
	was.Parameters, to.Parameters = a.(map[string]any), b.(map[string]any)
	sample.Desired = to
	if before := rec.History.Running(); !before.Epoq.IsZero() {
		previous, _ := disguiseEqual(before.Parameters, before.Parameters, next)
		before.Parameters = previous.(map[string]any)
		sample.History = sample.History.With(own(before), record.Succeeded)
	}
	return sample, was
}

// disguiseEqual returns two values with a stand-in wherever both have the same text.
func disguiseEqual(a, b any, next func() string) (_, _ any) {
	switch x := a.(type) {
	case string:
		if reflect.DeepEqual(a, b) {
			text := next()
			return text, text
		}
	case map[string]any:
		if y, ok := b.(map[string]any); ok {
			x, y = maps.Clone(x), maps.Clone(y)
			for _, key := range slices.Sorted(maps.Keys(x)) {
				if _, both := y[key]; both {
					x[key], y[key] = disguiseEqual(x[key], y[key], next)
				}
			}
			return x, y
		}
	case []any:
		if y, ok := b.([]any); ok {
			x, y = slices.Clone(x), slices.Clone(y)
			for n := range min(len(x), len(y)) {
				x[n], y[n] = disguiseEqual(x[n], y[n], next)
			}
			return x, y
		}
	}
	return a, b
}
