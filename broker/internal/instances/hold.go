package instances

import (
	"context"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A Holding is an instance's hold, as it stands after a change of it.
type Holding struct {
	InstanceID string `json:"instance_id"`
	Version    string `json:"version"`
	// Hold and Was are nil for none.
	Hold *record.Hold `json:"hold"`
	Was  *record.Hold `json:"was"`
	// Warnings say what the hold cannot keep from the instance.
	Warnings []string `json:"warnings"`
}

// Hold keeps an instance at its version until a time, or if that is zero until Unhold.
func (c *Controller) Hold(ctx context.Context, id, reason string, until time.Time) (Holding, error) {
	holding, err := c.changeHold(ctx, id, func(i lifecycle.Instance, now time.Time) (lifecycle.Decision, error) {
		return lifecycle.Hold(i, reason, until, now)
	})
	if err != nil {
		return Holding{}, fmt.Errorf("cannot hold instance %q: %w", id, err)
	}
	return holding, nil
}

// Unhold lifts an instance's hold, if it has one.
func (c *Controller) Unhold(ctx context.Context, id string) (Holding, error) {
	holding, err := c.changeHold(ctx, id, func(i lifecycle.Instance, _ time.Time) (lifecycle.Decision, error) { return lifecycle.Unhold(i) })
	if err != nil {
		return Holding{}, fmt.Errorf("cannot unhold instance %q: %w", id, err)
	}
	return holding, nil
}

func (c *Controller) changeHold(ctx context.Context, id string, decide func(lifecycle.Instance, time.Time) (lifecycle.Decision, error)) (holding Holding, err error) {
	if c.Fleet.ReadOnly {
		return holding, fleet.ErrReadOnly
	}
	_, err = c.accept(ctx, id, func(v fleet.View, i lifecycle.Instance, _ *secret.Sealer) (lifecycle.Decision, *service.Service, error) {
		decision, err := decide(i, v.Now)
		if err != nil {
			return decision, nil, err
		}
		holding = Holding{InstanceID: id, Version: i.LowestVersion(v.Now), Hold: decision.Record.Hold, Was: i.Record.HoldAt(v.Now), Warnings: []string{}}
		if holding.Hold != nil {
			holding.Warnings = lifecycle.HoldWarnings(i, v.Now)
		}
		return decision, nil, nil
	})
	return holding, lifecycle.Explain(err)
}
