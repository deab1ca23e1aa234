package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/epoq-broker/epoq/operators/director/simulator/foundation"
)

// The steps in this file go through the simulated Cloud Controller.

func (s *environment) register(ctx context.Context) error {
	_, err := s.operatorRuns(ctx, 0, "register --url "+s.brokerURL)
	return err
}

// createThroughCF creates instances at once, with parameters for the first. It waits
// until Epoq has had Cloud Controller read the catalog that offers them.
func (s *environment) createThroughCF(ctx context.Context, parameters json.RawMessage, instances ...*instance) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	var group errgroup.Group
	for _, i := range instances {
		offering := strings.TrimSuffix(i.service(), "-service")
		plan, own := strings.TrimPrefix(i.plan, offering+"-"), parameters
		group.Go(func() error {
			if !until(ctx, func() bool { return s.cf.Offers(offering, plan, i.version) }) {
				return fmt.Errorf("the marketplace should offer the plan %s of %s at version %q", plan, offering, i.version)
			}
			return s.cf.Create(ctx, foundation.Instance{GUID: i.id, Name: i.name, Offering: offering, Plan: plan}, own)
		})
		parameters = nil
	}
	err := group.Wait()
	if err == nil {
		s.say("Cloud Controller: create succeeded")
	}
	return err
}

// awaitCF waits until Cloud Controller has some instances at a version, with or without an upgrade on offer.
func (s *environment) awaitCF(ctx context.Context, version string, upgrade bool, instances ...*instance) error {
	for _, i := range instances {
		var known foundation.Instance
		if !until(ctx, func() bool {
			known, _ = s.cf.Instance(i.id)
			return known.Version == version && known.UpgradeAvailable == upgrade
		}) {
			return fmt.Errorf("%s should be at %s in Cloud Controller, and is %+v", i.name, version, known)
		}
		s.say("cf services: %-8s version %s, upgrade available: %t", i.name, version, upgrade)
	}
	return nil
}

// until reports whether a condition came true within waitTimeout, and before ctx ended.
func until(ctx context.Context, condition func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	for !condition() {
		if ctx.Err() != nil {
			return false
		}
		time.Sleep(50 * time.Millisecond)
	}
	return true
}
