package main

import (
	"context"
	"math"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

// An activity decides how much garbage may gather between two collections, each of which goes over the whole fleet.
type activity int

const (
	// committing gets little room: what a commit keeps lies among its garbage, and pins the pages.
	committing activity = iota
	// reading keeps nothing, so polls may fill the process up to smallProcess.
	reading
	// rollingOut makes garbage for the whole fleet, and gets the most room.
	rollingOut
)

const (
	usualRoom   = 14 << 20
	rolloutRoom = 112 << 20
	// rolloutHeap is the size to which a rollout may also fill the heap, if that is more.
	rolloutHeap = 320 << 20
	// smallHeap is the size below which memory is not worth more collections.
	smallHeap = 64 << 20
	// smallProcess counts all that Go holds. With the program's own code it is below 200 MB.
	smallProcess = 158 << 20

	minPercent, maxPercent = 14, 200
)

// paceCollector sets Go's GOGC and memory limit until ctx ends. A broker's heap is mostly its
// fleet, which stays. A fixed 100 would double a large one, and a low figure would slow a small one.
func paceCollector(ctx context.Context, store *gitstore.Store) {
	operatorsLimit := debug.SetMemoryLimit(-1) // reads GOMEMLIMIT
	ticks := time.Tick(250 * time.Millisecond)
	reader, judged, changed, doing := templates.NewReader("", nil), "", time.Now(), committing
	for percent, limit := 0, int64(0); ctx.Err() == nil; <-ticks {
		switch snapshot := store.Snapshot(); {
		case snapshot == nil:
		case snapshot.Commit() != judged:
			judged, changed, doing = snapshot.Commit(), time.Now(), committing
			rollouts, _ := reader.Rollouts(snapshot) // the broker logs one that cannot be read
			if slices.ContainsFunc(rollouts, func(r *record.Rollout) bool { return len(r.InFlight) > 0 }) {
				doing = rollingOut
			}
		case doing == committing && time.Since(changed) > quietAfter:
			doing = reading
		}
		nextPercent, nextLimit := readMemory().pace(doing)
		if nextPercent != percent || nextLimit != limit { // each call stops every goroutine
			percent, limit = nextPercent, nextLimit
			debug.SetGCPercent(percent)
			debug.SetMemoryLimit(min(limit, operatorsLimit))
		}
	}
}

// quietAfter is how long the templates must stay the same for the broker to count as only reading.
const quietAfter = 3 * time.Second

// A memoryUse is in bytes. Its overhead is what Go holds besides objects and free pages.
type memoryUse struct{ live, overhead int64 }

func readMemory() memoryUse {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(samples)
	value := func(n int) int64 { return int64(samples[n].Value.Uint64()) }
	return memoryUse{live: value(0), overhead: value(1) - value(2) - value(3) - value(4)}
}

// pace returns a GOGC and a memory limit. It sets no limit that would leave less
// than the usual room, since the collector would then run without a pause.
func (m memoryUse) pace(doing activity) (percent int, limit int64) {
	goal := max(m.live+usualRoom, smallHeap)
	switch {
	case doing == rollingOut:
		goal = max(m.live+rolloutRoom, rolloutHeap)
	case doing == reading && goal+m.overhead < smallProcess*95/100: // Go aims a little below its limit
		return maxPercent, smallProcess
	}
	return int(min(max(100*(goal-m.live)/(m.live+1), minPercent), maxPercent)), math.MaxInt64
}
