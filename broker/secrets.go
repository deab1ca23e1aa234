package broker

import (
	"context"

	"github.com/epoq-broker/epoq/templates/record"
)

// SecretsOf returns every secret that a text about an instance may quote. held is
// the director's manifest, or nil. It fails unless all of them can be read.
func (b *Broker) SecretsOf(ctx context.Context, rec *record.Record, held []byte) (*record.Redaction, error) {
	view, err := b.fleet.Cached()
	if err != nil {
		return nil, err
	}
	vault, err := b.vaults.Of(rec)
	if err != nil {
		return nil, err
	}
	return vault.SecretsOf(ctx, view, rec, held)
}
