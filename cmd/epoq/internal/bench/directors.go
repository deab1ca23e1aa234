package main

import (
	"context"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

const (
	directors          = 3
	workersPerDirector = 3
	// The lengths of a task and of a run, in windows.
	taskWindows, directorWindows = 10, 100
)

// measureDirectors has one run for each side: one broker with the built-in pipeline, and simulated
// directors of workersPerDirector workers each.
func (l *lab) measureDirectors(ctx context.Context) ([]row, error) {
	alone, err := l.deployOn(ctx, 1)
	if err != nil {
		return nil, err
	}
	together, err := l.deployOn(ctx, directors)
	if err != nil {
		return nil, err
	}
	return []row{{
		measure: fmt.Sprintf("Instances deployed on %d directors in %s, with tasks of %s", directors, directorWindows*l.window, taskWindows*l.window),
		epoq:    thousands(together),
		against: thousands(alone) + ", one director",
		verdict: atLeast(float64(together)/float64(max(alone, 1)), 2.5),
	}}, nil
}

// deployOn returns how many instances one broker deploys in a run. They are created
// beforehand, with nothing to deploy them, so that no director runs out of work.
func (l *lab) deployOn(ctx context.Context, count int) (deployed int, _ error) {
	s, err := l.fleet(ctx, l.small, "directors")
	if err != nil {
		return 0, err
	}
	section := "\ndirectors:"
	var all []*simulator.Director
	for n := range count {
		d, err := startDirector(simulator.Options{Workers: workersPerDirector, TaskDuration: taskWindows * l.window})
		if err != nil {
			return 0, err
		}
		defer d.Close()
		all = append(all, d)
		section += fmt.Sprintf("\n  director-%d: %s", n, settingsOf(d))
	}
	s.pipeline = external + section
	each := min(workersPerDirector*directorWindows/taskWindows, l.clients)
	err = l.withBroker(ctx, s, func(b *broker) error {
		return atOnce(each, func(client int) error {
			for n := range count {
				if _, err := b.create(ctx, instance(l.small+client*count+n)); err != nil {
					return err
				}
			}
			return nil
		})
	})
	if err != nil {
		return 0, err
	}
	s.pipeline = fmt.Sprintf("pipeline: {kind: builtin, parallel: %d}", workersPerDirector) + section
	err = l.withBroker(ctx, s, func(*broker) error {
		select {
		case <-time.After(directorWindows * l.window):
			deployed = tasksDone(all)
		case <-ctx.Done():
		}
		return ctx.Err()
	})
	if err == nil && l.window >= time.Second && deployed == 0 {
		err = fmt.Errorf("%d directors deployed nothing", count)
	}
	return deployed, err
}

func tasksDone(directors []*simulator.Director) (done int) {
	for _, d := range directors {
		for _, task := range d.Tasks() {
			if task.State == "done" {
				done++
			}
		}
	}
	return done
}

// startDirector starts one that has what the model needs.
func startDirector(options simulator.Options) (*simulator.Director, error) {
	options.Stemcells = []simulator.Stemcell{{Name: "jammy", OS: "ubuntu-jammy", Version: "1.719"}}
	options.Releases = []simulator.Release{{Name: "store", Version: "36.19.0"}}
	return simulator.Start(options)
}

func settingsOf(d *simulator.Director) string {
	return fmt.Sprintf("{url: %q, ca_cert: %q, client: %q, client_secret: %q}", d.URL(), d.CACert(), d.Client(), d.ClientSecret())
}
