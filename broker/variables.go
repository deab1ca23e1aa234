package broker

import (
	"context"
	"encoding/json"
	"errors"
)

// VariableValues returns, as JSON, all the values of one of an instance's variables
// that its machines may run with, and the one that a deploy would take.
func (b *Broker) VariableValues(ctx context.Context, id, name string) (inUse []json.RawMessage, next json.RawMessage, err error) {
	v, err := b.fleet.Cached()
	if err != nil {
		return nil, nil, err
	}
	i, err := v.InstanceWithValues(id)
	if err != nil {
		return nil, nil, err
	}
	if i.Record == nil {
		return nil, nil, errors.New("the instance has no record")
	}
	vault, err := b.vaults.Of(i.Record)
	if err != nil {
		return nil, nil, err
	}
	if vault.CredHub == nil {
		return nil, nil, errors.New("reading its value needs credhub in the configuration")
	}
	deployment := vault.VariablesOf(i, v.Now)
	newest, err := deployment.Newest(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	values, err := deployment.InUse(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	for _, value := range values {
		text, err := json.Marshal(value)
		if err != nil {
			return nil, nil, err
		}
		inUse = append(inUse, text)
	}
	next, err = json.Marshal(newest)
	return inUse, next, err
}
