package record

import (
	"reflect"
	"unique"
)

// share makes a record that has just been read take less memory, since a broker holds
// those of the whole fleet. Its states share what is equal, and records share common texts.
func (r *Record) share() {
	intern(&r.Service, &r.ServiceID, &r.Owner, &r.Platform, &r.ToldPlanID, &r.Terms.DisplayName, &r.Organization, &r.Space, &r.Placed)
	internJSON(r.Context)
	shareEqual(&r.Desired.Errands, &r.Terms.Errands)
	for _, v := range []*Values{&r.Desired, &r.Deployed, &r.Previous} {
		intern(&v.PlanID, &v.Version, &v.Frozen, &v.Linked, &v.Name, &v.User)
		internJSON(v.Parameters)
		internJSON(v.Given)
		shareEqual(&v.Parameters, r.Desired.Parameters)
		shareEqual(&v.Given, r.Desired.Given)
		shareEqual(&v.Errands, r.Desired.Errands)
		shareEqual(&v.Overrides, r.Desired.Overrides)
	}
	for n := range r.Operations {
		op := &r.Operations[n]
		intern(&op.Login, &op.PlanID, &op.User)
	}
}

func intern(texts ...*string) {
	for _, text := range texts {
		*text = unique.Make(*text).Value()
	}
}

func internJSON(object map[string]any) {
	for key, value := range object {
		switch inner := value.(type) {
		case string:
			value = unique.Make(value).Value()
		case map[string]any:
			internJSON(inner)
		}
		intern(&key)
		object[key] = value // which replaces the key too
	}
}

func shareEqual[T any](field *T, other T) {
	if reflect.DeepEqual(*field, other) {
		*field = other
	}
}
