package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/epoq-broker/epoq/templates/record"
)

const nextVersion = "1.0.1"

// outdatedFleet is fleet, with a new stemcell under a new version.
func (l *lab) outdatedFleet(ctx context.Context, size int, purpose string) (site, error) {
	s, err := l.fleet(ctx, size, purpose)
	if err != nil {
		return s, err
	}
	return s, s.templates.commit(ctx, slices.Values([]files{{
		"services/store.yml":               strings.Replace(serviceFile, version, nextVersion, 1),
		root + "/store/template/store.yml": strings.Replace(modelFiles()[root+"/store/template/store.yml"], "1.719", "1.720", 1),
	}}))
}

// measureDryRun runs two commands once each on one fleet, after a new stemcell. The time is the
// process's own, in user and system mode.
func (l *lab) measureDryRun(ctx context.Context) ([]row, error) {
	s, err := l.outdatedFleet(ctx, l.large, "dry-run")
	if err != nil {
		return nil, err
	}
	if err := l.configure(s, rand.Text()); err != nil {
		return nil, err
	}
	seconds := func(want string, args ...string) (float64, error) {
		cmd := l.epoq(ctx, s, append([]string{"rollout", "start", "--service", "store"}, args...)...)
		out, err := output(cmd)
		if err != nil {
			return 0, err
		}
		if !bytes.Contains(out, []byte(want)) {
			return 0, fmt.Errorf("%s did not print %q: %.500s", cmd, want, out)
		}
		return cpuOf(cmd), nil
	}
	dry, err := seconds("1.720", "--dry-run")
	if err != nil {
		return nil, err
	}
	start, err := seconds("rollout status")
	return []row{{
		measure: "`rollout start --dry-run`, CPU at " + thousands(l.large),
		epoq:    duration(dry),
		against: duration(start) + ", `rollout start`",
		verdict: atMost(dry/start, 3),
	}}, err
}

// How much more each instance may cost in the large fleet than in the medium one.
const (
	maxCPUGrowth    = 1.5
	maxPushedGrowth = 1.2
)

// measureRollout compares one rollout of a new stemcell to the large fleet with the mean of several to
// the medium one. Each has a step in flight for every client, and the benchmark as its pipeline. CPU
// is that of `epoq rollout start` and of the broker together. Bytes are those pushed to the templates.
//
// The large run lasts minutes, in which a shared machine's speed changes by more than the target
// allows. So one medium run comes before it, one after, and one for each sample is spread over it. The
// large one waits during those, and what its broker spends on waiting counts.
func (l *lab) measureRollout(ctx context.Context) ([]row, error) {
	var sum rolloutCost
	runs := 0
	runMedium := func() error {
		cost, err := l.rollOut(ctx, l.medium, func(int) error { return nil })
		sum, runs = rolloutCost{sum.cpu + cost.cpu, sum.pushed + cost.pushed}, runs+1
		return err
	}
	if err := runMedium(); err != nil {
		return nil, err
	}
	large, err := l.rollOut(ctx, l.large, func(deployed int) error {
		if deployed*l.samples < (runs-1)*l.large {
			return nil
		}
		return runMedium()
	})
	if err == nil {
		err = runMedium()
	}
	if err != nil {
		return nil, err
	}
	medium := rolloutCost{sum.cpu / float64(runs), sum.pushed / float64(runs)}
	measure, against := "A whole rollout of "+thousands(l.large), ", of "+thousands(l.medium)
	scale := float64(l.large) / float64(l.medium)
	return []row{
		{measure + ", CPU", duration(large.cpu), duration(medium.cpu) + against, atMost(large.cpu/medium.cpu, maxCPUGrowth*scale)},
		{measure + ", bytes pushed", megabytes(large.pushed), megabytes(medium.pushed) + against, atMost(large.pushed/medium.pushed, maxPushedGrowth*scale)},
	}, nil
}

// A rolloutCost is that of the command and the broker together.
type rolloutCost struct{ cpu, pushed float64 }

// rollOut upgrades a fleet, and plays its pipeline. It calls meanwhile, with the number
// of instances deployed so far, whenever the broker is waiting for that pipeline.
func (l *lab) rollOut(ctx context.Context, size int, meanwhile func(deployed int) error) (cost rolloutCost, err error) {
	s, err := l.outdatedFleet(ctx, size, "rollout")
	if err != nil {
		return cost, err
	}
	var served *broker
	pushed := l.bytesPushed(s.templates.url)
	before := pushed.Load()
	err = l.withBroker(ctx, s, func(b *broker) error {
		served = b
		start := l.epoq(ctx, s, "rollout", "start", "--service", "store", "--max-in-flight", strconv.Itoa(l.clients))
		if _, err := output(start); err != nil {
			return err
		}
		cost.cpu = cpuOf(start)
		return l.deploySteps(ctx, b, s, size, meanwhile)
	})
	if err != nil {
		return cost, err
	}
	l.say("the rollout of %s took %s to start and %s to run", thousands(size), duration(cost.cpu), duration(served.cpu))
	return rolloutCost{cost.cpu + served.cpu, float64(pushed.Load() - before)}, nil
}

// deploySteps commits a manifest for each step of the rollout, until that has moved every instance.
func (l *lab) deploySteps(ctx context.Context, b *broker, s site, size int, meanwhile func(deployed int) error) error {
	secrets, err := s.secrets.store()
	if err != nil {
		return err
	}
	waiting := map[string]instance{}
	for i := range instance(size) {
		waiting[i.id()] = i
	}
	for seen := ""; ; {
		if err := b.announcePush(ctx); err != nil {
			return err
		}
		var r *record.Rollout
		var deployed []files
		err := await(ctx, "the rollout's next steps", func() (bool, error) {
			tip, err := s.templates.tip()
			if err != nil || tip == seen {
				return false, err
			}
			seen = tip
			text, err := git(ctx, s.templates.dir, "cat-file", "blob", tip+":.epoq/rollouts/store.json")
			if err == nil {
				r, err = record.ParseRollout([]byte(text), "store")
			}
			if err != nil {
				return false, err
			}
			for _, step := range r.InFlight {
				if i, ok := waiting[step.InstanceID]; ok {
					delete(waiting, step.InstanceID)
					deployed = append(deployed, l.seedSnapshot.deployed.of(i, l.seedSnapshot.epoq, step.Epoq.String(), `"1.719"`, `"1.720"`, version, nextVersion))
				}
			}
			return len(deployed) > 0 || r.State != record.RolloutRunning, nil
		})
		switch {
		case err != nil:
			return err
		case r.State == record.RolloutFinished && len(waiting)+len(r.Failed)+len(r.LeftBehind) == 0:
			return nil
		case r.State != record.RolloutRunning:
			return fmt.Errorf("the rollout is %s with %d instances not started: %.500s", r.State, len(waiting), fmt.Sprint(r.Failed, r.LeftBehind))
		}
		if err := meanwhile(size - len(waiting) - len(deployed)); err != nil {
			return err
		}
		if err := write(ctx, secrets, slices.Values(deployed)); err != nil {
			return err
		}
	}
}
