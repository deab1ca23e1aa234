package main

import (
	"context"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/assess"
)

// healthChecks returns a loop for each of some directors that can be asked.
func (s *system) healthChecks(directors []*wiredDirector) (loops []func(context.Context)) {
	for _, d := range directors {
		if d.client != nil && !s.config.ReadOnly {
			loops = append(loops, d.pipeline.Watcher(s.config.Health.Interval).Run)
		}
	}
	return loops
}

// describeHealth is the line of `epoq show`.
func describeHealth(i broker.InstanceStatus, now time.Time) string {
	health, text := i.Health, i.HealthSummary()
	if health.State == assess.NotWatched {
		text += ": no pipeline with its director checks it"
	}
	if health.DiskPercent != nil {
		text += fmt.Sprintf(", disk %d%% full", *health.DiskPercent)
	}
	if !health.Seen.IsZero() {
		text += fmt.Sprintf(", seen %s ago", assess.Span(now.Sub(health.Seen)))
	}
	if health.OfParent {
		text += ". That is its parent's health"
	}
	return text
}
