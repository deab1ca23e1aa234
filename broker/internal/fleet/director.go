package fleet

import (
	"context"
	"time"
)

// A Director is what a replica may ask the director before it gives something up
// for good. The functions are nil if no director is configured.
type Director struct {
	Clock func(context.Context) (time.Time, error)
	Has   func(ctx context.Context, deployment string) (bool, error)
	// OrphanedDisks has how many the director keeps, by the deployment that they came from.
	OrphanedDisks func(context.Context) (map[string]int, error)
	// DiskSizes has the megabytes of the cloud config's disk types.
	DiskSizes func(context.Context) (map[string]int64, error)
}

// DirectorTime reads the director's clock, and remembers how far ours is from it.
func (f *Fleet) DirectorTime(ctx context.Context) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, ReadTimeout)
	defer cancel()
	theirs, err := f.Director.Clock(ctx)
	if err == nil {
		f.directorClock.Store(&clockReading{theirs, time.Now()})
	}
	return theirs, err
}

// A clockReading is the director's time, and when it was read by the monotonic clock, which nobody can set.
type clockReading struct{ theirs, at time.Time }

// Skew returns how far this replica's clock is ahead of the director's, if that has ever been read.
func (f *Fleet) Skew() (ahead time.Duration, known bool) {
	if last := f.directorClock.Load(); last != nil {
		return f.Now().Sub(last.theirs.Add(time.Since(last.at))), true
	}
	return 0, false
}
