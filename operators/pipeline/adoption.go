package pipeline

import (
	"context"
	"time"
)

// An Adopting pipeline does for `epoq adopt` what needs the director, whoever deploys the instances otherwise.
type Adopting struct{ p *Pipeline }

// Adopting returns that side of a pipeline, which must have a director.
func (p *Pipeline) Adopting() Adopting { return Adopting{p} }

// Deployments returns the names of the director's.
func (a Adopting) Deployments(ctx context.Context) ([]string, error) {
	return a.p.director.Deployments(ctx)
}

// ManifestAtRest is the Checker's.
func (a Adopting) ManifestAtRest(ctx context.Context, deployment string) ([]byte, error) {
	return a.p.checks.ManifestAtRest(ctx, deployment)
}

// WouldTouch is the Checker's.
func (a Adopting) WouldTouch(ctx context.Context, deployment string, held []byte) ([]string, error) {
	return a.p.checks.WouldTouch(ctx, deployment, held)
}

// DeployMarker is Once for one instance's adoption. It returns the id of the task if that has changed a machine.
func (a Adopting) DeployMarker(ctx context.Context, id string) (touching int, _ error) {
	only := *a.p
	only.onlyAdopts = id
	if err := only.Once(ctx); err != nil {
		return 0, err
	}
	v, err := a.p.source.Stores.AsOf(ctx, time.Time{})
	if err != nil {
		return 0, err
	}
	i, err := a.p.source.Instance(v, id)
	if err != nil || i.Report().Task == 0 {
		return 0, err
	}
	progress, err := a.p.director.Follow(i.Report().Task).Poll(ctx)
	if !progress.Changing {
		return 0, err
	}
	return progress.ID, err
}
