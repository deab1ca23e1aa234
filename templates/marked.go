package templates

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"math"
	"strconv"

	"gopkg.in/yaml.v3"

	"github.com/epoq-broker/epoq/completion"
)

// Marked returns the values in the marker of a deployment's manifest. Those
// that the marker lacks are taken from fallback. Frozen and Linked always are.
func (r *Reader) Marked(secrets fs.FS, deployment string, fallback Values) (Values, error) {
	path := r.Paths(deployment).Manifest
	data, err := fs.ReadFile(secrets, path)
	if err != nil {
		return Values{}, err
	}
	v := fallback
	if v.Epoq, err = completion.ReadMarker(data); err != nil {
		return Values{}, fmt.Errorf("%s: %w", path, err)
	}
	// The rest of the manifest is the director's to judge, whatever its size.
	var manifest struct {
		Marker struct {
			PlanID          string                   `yaml:"plan_id"`
			MaintenanceInfo struct{ Version string } `yaml:"maintenance_info"`
			Context         struct{ Name *string }
			Parameters      map[string]any
		} `yaml:"coab_completion_marker"`
	}
	if yaml.Unmarshal(data, &manifest) != nil {
		// The library's message quotes values, and these are a tenant's.
		return Values{}, fmt.Errorf("%s is not valid YAML, or its marker is not shaped like %s: correct or remove the file", path, VarsFile)
	}
	marker := manifest.Marker
	v.PlanID = cmp.Or(marker.PlanID, v.PlanID)
	v.Version = cmp.Or(marker.MaintenanceInfo.Version, v.Version)
	v.Name = *cmp.Or(marker.Context.Name, &v.Name)
	if marker.Parameters != nil {
		if _, ok := toJSON(marker.Parameters); !ok {
			return Values{}, fmt.Errorf("%s: the marker's parameters have a key or a value that JSON cannot hold: put it in quotes", path)
		}
		v.Parameters, v.Given = marker.Parameters, nil
	}
	return v, nil
}

// toJSON turns decoded YAML into JSON's types, in place, with each number in
// the one spelling that parameters have.
func toJSON(value any) (converted any, ok bool) {
	switch v := value.(type) {
	case nil, bool, string:
		return v, true
	case int, int64, uint64:
		return json.Number(fmt.Sprint(v)), true
	case float64:
		if v == math.Trunc(v) && math.Abs(v) < 1<<63 {
			return json.Number(strconv.FormatInt(int64(v), 10)), true
		}
		return json.Number(strconv.FormatFloat(v, 'g', -1, 64)), !math.IsInf(v, 0) && !math.IsNaN(v)
	case []any:
		for i := range v {
			if v[i], ok = toJSON(v[i]); !ok {
				return nil, false
			}
		}
		return v, true
	case map[string]any:
		for key := range v {
			if v[key], ok = toJSON(v[key]); !ok {
				return nil, false
			}
		}
		return v, true
	}
	return nil, false
}
