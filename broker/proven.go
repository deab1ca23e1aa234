package broker

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators"
	"github.com/epoq-broker/epoq/templates"
)

const maxProven = 1024

// proven remembers what is known to render. Rendering takes most of the time of
// a request, and whether it works depends on the model, the plan and the keys and
// types of the values, not on their text. So it is done once for each such shape,
// on a stand-in whose text is unlike any real instance's.
type proven struct {
	mu    sync.Mutex
	added map[[sha256.Size]byte]operators.Files // by shape, the generated files besides coab-vars.yml
}

// template is prepare for a caller that needs no manifest.
func (p *proven) template(model *templates.Model, record *templates.Record, coa bool) (operators.Files, error) {
	files, sample := operators.Files(model.Template()).ForPlan(record.Desired.PlanID), standIn(record)
	shape := shapeOf(model, files, sample)
	p.mu.Lock()
	added, known := p.added[shape]
	p.mu.Unlock()
	if !known {
		var err error
		if added, _, err = prepare(model, sample, coa); err != nil {
			// The real values have the last word, and give the error that fits them.
			files, _, err = prepare(model, record, coa)
			return files, err
		}
		maps.DeleteFunc(added, func(name string, data []byte) bool {
			return name == templates.VarsFile || bytes.Equal(data, files[name])
		})
		p.remember(shape, added)
	}
	vars, _, err := record.Vars(params.Rules{COA: coa}.Safe)
	maps.Copy(files, added)
	files[templates.VarsFile] = vars
	return files, err
}

func (p *proven) remember(shape [sha256.Size]byte, added operators.Files) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.added == nil || len(p.added) >= maxProven {
		p.added = map[[sha256.Size]byte]operators.Files{}
	}
	p.added[shape] = added
}

func shapeOf(model *templates.Model, files operators.Files, sample *templates.Record) (sum [sha256.Size]byte) {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %v\n", model.Manifest, model.Dangling)
	_ = json.NewEncoder(hash).Encode(sample) // a record always encodes
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintf(hash, "%q %d\n", name, len(files[name]))
		hash.Write(files[name])
	}
	return [sha256.Size]byte(hash.Sum(nil))
}

// standIn returns a record of the same shape. Its deployment's name has the same
// relation to its id, since a model may spell the one with the other.
func standIn(record *templates.Record) *templates.Record {
	const id = "stand-in"
	sample := &templates.Record{InstanceID: record.InstanceID, Deployment: record.Deployment, ServiceID: record.ServiceID}
	if prefix, ok := strings.CutSuffix(record.Deployment, record.InstanceID); ok {
		sample.InstanceID, sample.Deployment = id, prefix+id
	}
	sample.Platform, sample.Organization, sample.Space = params.Blank, params.Blank, params.Blank
	if record.Parent != (templates.Parent{}) {
		sample.Parent = templates.Parent{InstanceID: params.Blank, Deployment: params.Blank}
	}
	blank := func(v templates.Values) templates.Values {
		if !v.Epoq.IsZero() {
			v.Epoq, v.Name, v.User = completion.Next(time.Unix(1, 0)), params.Blank, params.Blank
			v.Parameters, v.Given, v.COAB = params.Shape(v.Parameters), nil, ""
		}
		return v
	}
	sample.Desired, sample.Deployed = blank(record.Desired), blank(record.Deployed)
	return sample
}
