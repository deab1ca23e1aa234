package broker

import (
	"context"
	"net/http"
	"sync"

	"github.com/pivotal-cf/brokerapi/v11/domain"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
)

// A verdict is what a poll has found.
type verdict struct {
	token  lifecycle.Token
	status completion.Status
}

func (o osb) LastOperation(ctx context.Context, id string, details domain.PollDetails) (domain.LastOperation, error) {
	i, found, err := o.poll(ctx, id, details.OperationData)
	if err != nil {
		return domain.LastOperation{}, failure(ctx, err)
	}
	x := exchangeOf(ctx)
	switch failed := found.status.State == completion.Failed; {
	case found.status.State == completion.InProgress:
		x.Header().Set("Retry-After", retryAfter)
	case failed && found.token.Kind == templates.Update:
		x.extra.InstanceUsable, x.extra.UpdateRepeatable = new(true), new(true)
	case failed && found.token.Kind == templates.Delete:
		x.extra.InstanceUsable = new(i.Record.Nested != templates.Deprovisioned)
	}
	return domain.LastOperation{State: domain.LastOperationState(found.status.State), Description: found.status.Description}, nil
}

// poll only reads, and from memory unless the answer would be one that the
// platform cannot take back.
func (b *Broker) poll(ctx context.Context, id, operation string) (lifecycle.Instance, verdict, error) {
	token, coab := lifecycle.ParseToken(operation), lifecycle.ParseCOABToken(operation)
	resumes := coab.Kind == templates.Create || coab.Kind == templates.Update
	if v, err := b.cached(); err == nil {
		if i, err := b.polled(v, id); err == nil && !i.Ahead(token) && (!i.Adopted || coab.Kind == "") {
			if found := judge(i, token, v); b.trusted(i, found) {
				return i, found, nil
			}
		}
	}
	v, err := b.best(ctx)
	if err != nil {
		return lifecycle.Instance{}, verdict{}, err
	}
	i, err := b.instance(v, id)
	if err == nil && i.Adopted && resumes {
		i, err = b.resume(ctx, v, i, coab)
	}
	switch {
	case err != nil:
		return i, verdict{}, err
	case v.stale != nil && i.Ahead(token):
		return i, verdict{}, v.stale
	case i.Record == nil && (token.Kind == templates.Delete || coab.Kind == templates.Delete):
		return i, verdict{}, lifecycle.Refuse(http.StatusGone, "The instance does not exist.")
	case i.Record == nil:
		return i, verdict{}, lifecycle.Missing(lifecycle.Absent)
	}
	found := judge(i, token, v)
	switch {
	case v.stale == nil:
		b.reported.Store(id, found)
	case found.status.Cause == completion.Superseded:
		// A newer record that cannot be read now would explain the marker.
		return i, verdict{}, v.stale
	}
	return i, found, nil
}

// A pollCache holds the instances that have been polled in one state of the repositories.
type pollCache struct {
	templates, secrets, models *gitstore.Snapshot
	instances                  sync.Map // by id
}

func (b *Broker) pollCacheOf(v view) *pollCache {
	cache := b.polls.Load()
	if cache == nil || cache.templates != v.templates || cache.secrets != v.secrets || cache.models != v.models {
		cache = &pollCache{templates: v.templates, secrets: v.secrets, models: v.models}
		b.polls.Store(cache)
	}
	return cache
}

// polled is instance, remembered until the next commit.
func (b *Broker) polled(v view, id string) (lifecycle.Instance, error) {
	cache := b.pollCacheOf(v)
	if i, ok := cache.instances.Load(id); ok {
		return *i.(*lifecycle.Instance), nil
	}
	i, err := b.instance(v, id)
	if err == nil && i.Record != nil {
		cache.instances.Store(i.Record.InstanceID, &i)
	}
	return i, err
}

func judge(i lifecycle.Instance, token lifecycle.Token, v view) (found verdict) {
	found.token, found.status = i.Poll(token, v.now)
	return found
}

// trusted reports whether a verdict from memory can be given as it is. A failure,
// or a delete's success, that rests on files and not on the record must have
// been confirmed by a fresh read once.
func (b *Broker) trusted(i lifecycle.Instance, found verdict) bool {
	deleted := found.token.Kind == templates.Delete && found.status.State == completion.Succeeded
	if found.status.Cause == "" && (!deleted || found.token != lifecycle.TokenOf(i.Record) || i.Record.Last().Outcome == completion.Succeeded) {
		return true
	}
	confirmed, _ := b.reported.Load(i.Record.InstanceID)
	return confirmed == found
}
