package render

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/disks"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

const maxShapes = 1024

// sampleEpoq has as many digits as a real one, or masking it would garble versions such as 1.10.
var sampleEpoq = completion.Next(time.Unix(1_000_000_000, 0))

// A Cache remembers what is known to render. Rendering takes most of the time of
// a request, and whether it works depends on the model, the plan and the keys and
// types of the values, not on their text. So it is done once for each such shape,
// on a sample whose text is unlike any real instance's.
type Cache struct {
	added  memo[digest, manifests.Files] // by shape, the generated files besides coab-vars.yml
	shapes memo[[2]digest, shapeAnswer]  // by the shapes before and after
	lost   memo[[2]digest, disks.Losses] // by the states before and after

	variables memo[digest, []string] // by the files that name them
}

type digest = [sha256.Size]byte

// A memo forgets everything once it is full. The zero value is ready.
type memo[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]V
}

// load returns the value of a key, and computes one that is not known. An error is not remembered.
func (m *memo[K, V]) load(key K, compute func() (V, error)) (V, error) {
	m.mu.Lock()
	value, known := m.values[key]
	m.mu.Unlock()
	if known {
		return value, nil
	}
	value, err := compute()
	if err != nil {
		return value, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil || len(m.values) >= maxShapes {
		m.values = map[K]V{}
	}
	m.values[key] = value
	return value, nil
}

// Template is Prepare for a caller that needs no manifest.
func (c *Cache) Template(model *templates.Model, rec *record.Record, deployer lifecycle.Deployer) (manifests.Files, error) {
	sample := sampleOf(rec, params.Shape)
	files := Files(model, sample)
	added, err := c.added.load(shapeOf(model, sample), func() (manifests.Files, error) {
		all, _, err := Prepare(model, sample, deployer)
		maps.DeleteFunc(all, func(name string, data []byte) bool {
			return name == record.VarsFile || bytes.Equal(data, files[name])
		})
		return all, err
	})
	if err != nil { // the real values have the last word, and give the error that fits them
		files, _, err = Prepare(model, rec, deployer)
		return files, err
	}
	vars, _, err := rec.Vars(params.Rules{COA: deployer.RendersForItself()}.Safe)
	maps.Copy(files, added)
	maps.Copy(files, model.OwnVars(rec))
	files[record.VarsFile] = vars
	return files, err
}

// shapeOf stands for all that a record's manifest is made from.
func shapeOf(model *templates.Model, rec *record.Record) digest {
	hash, files := sha256.New(), model.Digest()
	hash.Write(files[:])
	encoder := json.NewEncoder(hash)
	_, _ = encoder.Encode(rec), encoder.Encode(model.OwnVars(rec)) // both always encode
	return digest(hash.Sum(nil))
}

// sampleOf returns a record of the same shape. Its deployment's name has the same
// relation to its id, since a model may spell the one with the other.
func sampleOf(rec *record.Record, disguise func(map[string]any) map[string]any) *record.Record {
	const id = "stand-in"
	sample := &record.Record{InstanceID: rec.InstanceID, Deployment: rec.Deployment, ServiceID: rec.ServiceID, Director: rec.Director}
	if prefix, ok := strings.CutSuffix(rec.Deployment, rec.InstanceID); ok {
		sample.InstanceID, sample.Deployment = id, prefix+id
	}
	sample.Platform, sample.Organization, sample.Space = params.Blank, params.Blank, params.Blank
	if rec.Parent != (record.Parent{}) {
		sample.Parent = record.Parent{InstanceID: params.Blank, Deployment: params.Blank}
	}
	blank := func(v record.Values) record.Values {
		if !v.Epoq.IsZero() {
			v.Epoq, v.Name, v.User = sampleEpoq, params.Blank, params.Blank
			v.Parameters, v.Given, v.COAB, v.Errands, v.RolledBack = disguise(v.Parameters), nil, "", nil, false
		}
		return v
	}
	sample.Desired, sample.History = blank(rec.Desired), sample.History.With(blank(rec.History.Running()), record.Succeeded)
	return sample
}
