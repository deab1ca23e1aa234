package secret

import (
	"reflect"
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// Settle returns a decision's record as it is to be committed. The secrets that git has had in
// clear move with a deploy. Without one, or without a CredHub, they stay as they were.
func (s *Sealer) Settle(decision lifecycle.Decision) *record.Record {
	inGit := s.valuesInGit()
	if len(inGit) == 0 || decision.Write == lifecycle.Nothing {
		return decision.Record
	}
	rec := *decision.Record
	if s.lacksCredHub(&rec) || decision.Write != lifecycle.DesiredState {
		rec.EditValues(func(v *record.Values) {
			v.Parameters, v.Given = record.OpenSecrets(v.Parameters, inGit), record.OpenSecrets(v.Given, inGit)
		})
		return &rec
	}
	var redaction record.Redaction
	redaction.AddParameter(inGit)
	rec.Operations = slices.Clone(rec.Operations)
	for n := range rec.Operations[:len(rec.Operations)-1] {
		op := &rec.Operations[n]
		op.Description, op.Detail = redaction.Apply(op.Description), redaction.Apply(op.Detail)
		op.Request = "" // the digest would confirm a guess
	}
	return &rec
}

// valuesInGit returns, by name, the drafts' values that git has, also at another place in their list.
func (s *Sealer) valuesInGit() map[string]any {
	values := map[string]any{}
	for _, d := range s.drafts {
		if slices.ContainsFunc(s.drafts, d.repeatsGit) {
			values[d.name] = d.value
		}
	}
	return values
}

func (d *draft) repeatsGit(other *draft) bool {
	return other.inGit && reflect.DeepEqual(d.value, other.value) && params.PathOf(d.location) == params.PathOf(other.location)
}
