package pipeline

import (
	"context"
	"fmt"
	"io/fs"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// A subject is what one job works on: an instance, or one of its runs.
type subject struct {
	id    string
	runID completion.Epoq // zero for the instance itself
}

func (s subject) isRun() bool { return !s.runID.IsZero() }

// An instance is what a view shows of a subject.
type instance struct {
	repos.View
	record *record.Record
	actual completion.Actual
	paths  templates.Paths
	// run is set when the subject is a run. Then actual has only that run's
	// report, and record no operations.
	run *run
	// wentBack says that the record asks for a delete, and a restore has taken what came after that.
	wentBack bool
}

// An unknownError says that an id is not that of one of our instances.
type unknownError string

func (id unknownError) Error() string {
	return fmt.Sprintf("there is no instance %q among this configuration's services: `epoq instances` lists them", string(id))
}

func (p *Pipeline) load(ctx context.Context, s subject, since time.Time) (instance, error) {
	v, err := p.stores.AsOf(ctx, since)
	if err != nil {
		return instance{}, err
	}
	return p.find(v, s)
}

func (p *Pipeline) find(v repos.View, s subject) (instance, error) {
	if s.isRun() {
		return p.findRun(v, s)
	}
	rec, err := p.reader.Record(v.Templates, s.id)
	if err != nil {
		return instance{}, err
	}
	if rec == nil || !p.reader.Serves(rec.Service) {
		return instance{}, unknownError(s.id)
	}
	return p.instanceOf(v, rec)
}

func (p *Pipeline) instanceOf(v repos.View, rec *record.Record) (instance, error) {
	actual, err := p.reader.ActualOf(v.Secrets, rec)
	if err != nil {
		return instance{}, err
	}
	i := instance{View: v, record: rec, actual: actual, paths: p.reader.Paths(rec.Deployment)}
	// A broken manifest is replaced by the next result. A broken report may be a
	// newer Epoq's claim.
	if actual.Unreadable != nil && actual.Report.Epoq.IsZero() && idOf(v.Secrets, i.paths.Report) != (contentID{}) {
		return instance{}, fmt.Errorf("%w; correct or remove the report", actual.Unreadable)
	}
	if rec.Last().Kind == record.Delete {
		loss, err := p.reader.Loss(v.Templates, rec.InstanceID)
		if err != nil {
			return instance{}, err
		}
		i.wentBack = loss != nil && loss.Stands(rec)
	}
	return i, nil
}

// update commits to the secrets repository what decide makes of an instance.
// That instance has no models, so it cannot be rendered.
func (p *Pipeline) update(ctx context.Context, s subject, since time.Time, decide func(instance) (gitstore.Change, error)) error {
	return p.stores.UpdateSecrets(ctx, since, func(v repos.View) (gitstore.Change, error) {
		i, err := p.find(v, s)
		if err != nil {
			return gitstore.Change{}, err
		}
		return decide(i)
	})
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
