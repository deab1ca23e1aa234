package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
)

// checkTimeout is how long a read waits for git before it makes do with memory.
const checkTimeout = 5 * time.Second

var errNeverRead = fmt.Errorf("%w: the repositories have not been read yet", gitstore.ErrUnavailable)

// A view is the state of the repositories on which one decision is made.
type view struct {
	templates, secrets, models *gitstore.Snapshot
	// now is the time of the decision. In a fresh view the secrets were read no
	// earlier, so a timeout judged at this time is not blind.
	now time.Time
	// stale is why a view that should have been fresh is from memory.
	stale error
}

// unless returns a refusal that rests on v, or why v cannot bear one.
func (v view) unless(refusal error) error {
	if v.stale != nil {
		return v.stale
	}
	return refusal
}

// cached returns the view in memory.
func (b *Broker) cached() (view, error) {
	// Secrets first: a marker must never be newer than the record it is compared with.
	v := view{now: b.now(), secrets: b.options.Secrets.Snapshot(), models: b.options.Models.Snapshot()}
	v.templates = b.options.Templates.Snapshot()
	if v.secrets == nil || v.models == nil || v.templates == nil {
		return view{}, errNeverRead
	}
	return b.withTemplates(v, v.templates), nil
}

// fresh returns a view that the remotes have confirmed.
func (b *Broker) fresh(ctx context.Context) (view, error) {
	v, err := b.freshButTemplates(ctx, true)
	if err != nil {
		return view{}, err
	}
	snapshot, err := b.options.Templates.Refresh(ctx)
	return b.withTemplates(v, snapshot), err
}

// freshButTemplates starts a view whose templates are read next, by a refresh or
// a commit. Unless secrets is set, it takes those from memory.
func (b *Broker) freshButTemplates(ctx context.Context, secrets bool) (v view, err error) {
	o := &b.options
	v = view{now: b.now(), secrets: o.Secrets.Snapshot()}
	if o.Secrets != o.Templates && (secrets || v.secrets == nil) {
		if v.secrets, err = o.Secrets.Refresh(ctx); err != nil {
			return view{}, err
		}
	}
	if o.Models != o.Templates {
		v.models, err = o.Models.Refresh(ctx)
	}
	return v, err
}

// withTemplates sets a view's templates, and whatever else is the same branch.
func (b *Broker) withTemplates(v view, snapshot *gitstore.Snapshot) view {
	v.templates = snapshot
	if b.options.Secrets == b.options.Templates {
		v.secrets = snapshot
	}
	if b.options.Models == b.options.Templates {
		v.models = snapshot
	}
	return v
}

// best returns a fresh view, or else the one in memory, marked stale.
// That one's time is when the secrets were last confirmed.
func (b *Broker) best(ctx context.Context) (view, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	v, stale := b.fresh(ctx)
	if stale == nil {
		return v, nil
	}
	confirmed := b.options.Secrets.Confirmed()
	v, err := b.cached()
	if err != nil {
		return view{}, stale
	}
	v.now, v.stale = confirmed, stale
	return v, nil
}

// instance returns what a view shows of an id. An instance of a service that
// another broker serves is absent.
func (b *Broker) instance(v view, id string) (lifecycle.Instance, error) {
	record, err := b.reader.Record(v.templates, id)
	if record == nil && err == nil {
		return b.adopt(v, id)
	}
	if err != nil {
		return lifecycle.Instance{}, err
	}
	if !b.reader.Serves(record.Service) {
		if v.models != nil && b.serviceOf(v, record) != nil {
			err = fmt.Errorf("instance %s was made by the service file %s, which has been renamed: give it that name again, or remove services from the configuration", id, record.Service)
		}
		return lifecycle.Instance{}, err
	}
	return b.observe(v, record)
}

func (b *Broker) observe(v view, record *templates.Record) (lifecycle.Instance, error) {
	actual, err := b.reader.ActualOf(v.secrets, record)
	i := lifecycle.Instance{Record: record, Actual: actual}
	if err == nil && record.Last().AwaitsParent {
		i.Parent = &lifecycle.Instance{}
		*i.Parent, err = b.parentOf(v, record)
	}
	return i, err
}

// instanceWithValues is instance for callers that use the values it runs with.
func (b *Broker) instanceWithValues(v view, id string) (lifecycle.Instance, error) {
	i, err := b.instance(v, id)
	if err != nil {
		return i, err
	}
	return b.withMarked(v, i)
}

// withMarked adds the values of the deployed manifest to an instance that is superseded.
func (b *Broker) withMarked(v view, i lifecycle.Instance) (_ lifecycle.Instance, err error) {
	if i.Superseded() {
		i.Marked, err = b.reader.Marked(v.secrets, i.Record.Deployment, i.Record.Desired)
	}
	return i, err
}

// catalog returns the services of a view, and logs their problems once.
func (b *Broker) catalog(v view) (*templates.Catalog, error) {
	catalog, err := b.reader.Catalog(v.models)
	if err == nil && b.announced.Swap(catalog) != catalog {
		for _, problem := range catalog.Problems {
			b.log.Error("a service file is not in force", "problem", problem, "catalog_available", !catalog.Incomplete)
		}
	}
	return catalog, err
}

// service returns the service with a catalog id, or a refusal.
func (b *Broker) service(v view, id string) (*templates.Service, error) {
	catalog, err := b.catalog(v)
	if err != nil {
		return nil, err
	}
	return lifecycle.Service(catalog, id)
}

// serviceOf returns a record's service, or nil when that is broken or gone.
func (b *Broker) serviceOf(v view, record *templates.Record) *templates.Service {
	if record == nil {
		return nil
	}
	service, _ := b.service(v, record.ServiceID) // the caller goes by the record instead
	return service
}

// fleet returns every instance that can be read; survey also names the others.
func (b *Broker) fleet(v view) ([]lifecycle.Instance, error) {
	fleet, _, err := b.survey(v)
	return fleet, err
}

// survey leaves Actual empty for the many instances that are at rest, whose record says enough.
func (b *Broker) survey(v view) (fleet []lifecycle.Instance, unreadable, err error) {
	records, unreadable := b.reader.Records(v.templates)
	fleet = make([]lifecycle.Instance, 0, len(records))
	for _, record := range records {
		i := lifecycle.Instance{Record: record}
		if !lifecycle.AtRest(record, v.now) {
			if i, err = b.observe(v, record); errors.Is(err, gitstore.ErrUnavailable) {
				return nil, nil, err
			} else if err != nil {
				unreadable = errors.Join(unreadable, fmt.Errorf("instance %s: %w", record.InstanceID, err))
				continue
			}
		}
		fleet = append(fleet, i)
	}
	adopted, err := b.adoptAll(v, records)
	return append(fleet, adopted...), errors.Join(unreadable, err), nil
}
