package pipeline

import (
	"context"
	"fmt"
	"io/fs"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
)

// A view is the repositories, read so that templates and models are no older
// than secrets. No result in it can then stem from a request that it lacks.
type view struct {
	secrets, templates, models *gitstore.Snapshot
}

// read returns a view that was current at since or later.
func (p *Pipeline) read(ctx context.Context, since time.Time) (v view, err error) {
	if v.secrets, err = p.secrets.AsOf(ctx, since); err != nil {
		return view{}, err
	}
	if fetched := v.secrets.Fetched(); fetched.After(since) {
		since = fetched
	}
	if v.templates, err = p.beside(ctx, v.secrets, p.templates, since); err != nil {
		return view{}, err
	}
	if v.models = v.templates; p.models != p.templates {
		v.models, err = p.beside(ctx, v.secrets, p.models, since)
	}
	return v, err
}

// beside reads a store that may be the secrets store, without calling that one.
func (p *Pipeline) beside(ctx context.Context, secrets *gitstore.Snapshot, store *gitstore.Store, since time.Time) (*gitstore.Snapshot, error) {
	if store == p.secrets {
		return secrets, nil
	}
	return store.AsOf(ctx, since)
}

// A subject is what one job works on: an instance, or one of its runs.
type subject struct {
	id    string
	runID completion.Epoq // zero for the instance itself
}

func (s subject) isRun() bool { return !s.runID.IsZero() }

// An instance is what a view shows of a subject.
type instance struct {
	view
	record *templates.Record
	actual completion.Actual
	paths  templates.Paths
	// run is set when the subject is a run. Then actual has only that run's
	// report, and record no operations.
	run *run
}

// An unknownError says that an id is not that of one of our instances.
type unknownError string

func (id unknownError) Error() string {
	return fmt.Sprintf("there is no instance %q among this configuration's services: `epoq instances` lists them", string(id))
}

func (p *Pipeline) load(ctx context.Context, s subject, since time.Time) (instance, error) {
	v, err := p.read(ctx, since)
	if err != nil {
		return instance{}, err
	}
	return p.find(v, s)
}

func (p *Pipeline) find(v view, s subject) (instance, error) {
	if s.isRun() {
		return p.findRun(v, s)
	}
	record, err := p.reader.Record(v.templates, s.id)
	if err != nil {
		return instance{}, err
	}
	if record == nil || !p.reader.Serves(record.Service) {
		return instance{}, unknownError(s.id)
	}
	return p.instanceOf(v, record)
}

func (p *Pipeline) instanceOf(v view, record *templates.Record) (instance, error) {
	actual, err := p.reader.Actual(v.secrets, record.Deployment)
	if err != nil {
		return instance{}, err
	}
	i := instance{view: v, record: record, actual: actual, paths: p.reader.Paths(record.Deployment)}
	// A broken manifest is replaced by the next result. A broken report may be a
	// newer Epoq's claim.
	if actual.Unreadable != nil && actual.Report.Epoq.IsZero() && idOf(v.secrets, i.paths.Report) != (contentID{}) {
		return instance{}, fmt.Errorf("%w; correct or remove the report", actual.Unreadable)
	}
	return i, nil
}

// update commits to the secrets repository what decide makes of an instance.
// That instance has no models, so it cannot be rendered.
func (p *Pipeline) update(ctx context.Context, s subject, since time.Time, decide func(instance) (gitstore.Change, error)) error {
	_, err := p.secrets.Update(ctx, func(secrets *gitstore.Snapshot) (gitstore.Change, error) {
		if fetched := secrets.Fetched(); fetched.After(since) {
			since = fetched
		}
		records, err := p.beside(ctx, secrets, p.templates, since)
		if err != nil {
			return gitstore.Change{}, err
		}
		i, err := p.find(view{secrets: secrets, templates: records}, s)
		if err != nil {
			return gitstore.Change{}, err
		}
		return decide(i)
	})
	return err
}

// A contentID is git's name for the content of a file or directory. It is zero
// for one that does not exist.
type contentID = [20]byte

func idOf(snapshot *gitstore.Snapshot, path string) (id contentID) {
	if info, err := fs.Stat(snapshot, path); err == nil {
		id, _ = info.Sys().(contentID)
	}
	return id
}
