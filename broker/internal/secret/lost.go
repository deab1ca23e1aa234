package secret

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// A LostValue is a secret parameter that an instance needs, and that CredHub lacks.
type LostValue struct {
	// Location is its place among the parameters, and Path where CredHub should have it.
	Location, Path string
}

// needed returns the names of the secrets without which an instance cannot be updated.
func needed(i lifecycle.Instance, now time.Time) []string {
	names := inForce(i.Record)
	for _, v := range i.InForce(now) { // the record may not have the last outcome yet
		names = append(names, v.Secrets()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// namesByLocation returns the names of a record's secrets, the desired one first.
func namesByLocation(rec *record.Record) map[string][]string {
	names := map[string][]string{}
	for _, v := range rec.AllValues() {
		params.MapSecrets(v.Parameters, nil, func(location string, value any) any {
			names[location] = append(names[location], record.SecretName(value))
			return value
		})
	}
	return names
}

// Lost returns the values that an instance's tenant would have to send again with an update, one for each location.
func (v *Vault) Lost(ctx context.Context, i lifecycle.Instance, now time.Time) (lost []LostValue, _ error) {
	names, deployment := needed(i, now), i.Record.Deployment
	known, err := v.read(ctx, deployment, names)
	if err != nil {
		return nil, err
	}
	isLost := func(name string) bool { return known[name] == nil && slices.Contains(names, name) }
	held := namesByLocation(i.Record)
	for _, location := range slices.Sorted(maps.Keys(held)) {
		if n := slices.IndexFunc(held[location], isLost); n >= 0 {
			lost = append(lost, LostValue{location, v.Path(deployment, held[location][n])})
		}
	}
	return lost, nil
}
