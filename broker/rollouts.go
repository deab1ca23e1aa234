package broker

import "context"

// runRollouts advances the rollouts in git, until ctx ends.
func (b *Broker) runRollouts(context.Context) {}
