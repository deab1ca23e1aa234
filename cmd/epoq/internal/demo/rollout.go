package demo

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

const (
	badStemcell  = "1.721"
	goodStemcell = "1.722"
)

// A fleet is the story of three instances that an operator upgrades. The first is the canary.
type fleet struct {
	story
	instances []*instance
}

func (t story) rollout(ctx context.Context) error {
	f := fleet{t, []*instance{
		{"1a6f3c58-92d4-4e07-b5a1-8c2e7d4f6b93", "carts", "small", "1.1.0"},
		{"5d82b9e1-4c6a-47f3-a0d8-3e9b1c7a5f24", "prices", "small", "1.1.0"},
		{"c47e0a93-7b15-4d62-9f3c-6a8d2e5b1c70", "search", "small", "1.1.0"},
	}}
	for _, version := range []string{badStemcell, goodStemcell} {
		t.director.AddStemcell(jammy(version))
	}
	return steps(ctx, f.provision, f.stopBadStemcell, f.rollBack, f.rollGoodStemcell, f.inStep)
}

func (f fleet) provision(ctx context.Context) error {
	f.heading("A small fleet: cf create-service redis small carts, prices and search")
	if err := f.createThroughCF(ctx, nil, f.instances...); err != nil {
		return err
	}
	return f.checkStemcells(newStemcell)
}

func (f fleet) checkStemcells(stemcell string) error {
	for _, i := range f.instances {
		if err := f.checkDeployed(i, deployed{1, 64, stemcell}); err != nil {
			return err
		}
	}
	return nil
}

func (f fleet) stopBadStemcell(ctx context.Context) error {
	f.heading("The operator commits stemcell %s as version 1.2.0. Nobody knows yet that Redis does not start on it", badStemcell)
	if err := f.release(ctx, redis, newStemcell, badStemcell, "1.1.0", "1.2.0"); err != nil {
		return err
	}
	f.say("Epoq has Cloud Controller read the catalog again:")
	if err := f.awaitCF(ctx, "1.1.0", true, f.instances...); err != nil {
		return err
	}
	if _, err := f.operatorRuns(ctx, 0, "rollout start --service redis --dry-run"); err != nil {
		return err
	}
	const reason = "'redis/4b9e2d71-0c58-4a36-8e1f-d7a3c6b50e92 (0)' is not running after update. Review logs for failed jobs: redis"
	defer f.director.Inject(simulator.Fault{At: simulator.Deploy, Reason: reason})()
	before := len(f.director.Tasks())
	out, err := f.operatorRuns(ctx, 1, "rollout start --service redis --max-in-flight 2 --wait")
	if err != nil {
		return err
	}
	if !strings.Contains(out, "failed: "+f.instances[0].id) {
		return errors.New("the rollout does not name the canary that failed")
	}
	for _, task := range f.director.Tasks()[before:] {
		if task.Deployment != f.instances[0].deployment() {
			return fmt.Errorf("the bad stemcell should have stopped at the canary, but reached %s", task.Deployment)
		}
	}
	f.say("director: no task touched prices or search")
	return nil
}

func (f fleet) rollBack(ctx context.Context) error {
	canary := f.instances[0]
	if _, err := f.operatorRuns(ctx, 0, "rollback "+canary.id); err != nil {
		return err
	}
	if _, err := f.poll(ctx, canary.path()+"/last_operation", func(last answer) bool { return last.State == "succeeded" }); err != nil {
		return err
	}
	return f.checkDeployed(canary, deployed{1, 64, newStemcell})
}

func (f fleet) rollGoodStemcell(ctx context.Context) error {
	f.heading("The operator commits the fixed stemcell %s as version 1.2.1", goodStemcell)
	if err := f.release(ctx, redis, badStemcell, goodStemcell, "1.2.0", "1.2.1"); err != nil {
		return err
	}
	if _, err := f.operatorRuns(ctx, 0, "rollout start --service redis --max-in-flight 2 --wait"); err != nil {
		return err
	}
	return f.checkStemcells(goodStemcell)
}

func (f fleet) inStep(ctx context.Context) error {
	f.heading("Epoq tells Cloud Controller of the upgrades, which deploys nothing")
	before := len(f.director.Tasks())
	if err := f.awaitCF(ctx, "1.2.1", false, f.instances...); err != nil {
		return err
	}
	if len(f.director.Tasks()) != before {
		return errors.New("an upgrade that a rollout has made should not be deployed again")
	}
	_, err := f.operatorRuns(ctx, 0, "doctor")
	return err
}
