package record

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"

	"gopkg.in/yaml.v3"

	"github.com/epoq-broker/epoq/completion"
)

// varsFields are the keys that Epoq reads from a coab-vars.yml, and from the
// copy of one in a manifest's marker.
type varsFields struct {
	Epoq            string
	InstanceID      string                   `yaml:"instance_id"`
	ServiceID       string                   `yaml:"service_id"`
	PlanID          string                   `yaml:"plan_id"`
	MaintenanceInfo struct{ Version string } `yaml:"maintenance_info"`
	Parameters      map[string]any
	Context         struct {
		Platform     string
		User         string `yaml:"user_guid"`
		Space        string `yaml:"space_guid"`
		Organization string `yaml:"organization_guid"`
		Name         *string
		SecretNames  map[string]any `yaml:"secret_names"`
	}
}

// A Marker is the copy of coab-vars.yml in a manifest. A model may leave out all
// but the epoq, and COAB wrote no epoq.
type Marker struct {
	Epoq completion.Epoq
	// COAB is the marker's digest, to compare with Values.COAB. It is empty when
	// the manifest has no marker.
	COAB string

	fields    varsFields
	refers    bool // it has a reference to a secret
	misshapen bool // some key has the wrong type, and is missing from fields
}

// ParseMarker reads a manifest's marker, which is zero if there is none.
func ParseMarker(manifest []byte) (Marker, error) {
	var node yaml.Node
	epoq, err := completion.DecodeMarker(manifest, &node)
	if err != nil || node.Kind == 0 {
		return Marker{}, err
	}
	m := Marker{Epoq: epoq, COAB: fingerprint(&node)}
	m.refers = refersToSecret(&node)
	m.misshapen = node.Decode(&m.fields) != nil // the library's message would quote a tenant's values
	return m, nil
}

func refersToSecret(node *yaml.Node) bool {
	return SecretName(node.Value) != "" || slices.ContainsFunc(node.Content, refersToSecret)
}

// ServiceID returns the catalog's id of the instance's service, if the marker has it.
func (m Marker) ServiceID() string { return m.fields.ServiceID }

// MayShowSecrets reports whether the director may have written the values of secrets into
// the manifest that bears m, as it does at a restart. suspect is the answer for a marker
// with no context, which does not tell whether there are any.
func (m Marker) MayShowSecrets(suspect bool) bool {
	context := m.fields.Context
	return !m.refers && (context.SecretNames != nil || context.Name == nil && suspect)
}

// Values returns the values in the marker, with references in place of secrets. Those that it lacks are taken from
// fallback. Frozen and Linked always are.
func (m Marker) Values(fallback Values) (Values, error) {
	if m.misshapen {
		return Values{}, fmt.Errorf("its marker is not shaped like %s: correct or remove the file", VarsFile)
	}
	v := fallback
	v.Epoq = m.Epoq
	v.PlanID = cmp.Or(m.fields.PlanID, v.PlanID)
	v.Version = cmp.Or(m.fields.MaintenanceInfo.Version, v.Version)
	if v.Version != fallback.Version && v.Frozen != "" { // the fallback's model is not that version's
		v.Frozen, v.Errands = path.Dir(v.Frozen)+"/"+v.Version, nil
	}
	v.Name = *cmp.Or(m.fields.Context.Name, &v.Name)
	if m.fields.Parameters != nil {
		parameters := withReferences(m.fields.Parameters, m.fields.Context.SecretNames).(map[string]any)
		if _, ok := toJSON(parameters); !ok {
			return Values{}, errors.New("the marker's parameters have a key or a value that JSON cannot hold: put it in quotes")
		}
		v.Parameters, v.Given = parameters, nil
	}
	return v, nil
}

// Foreign says why the manifest that bears m is not that of a record's instance,
// or is "". An id is not proof enough: once a repository has lost a record,
// another tenant can ask for the same id.
func (m Marker) Foreign(r *Record) string {
	// A name that is no plain id is altered on its way into a manifest.
	differs := func(marked, recorded string) bool {
		return marked != "" && ValidID(recorded) && marked != recorded
	}
	switch f := m.fields; {
	case m.Epoq.IsZero() && f.InstanceID == "":
		return "its manifest has no readable coab_completion_marker"
	case differs(f.InstanceID, r.InstanceID):
		return fmt.Sprintf("its marker is that of instance %.255q", f.InstanceID)
	case differs(f.Context.Organization, r.Organization), differs(f.Context.Space, r.Space):
		return "its marker names another organization or space"
	}
	return ""
}
