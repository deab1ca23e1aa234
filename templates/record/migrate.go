package record

import (
	"strings"
)

// This file alone knows how formats 1 and 2 differ from the present one.

// An olderRecord has a slot for each kind of deploy, where a Record has a History.
type olderRecord struct {
	Record
	Desired  olderValues   `json:"desired"`
	Deployed olderValues   `json:"deployed"` // the last success
	Previous olderValues   `json:"previous"` // the success before the last change
	Applied  olderValues   `json:"applied"`  // a later failure whose manifest the director holds
	Attempts []olderValues `json:"attempts"` // failures that may be partly applied
	Outgrown *Values       `json:"outgrown"` // the version from before the last upgrade
}

type olderValues struct {
	Values
	Restored bool `json:"restored"`
}

func (v olderValues) values() Values {
	v.RolledBack = v.Restored
	return v.Values
}

// migrate reads a record of an older format.
func migrate(data []byte, format int) (*Record, error) {
	old, err := unmarshal[olderRecord](data)
	if err != nil {
		return nil, err
	}
	old.labelsToOrigins()
	if format == 1 {
		old.fromFormat1()
	}
	rec := &old.Record
	rec.Desired, rec.History = old.Desired.values(), old.history()
	return rec, nil
}

func (old *olderRecord) history() (h History) {
	if old.Deployed.Epoq.IsZero() {
		return nil
	}
	if !old.Previous.Epoq.IsZero() {
		h = History{{old.Previous.values(), Succeeded}}
	}
	h = append(h, Deploy{old.Deployed.values(), Succeeded})
	if old.Outgrown != nil {
		h = append(History{{*old.Outgrown, Succeeded}}, h...).trimmed()
	}
	if !old.Applied.Epoq.IsZero() {
		h = append(h, Deploy{old.Applied.values(), Applied})
	}
	for _, attempt := range old.Attempts {
		h = append(h, Deploy{attempt.values(), Partial})
	}
	return h
}

// labelsToOrigins reads the label that an operation had in place of a digest, if no platform asked for it.
func (old *olderRecord) labelsToOrigins() {
	for n := range old.Operations {
		op := &old.Operations[n]
		label, rollout, _ := strings.Cut(op.Request, " ")
		if origin := Origin(label); origin != ByPlatform && origin.known() {
			op.Origin, op.Rollout, op.Request = origin, rollout, ""
		} else if followsDelete := n > 0 && old.Operations[n-1].Kind == Delete; followsDelete && op.Kind == Update && label == "" {
			op.Origin = ByUndelete
		}
	}
}

// fromFormat1 gives the values what format 1 kept only in its settings and in the
// labels of its operations. The errands of an earlier version stay unknown.
func (old *olderRecord) fromFormat1() {
	old.Desired.Errands = new(old.Settings.Errands)
	for _, op := range old.Operations {
		old.Desired.Restored = op.Origin == ByRollback || op.Origin == ByRedeploy && old.Desired.Restored
	}
	if !old.Deployed.Epoq.IsZero() && old.Deployed.Version == old.Desired.Version {
		old.Deployed.Errands = old.Desired.Errands
		old.Deployed.Restored = old.Desired.Restored && old.Deployed.Epoq == old.Desired.Epoq
	}
}
