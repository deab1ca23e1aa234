package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

const (
	replicas          = 3
	clientsPerReplica = 4
	// replicaWindows is the length of a run, in windows. Replicas take turns of some seconds.
	replicaWindows = 40
)

// measureReplicas has one run for each side, with the built-in pipeline and the simulated director.
// Each replica has clientsPerReplica clients, and each git request is held for 100 to 300 ms at
// random. Any refusal fails the run.
func (l *lab) measureReplicas(ctx context.Context) ([]row, error) {
	alone, err := l.createOn(ctx, 1)
	if err != nil {
		return nil, err
	}
	each, err := l.createOn(ctx, replicas)
	if err != nil {
		return nil, err
	}
	var together float64
	for _, rate := range each {
		together += rate
	}
	l.say("the replicas: %s", each.span(perSecond))
	return []row{{
		measure: fmt.Sprintf("Creates on %d replicas, with git far away", replicas),
		epoq:    perSecond(together) + ", none refused",
		against: perSecond(alone[0]) + ", one replica",
		verdict: atLeast(together/alone[0], 0.7),
	}, {
		measure: "The slowest of those replicas",
		epoq:    perSecond(slices.Min(each)),
		against: perSecond(together/replicas) + ", an equal share",
		verdict: atLeast(slices.Min(each)*replicas/together, 0.5),
	}}, nil
}

// createOn returns the creates a second of each of some replicas, which also deploy them.
func (l *lab) createOn(ctx context.Context, count int) (samples, error) {
	s, err := l.fleet(ctx, l.small, "replicas")
	if err != nil {
		return nil, err
	}
	director, err := s.withDirector(3)
	if err != nil {
		return nil, err
	}
	defer director.Close()
	created, length := make([]atomic.Int64, count), replicaWindows*l.window
	var last atomic.Int64
	err = l.withBrokers(ctx, s, count, nil, func(brokers []*broker) error {
		l.farAway.Store(true)
		defer l.farAway.Store(false)
		end := time.Now().Add(length)
		return atOnce(count*clientsPerReplica, func(client int) error {
			for time.Now().Before(end) {
				if _, err := brokers[client%count].create(ctx, instance(l.small+int(last.Add(1)))); err != nil {
					return err
				}
				if time.Now().Before(end) {
					created[client%count].Add(1)
				}
			}
			return nil
		})
	})
	if err == nil && l.window >= time.Second && len(director.Deployments()) == 0 {
		err = fmt.Errorf("%d replicas deployed nothing", count)
	}
	rates := make(samples, count)
	for n := range rates {
		rates[n] = float64(created[n].Load()) / length.Seconds()
	}
	l.say("%d replicas accepted %d creates, and deployed %d", count, last.Load(), len(director.Deployments()))
	return rates, err
}

// withBrokers is withBroker for so many more replicas than those running.
func (l *lab) withBrokers(ctx context.Context, s site, more int, running []*broker, use func([]*broker) error) error {
	if more == 0 {
		return use(running)
	}
	own := s
	own.dir = filepath.Join(s.dir, fmt.Sprint("replica-", more))
	if err := os.Mkdir(own.dir, 0o700); err != nil {
		return err
	}
	return l.withBroker(ctx, own, func(b *broker) error { return l.withBrokers(ctx, s, more-1, append(running, b), use) })
}

// withDirector gives a site's brokers the built-in pipeline and a simulated director.
func (s *site) withDirector(parallel int) (*simulator.Director, error) {
	d, err := startDirector(simulator.Options{})
	if err == nil {
		s.pipeline = fmt.Sprintf("pipeline: {kind: builtin, parallel: %d}\ndirector: %s", parallel, settingsOf(d))
	}
	return d, err
}
