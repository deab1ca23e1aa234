package fleet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/credhub"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates/record"
)

// A Director is one of the configuration's, with all that leads to its deployments. It must not be copied.
type Director struct {
	lifecycle.Director
	DirectorCalls
	// Parallel is how many instances a pipeline works on at once.
	Parallel int
	CredHub  *credhub.Client // nil if there is none
	// CredHubName starts the path of the director's variables.
	CredHubName string

	clock    atomic.Pointer[clockReading]
	answered atomic.Pointer[bool]
}

// DirectorCalls are what a replica may ask of a director. They are nil if the configuration gives no way to it.
type DirectorCalls struct {
	// Clock and Has ask for its time, and whether it has a deployment. With them, no retention
	// ends on the broker's clock alone, and no instance is called gone while its deployment runs.
	Clock func(context.Context) (time.Time, error)
	Has   func(ctx context.Context, deployment string) (bool, error)
	// OrphanedDisks has how many it keeps, by the deployment that they came from.
	// Without it the variables of deleted deployments stay in CredHub.
	OrphanedDisks func(context.Context) (map[string]int, error)
	// DiskSizes has the megabytes of the cloud config's disk types.
	DiskSizes func(context.Context) (map[string]int64, error)
	// Variables has the ids of the versions that deploys have read since the last good one, by path. Reach
	// tells how far the deploys got that may have read one made at a time, or "" if the director
	// remembers none. Without them a bind is refused once a password has changed.
	Variables func(ctx context.Context, deployment string) (map[string][]string, error)
	Reach     func(ctx context.Context, deployment string, made time.Time) (completion.Extent, error)
	// Scopes returns the client's, or nil if the director does not tell them.
	Scopes func(context.Context) ([]string, error)
	// IPs has a deployment's addresses by instance group. Adapters need it, and Manifest, which also guards a retained instance.
	IPs      func(ctx context.Context, deployment string) (map[string][]string, error)
	Manifest func(ctx context.Context, deployment string) ([]byte, error)
	// TaskStates tells how the tasks of one of the on-demand broker's operations stand, and DeleteConfigs removes
	// the BOSH configs of a name. Without TaskStates the director is taken to have no instance of that broker's to adopt.
	TaskStates    func(ctx context.Context, deployment string, task int, contextID string) ([]completion.State, error)
	DeleteConfigs func(ctx context.Context, name string) error
	// Artifacts has the stemcells and releases that each deployment uses, by its name.
	Artifacts func(context.Context) (map[string]manifests.Artifacts, error)
	// Dial connects to a "host:port" of one of a deployment's machines. Nil means the network's own way.
	Dial func(ctx context.Context, deployment, address string) (net.Conn, error)
}

// DirectorOf returns an instance's director. rec may be nil. The error is as for DirectorNamed.
func (f *Fleet) DirectorOf(rec *record.Record) (*Director, error) {
	return f.DirectorNamed(rec.DirectorName())
}

// DirectorNamed returns a director, or a SetupError around a lifecycle.UnknownDirectorError.
func (f *Fleet) DirectorNamed(name string) (*Director, error) {
	n := slices.IndexFunc(f.Directors, func(d *Director) bool { return d.Name == name })
	if n < 0 {
		return nil, lifecycle.SetupError{Cause: lifecycle.UnknownDirectorError(name)}
	}
	return f.Directors[n], nil
}

// At adds a director's name to an error, if there are several. It returns nil for nil.
func (f *Fleet) At(d *Director, err error) error {
	if err == nil || len(f.Directors) == 1 {
		return err
	}
	return fmt.Errorf("director %s: %w", d.Name, err)
}

// Time reads the director's clock, and remembers how far ours is from it.
func (d *Director) Time(ctx context.Context) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, ReadTimeout)
	defer cancel()
	theirs, err := d.Clock(ctx)
	if !errors.Is(ctx.Err(), context.Canceled) {
		d.answered.Store(new(err == nil))
	}
	if err == nil {
		d.clock.Store(&clockReading{theirs, time.Now()})
	}
	return theirs, err
}

// Answers reports whether the last call of Time got an answer, if there has been one.
func (d *Director) Answers() (up, asked bool) {
	last := d.answered.Load()
	return last != nil && *last, last != nil
}

// A clockReading is the director's time, and when it was read by the monotonic clock, which nobody can set.
type clockReading struct{ theirs, at time.Time }

// Skew returns how far this replica's now is ahead of the director's clock, if that has ever been read.
func (d *Director) Skew(now time.Time) (ahead time.Duration, known bool) {
	if last := d.clock.Load(); last != nil {
		return now.Sub(last.theirs.Add(time.Since(last.at))), true
	}
	return 0, false
}

// Skew returns the largest of the directors' skews.
func (f *Fleet) Skew() (largest time.Duration, known bool) {
	for _, d := range f.Directors {
		if ahead, read := d.Skew(f.Now()); read && ahead.Abs() >= largest.Abs() {
			largest, known = ahead, true
		}
	}
	return largest, known
}
