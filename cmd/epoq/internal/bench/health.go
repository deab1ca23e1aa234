package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

// measureHealth lets three replicas watch a fleet on the simulated director. The interval is far too
// short for it, so each round is followed by a pause of its own length. The commits are those of the
// second round. Updates are timed in the pause after it, and as many during the third.
func (l *lab) measureHealth(ctx context.Context) ([]row, error) {
	s, err := l.fleet(ctx, l.large, "health")
	if err != nil {
		return nil, err
	}
	director, err := s.withDirector(3)
	if err != nil {
		return nil, err
	}
	defer director.Close()
	if err := l.deployByHand(director); err != nil {
		return nil, err
	}
	s.pipeline += fmt.Sprintf("\nhealth: {interval: %s}", max(10*l.window, time.Second))

	var quiet endedRound
	var commits int
	var between, during samples
	err = l.withBrokers(ctx, s, replicas, nil, func(brokers []*broker) error {
		first, err := l.awaitRound(ctx, s, time.Time{})
		if err != nil {
			return err
		}
		if quiet, err = l.awaitRound(ctx, s, first.Seen); err != nil {
			return err
		}
		if commits, err = commitsBetween(ctx, s.secrets, first.commit, quiet.commit); err != nil {
			return err
		}
		between, during, err = l.sampleDeploys(ctx, s, brokers[0], quiet)
		return err
	})
	if err != nil {
		return nil, err
	}
	l.say("a round took %s. A deploy between rounds: %s, during one: %s", quiet.Took, between.span(duration), during.span(duration))
	return []row{{
		measure: fmt.Sprintf("Commits of a round of health checks with no news, at %s on %d replicas", thousands(l.large), replicas),
		epoq:    strconv.Itoa(commits),
		against: "1",
		verdict: atMost(float64(commits), 1),
	}, {
		measure: "A tenant's update until it has succeeded, during such a round",
		epoq:    duration(during.median()),
		against: duration(between.median()) + ", between rounds",
		verdict: atMost(during.median()/between.median(), 1.1),
	}}, nil
}

// deployByHand gives the director what git says that it has.
func (l *lab) deployByHand(director *simulator.Director) error {
	manifest := files{"": l.seedSnapshot.deployed[seed.paths().Manifest]}
	for i := range instance(l.large) {
		if err := director.SetManifest(alias+"_"+i.id(), manifest.of(i)[""]); err != nil {
			return err
		}
	}
	return nil
}

// An endedRound is a round's file, and the commit that wrote it.
type endedRound struct {
	*record.Round
	commit string
}

// awaitRound waits for the end of a round that began after a time. That must have seen every instance.
func (l *lab) awaitRound(ctx context.Context, s site, after time.Time) (endedRound, error) {
	for seen := ""; ; {
		tip, err := s.secrets.tip()
		if err != nil {
			return endedRound{}, err
		}
		if tip != seen {
			seen = tip
			if round := roundAt(ctx, s, tip); round != nil && round.Seen.After(after) {
				if len(round.Missed) > 0 {
					return endedRound{}, fmt.Errorf("a round has missed %d deployments", len(round.Missed))
				}
				return endedRound{round, tip}, nil
			}
		}
		select {
		case <-ctx.Done():
			return endedRound{}, fmt.Errorf("waiting for a round of health checks: %w", ctx.Err())
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// roundAt returns nil until a replica has claimed the first.
func roundAt(ctx context.Context, s site, commit string) *record.Round {
	text, err := git(ctx, s.secrets.dir, "cat-file", "blob", commit+":"+templates.NewReader(root, nil).RoundPath(record.DefaultDirector))
	if err != nil {
		return nil
	}
	round, _ := record.ParseRound([]byte(text)) // the wait then runs out
	return round
}

func commitsBetween(ctx context.Context, r repository, from, to string) (int, error) {
	count, err := git(ctx, r.dir, "rev-list", "--count", from+".."+to)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(count))
}

// sampleDeploys times updates in the pause after a round, and then as many during the next.
func (l *lab) sampleDeploys(ctx context.Context, s site, b *broker, last endedRound) (between, during samples, _ error) {
	next, updated := last.Seen.Add(time.Duration(last.Interval)), instance(0)
	sample := func(into *samples) error {
		updated++
		seconds, err := timed(func() error { return b.updateAndAwait(ctx, updated%instance(l.large)) })
		*into = append(*into, seconds)
		return err
	}
	for len(between) == 0 || len(between) < 3*l.samples && time.Until(next).Seconds() > 2*between.median() {
		if err := sample(&between); err != nil {
			return nil, nil, err
		}
	}
	time.Sleep(time.Until(next) + l.window)
	for range between {
		if err := sample(&during); err != nil {
			return nil, nil, err
		}
	}
	tip, err := s.secrets.tip()
	if err != nil {
		return nil, nil, err
	}
	if round := roundAt(ctx, s, tip); round == nil || !round.Seen.Equal(last.Seen) {
		l.say("the fleet is too small for this measure: the round had ended before the last update")
	}
	return between, during, nil
}

// updateAndAwait changes a parameter, and polls until that is deployed.
func (b *broker) updateAndAwait(ctx context.Context, i instance) error {
	operation, err := b.begin(ctx, http.MethodPatch, i, i.updateBody(fmt.Sprint("db_", time.Now().UnixNano())))
	if err != nil {
		return err
	}
	return await(ctx, "an update to succeed", func() (bool, error) {
		status, reply, err := b.call(ctx, http.MethodGet, i, i.pollRoute(operation), "")
		if err == nil && (status != http.StatusOK || bytes.Contains(reply, []byte(`"failed"`))) {
			err = fmt.Errorf("the update of %s has failed: %d %s", i.id(), status, reply)
		}
		return bytes.Contains(reply, []byte(succeeded)), err
	})
}
