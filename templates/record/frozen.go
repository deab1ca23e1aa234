package record

import "encoding/json"

// A FrozenModel describes a frozen version of a model. It is stored beside the model's files.
// The first use of a version freezes it, as .epoq/models/<service>/<version>/frozen.json.
type FrozenModel struct {
	Model string `json:"model"`
	// Plans are the ids that the catalog had when the version was frozen.
	Plans []string `json:"plans"`
	// Recipe is the part that all plans share. It is nil for a version that was
	// frozen with its files alone.
	Recipe *Recipe `json:"recipe,omitempty"`
	// Settings are by plan id. A plan that has none here gets them at its next use.
	Settings map[string]PlanSettings `json:"settings,omitempty"`
	// Directors gains a director that it lacks at that one's first use.
	Directors DirectorVars `json:"directors,omitempty"`
}

// A Recipe says which of a model's files make its manifest, beyond those that
// count by their names. Paths start at the template directory.
type Recipe struct {
	Manifest  string   `json:"manifest,omitempty"`
	Ops       []string `json:"ops,omitempty"`
	VarsFiles []string `json:"vars_files,omitempty"`
	// Vars have each value as one line of YAML.
	Vars map[string]string `json:"vars,omitempty"`
}

// PlanSettings are what a version of a service file says of one plan.
type PlanSettings struct {
	Name string `json:"name"`
	// Recipe is the plan's own part, which comes after the shared one.
	Recipe       Recipe         `json:"recipe,omitzero"`
	Errands      Errands        `json:"errands,omitzero"`
	Credentials  map[string]any `json:"credentials,omitzero"`
	NestedBroker *NestedBroker  `json:"nested_broker,omitempty"`
	Database     *Database      `json:"database,omitempty"`
	Adapter      string         `json:"adapter,omitempty"`
	Bindable     bool           `json:"bindable"`
	// Schemas are as the catalog shows them.
	Schemas json.RawMessage `json:"schemas"`
}

// ParseFrozenModel reads the description of a frozen model.
func ParseFrozenModel(data []byte) (*FrozenModel, error) { return decode[FrozenModel](data) }

// Encode returns the content of the description's file.
func (m *FrozenModel) Encode() ([]byte, error) {
	return encode(struct {
		header
		*FrozenModel
	}{header{format}, m})
}
