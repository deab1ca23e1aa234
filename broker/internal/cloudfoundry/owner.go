package cloudfoundry

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/background"
	"github.com/epoq-broker/epoq/broker/internal/cloudcontroller"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
)

// listings are what the Cloud Controllers have of one instance under this broker, by platform.
type listings map[string]cloudcontroller.Instance

// owner returns the platform that is shown to own an instance, or "".
func (l listings) owner(i lifecycle.Instance, now time.Time) string {
	if len(l) != 1 {
		return ""
	}
	platform := slices.Collect(maps.Keys(l))[0]
	known, state := l[platform], i.State(now)
	// A record would make a failure of what COA may yet deploy.
	if i.Adopted && known.Busy() && state != lifecycle.Ready {
		return ""
	}
	// A create that was refused, because the id is taken, is listed too.
	if known.Failed("create") && state != lifecycle.CreateFailed {
		return ""
	}
	return platform
}

// An ownerSearch has what one replica remembers of the instances with no owner. It only saves requests.
type ownerSearch struct {
	platforms Platforms
	fleet     *fleet.Fleet

	commit    string
	ownerless []string // sorted, as of the commit
	rounds    retry
}

// NameOwners gives each instance with no owner to the one platform whose Cloud
// Controller has it, until ctx ends. With a single platform there is nothing to decide.
func (all Platforms) NameOwners(ctx context.Context, f *fleet.Fleet) {
	if len(all) == 0 || !f.HasSeveralPlatforms() {
		return
	}
	s := &ownerSearch{platforms: all, fleet: f}
	background.Watch(ctx, f.Stores, nil, func() time.Duration {
		start := time.Now()
		if !s.due() {
			return background.Rest(start)
		}
		if err := s.rounds.try(f, recheck, func() error { return s.round(ctx) }); err != nil && ctx.Err() == nil {
			f.Log.Warn("the owners of instances that have none were not found, and will be looked for again", "error", err)
		}
		return 0
	})
}

// due reports whether to ask now. The main loop logs what cannot be read.
func (s *ownerSearch) due() bool {
	v, err := s.fleet.Cached()
	if err != nil {
		return false
	}
	if v.Templates.Commit() != s.commit {
		instances, _, err := v.Ownerless()
		if err != nil {
			return false
		}
		var ids []string
		for _, i := range instances {
			ids = append(ids, i.Record.InstanceID)
		}
		slices.Sort(ids)
		if !slices.Equal(ids, s.ownerless) {
			s.rounds = retry{}
		}
		s.commit, s.ownerless = v.Templates.Commit(), ids
	}
	return len(s.ownerless) > 0 && s.rounds.due(v.Now)
}

func (s *ownerSearch) round(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, recheck)
	defer cancel()
	found, err := s.platforms.listings(ctx, s.ownerless)
	if err != nil || len(found) == 0 {
		return err
	}
	named, err := s.fleet.NameOwners(ctx, func(v fleet.View) (named []fleet.Ownership, _ error) {
		instances, _, err := v.Ownerless() // one that cannot be read is among doctor's findings
		for _, i := range instances {
			id := i.Record.InstanceID
			if owner := found[id].owner(i, v.Now); owner != "" {
				named = append(named, fleet.Ownership{InstanceID: id, Platform: owner})
			}
		}
		return named, err
	})
	for _, o := range named {
		s.fleet.Log.Info("a Cloud Controller has named an instance's owner", "instance_id", o.InstanceID, "platform", o.Platform)
	}
	return err
}

// listings asks every Cloud Controller about some instances. It fails if
// any does not answer, since that one may have them too.
func (all Platforms) listings(ctx context.Context, ids []string) (map[string]listings, error) {
	found := map[string]listings{}
	for name, p := range all {
		held, err := p.registration(ctx)
		if err != nil {
			return nil, fmt.Errorf("the Cloud Controller of %s: %w", name, err)
		}
		instances, err := p.Client.Instances(ctx, ids)
		if err != nil {
			return nil, fmt.Errorf("the Cloud Controller of %s: %w", name, err)
		}
		for id, known := range instances {
			if _, ours := held.plans[known.PlanGUID()]; !ours {
				continue
			}
			if found[id] == nil {
				found[id] = listings{}
			}
			found[id][name] = known
		}
	}
	return found, nil
}
