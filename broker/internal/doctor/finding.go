package doctor

import (
	"bytes"
	"encoding/json"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/describe"
)

// A Finding is something that needs an operator, as doctor presents it.
type Finding struct {
	assess.Finding
	// Output is the end of what a failed errand printed. It may hold any character.
	Output string
	// Repaired says that this is no longer so. Detail then says what was done.
	Repaired bool
}

// MarshalJSON words the condition as one text.
func (f Finding) MarshalJSON() ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // that is for the caller's encoder to decide
	err := encoder.Encode(struct {
		Deployment string      `json:"deployment_name"`
		InstanceID string      `json:"instance_id"`
		Kind       assess.Kind `json:"kind"`
		Problem    string      `json:"problem"`
		Output     string      `json:"output,omitempty"`
		Repaired   bool        `json:"repaired,omitempty"`
	}{f.Deployment, f.InstanceID, f.Kind, f.String(), f.Output, f.Repaired})
	return text.Bytes(), err
}

// newFinding returns one that offers no remedy. Its problem says what is wrong and what to do.
func newFinding(deployment, instanceID string, kind assess.Kind, problem string) Finding {
	condition := assess.Condition{Kind: kind, Detail: problem}
	return Finding{Finding: assess.Finding{Deployment: deployment, InstanceID: instanceID, Condition: condition}}
}

func findingOf(line *describe.Instance, kind assess.Kind, problem string) Finding {
	return newFinding(line.Deployment, line.InstanceID, kind, problem)
}

// findingsOf returns one for each of an instance's conditions.
func findingsOf(line *describe.Instance, conditions ...assess.Condition) (findings []Finding) {
	for _, c := range conditions {
		findings = append(findings, Finding{Finding: assess.Finding{Deployment: line.Deployment, InstanceID: line.InstanceID, Condition: c}})
	}
	return findings
}

// generalFinding returns one that is about no deployment.
func generalFinding(kind assess.Kind, problem string) Finding {
	return newFinding("", "", kind, problem)
}

// cannotRead words the problem of a file that makes no sense.
func cannotRead(cause error) string { return cause.Error() + ". " + assess.AdviceOnFile(cause) }

// A findingKey is the same for two findings that say the same.
type findingKey struct {
	deployment, instanceID string
	kind                   assess.Kind
	problem                string
}

func keyOf(f Finding) findingKey {
	return findingKey{f.Deployment, f.InstanceID, f.Kind, f.String()}
}
