package broker

import (
	"context"

	"github.com/epoq-broker/epoq/broker/internal/adoption"
	"github.com/epoq-broker/epoq/templates/record"
)

// The types of Adopt.
type (
	// An AdoptionOrder says which deployments to adopt.
	AdoptionOrder = adoption.Order
	// An AdoptionResult is about one deployment. It holds no secret.
	AdoptionResult = adoption.Result
	// An AdoptingPipeline is one director's, as far as an adoption needs it.
	AdoptingPipeline = adoption.Pipeline
)

// The outcomes of an adoption that a caller tells from the others.
const (
	NotAdopted      = adoption.Refused
	AdoptionSkipped = adoption.Skipped
)

// Adopt takes over deployments that the on-demand broker, or a person, has made. pipelines are by director.
func (b *Broker) Adopt(ctx context.Context, order AdoptionOrder, pipelines map[string]AdoptingPipeline, report func(AdoptionResult)) error {
	return adoption.Adopter{Fleet: b.fleet, Instances: b.Instances, Vaults: b.vaults, Platforms: b.platforms}.Adopt(ctx, order, pipelines, report)
}

// Differences returns where a deploy of next would give an instance's machines anything else than held has given them.
func (b *Broker) Differences(ctx context.Context, rec *record.Record, next, held []byte) ([]string, error) {
	vault, err := b.vaults.Of(rec)
	if err != nil {
		return nil, err
	}
	transfer, err := vault.PlanTransfer(ctx, rec.Deployment, next, held)
	for _, path := range transfer.Lacking() {
		transfer.Differences = append(transfer.Differences, "CredHub lacks "+path)
	}
	return transfer.Differences, err
}
