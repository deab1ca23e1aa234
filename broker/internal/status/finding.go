package status

import "github.com/epoq-broker/epoq/broker/assess"

// A Finding is something that needs an operator. It quotes no parameter.
type Finding struct {
	// Deployment and InstanceID are empty where they do not apply, or are not known.
	Deployment string      `json:"deployment_name"`
	InstanceID string      `json:"instance_id"`
	Kind       assess.Kind `json:"kind"`
	// Problem says what is wrong and what to do, with commands between backquotes.
	Problem string `json:"problem"`
	// Output is the end of what a failed errand printed. It may hold any character.
	Output string `json:"output,omitempty"`
	// Repaired says that this is no longer so. Problem then says what was done.
	Repaired bool `json:"repaired,omitempty"`
}

// Finding returns a finding about the instance.
func (i Instance) Finding(kind assess.Kind, problem string) Finding {
	return Finding{Deployment: i.Deployment, InstanceID: i.InstanceID, Kind: kind, Problem: problem}
}

// Findings returns one for each of the instance's conditions.
func (i Instance) Findings(conditions ...assess.Condition) (findings []Finding) {
	for _, c := range conditions {
		findings = append(findings, i.Finding(c.Kind, c.String()))
	}
	return findings
}

// CannotRead words the problem of a file that makes no sense.
func CannotRead(reason string) string { return reason + ". " + assess.FixFile }

// Vanished words the problem of a record that is lost.
func Vanished(reason string) string { return "A broker has seen that " + reason + "." }
