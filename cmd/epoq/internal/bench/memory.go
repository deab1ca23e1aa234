package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/gitstore"
)

const (
	memoryTarget = 400e6
	// maxMemoryGrowth is how far the resident set may rise from the second fifth of the
	// updates to the last. In the first, the heap is still adapting to writes.
	maxMemoryGrowth = 1.1
)

// measureMemory reads the broker's peak, which is Linux's VmHWM, once every instance is polled, and
// again once half of them are updated, one for each client at a time. VmRSS is read after each such
// round, and the medians of the rounds' fifths are compared. Nothing scrapes /metrics.
func (l *lab) measureMemory(ctx context.Context) (rows []row, err error) {
	if runtime.GOOS != "linux" {
		return []row{{measure: "Peak memory at " + thousands(l.large), epoq: "not measured"}}, nil
	}
	s, err := l.fleet(ctx, l.large, "memory")
	if err != nil {
		return nil, err
	}
	updates := max(1, l.large/2)
	err = l.withBroker(ctx, s, func(b *broker) error {
		operations := l.operations(l.large)
		polled, err := b.peakOncePolled(ctx, operations)
		if err != nil {
			return err
		}
		resident, err := l.updateFleet(ctx, b, s, operations[:updates])
		if err != nil {
			return err
		}
		peak, err := b.peakOncePolled(ctx, operations)
		var fifths [5]float64
		var shown []string
		for n := range fifths {
			from := n * len(resident) / len(fifths)
			fifths[n] = resident[from:max(from+1, (n+1)*len(resident)/len(fifths))].median()
			shown = append(shown, megabytes(fifths[n]))
		}
		l.say("resident in each fifth of the updates: %s", strings.Join(shown, ", "))
		rows = []row{
			peakRow("Peak memory at "+thousands(l.large)+", every instance polled", polled),
			peakRow("Peak memory after "+thousands(updates)+" updates", peak),
			{
				measure: "Resident memory over those " + thousands(3*updates) + " commits",
				epoq:    shown[4] + " in the last fifth",
				against: shown[1] + " in the second",
				verdict: atMost(fifths[4]/fifths[1], maxMemoryGrowth),
			},
		}
		return err
	})
	return rows, err
}

// measurePolled is the first row of measureMemory, for a fleet too large to update. It has no target.
func (l *lab) measurePolled(ctx context.Context) ([]row, error) {
	measure := "Peak memory at " + thousands(l.large) + ", every instance polled"
	if runtime.GOOS != "linux" {
		return []row{{measure: measure, epoq: "not measured"}}, nil
	}
	s, err := l.fleet(ctx, l.large, "polled")
	if err != nil {
		return nil, err
	}
	var peak float64
	err = l.withBroker(ctx, s, func(b *broker) (err error) {
		peak, err = b.peakOncePolled(ctx, l.operations(l.large))
		return err
	})
	return []row{{measure: measure, epoq: megabytes(peak), against: "GOMEMLIMIT=" + goMemLimit(l.large)}}, err
}

// peakOncePolled polls every instance, and returns the most memory that the broker has had since it started.
func (b *broker) peakOncePolled(ctx context.Context, operations []string) (float64, error) {
	if err := b.pollEach(ctx, operations); err != nil {
		return 0, err
	}
	return b.memory("VmHWM")
}

// measureDeployed starts a broker on a fleet whose creates are all accepted. Its own pipeline deploys
// them on the simulated director, as many at a time as there are clients. Every instance is then
// polled, and the peak is read.
func (l *lab) measureDeployed(ctx context.Context) ([]row, error) {
	measure := "Peak memory once the built-in pipeline has deployed " + thousands(l.large)
	if runtime.GOOS != "linux" {
		return []row{{measure: measure, epoq: "not measured"}}, nil
	}
	// Their deadline is that of the seed, and so may pass. A late success counts all the same.
	s, err := l.buildFleet(ctx, l.large, l.seedSnapshot.accepted)
	if err != nil {
		return nil, err
	}
	director, err := s.withDirector(l.clients)
	if err != nil {
		return nil, err
	}
	defer director.Close()
	before, err := s.templates.commits(ctx)
	if err != nil {
		return nil, err
	}
	var peak float64
	err = l.withBroker(ctx, s, func(b *broker) error {
		for recorded, since := 0, time.Now(); recorded < l.large-1; time.Sleep(l.window) {
			count, err := s.templates.commits(ctx)
			if err != nil {
				return err
			}
			if count-before > recorded {
				recorded, since = count-before, time.Now()
			} else if time.Since(since) > waitTimeout {
				return fmt.Errorf("the pipeline has stopped after %d successes", recorded)
			}
		}
		if deployed := len(director.Deployments()); deployed != l.large-1 {
			return fmt.Errorf("the director has %d deployments", deployed)
		}
		peak, err = b.peakOncePolled(ctx, l.operations(l.large))
		return err
	})
	return []row{peakRow(measure, peak)}, err
}

func peakRow(measure string, peak float64) row {
	return row{measure: measure, epoq: megabytes(peak), against: megabytes(memoryTarget), verdict: atMost(peak/memoryTarget, 1)}
}

// updateFleet takes the first len(operations) instances through an update each,
// puts the new tokens in operations, and returns the broker's resident set after
// each round. An update is three commits: the request, the manifest that a
// pipeline writes back, and the broker's record of the success.
func (l *lab) updateFleet(ctx context.Context, b *broker, s site, operations []string) (resident samples, err error) {
	templatesBefore, err := s.templates.commits(ctx)
	if err != nil {
		return nil, err
	}
	secretsBefore, err := s.secrets.commits(ctx)
	if err != nil {
		return nil, err
	}
	secrets, err := s.secrets.store()
	if err != nil {
		return nil, err
	}
	for first := 0; first < len(operations); first += l.clients {
		if err := l.updateRound(ctx, b, secrets, instance(first), operations[first:min(first+l.clients, len(operations))]); err != nil {
			return nil, err
		}
		size, err := b.memory("VmRSS")
		if err != nil {
			return nil, err
		}
		resident = append(resident, size)
	}
	if count, err := s.secrets.commits(ctx); err != nil {
		return nil, err
	} else if made := count - secretsBefore; made != len(operations) {
		return nil, fmt.Errorf("%d manifests made %d commits", len(operations), made)
	}
	return resident, await(ctx, "the broker to record every update", func() (bool, error) {
		count, err := s.templates.commits(ctx)
		return count-templatesBefore >= 2*len(operations), err
	})
}

// updateRound updates instances at once, and then plays their pipeline.
func (l *lab) updateRound(ctx context.Context, b *broker, secrets *gitstore.Store, first instance, operations []string) error {
	database := func(i instance) string { return i.database() + "_v2" }
	err := atOnce(len(operations), func(n int) (err error) {
		i := first + instance(n)
		operations[n], err = b.begin(ctx, http.MethodPatch, i, i.updateBody(database(i)))
		return err
	})
	if err != nil {
		return err
	}
	return atOnce(len(operations), func(n int) error {
		i := first + instance(n)
		deployed := l.seedSnapshot.deployed.of(i, l.seedSnapshot.epoq, epoqOf(operations[n]), seed.database(), database(i))
		return write(ctx, secrets, slices.Values([]files{deployed}))
	})
}

// memory returns a field of the kernel's status of the process, in bytes.
func (b *broker) memory(field string) (float64, error) {
	path := fmt.Sprintf("/proc/%d/status", b.pid)
	status, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), field+":")
	var kibibytes float64
	if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
		return 0, fmt.Errorf("reading %s in %s: %w", field, path, err)
	}
	return kibibytes * 1024, nil
}
