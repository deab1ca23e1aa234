package fleet

import (
	"sync"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// An instanceCache holds the instances that have been polled in one state of the repositories.
type instanceCache struct {
	view repos.View

	// Plain maps, since a sync.Map would give the collector three more objects for each instance.
	mu       sync.RWMutex
	recorded map[string]*polled
	adopted  map[string]*lifecycle.Instance
}

func (c *instanceCache) load(id string) (_ lifecycle.Instance, found bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if i := c.recorded[id]; i != nil {
		return lifecycle.Instance{Record: i.record, Actual: i.actual, Sight: i.sight, Parent: i.parent, Loss: i.loss, Awaited: i.awaited}, true
	}
	if i := c.adopted[id]; i != nil {
		return *i, true
	}
	return lifecycle.Instance{}, false
}

func (c *instanceCache) store(i lifecycle.Instance) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i.Adopted {
		c.adopted[i.Record.InstanceID] = new(i)
	} else {
		c.recorded[i.Record.InstanceID] = &polled{i.Record, i.Actual, i.Sight, i.Parent, i.Loss, i.Awaited}
	}
}

// polled is what View.Observe fills in, at half the size of a lifecycle.Instance.
type polled struct {
	record  *record.Record
	actual  completion.Actual
	sight   *lifecycle.Sight
	parent  *lifecycle.Instance
	loss    *record.Loss
	awaited []lifecycle.Run
}

func (f *Fleet) cacheOf(v repos.View) *instanceCache {
	cache := f.instances.Load()
	if cache == nil || cache.view != v {
		cache = &instanceCache{view: v, recorded: map[string]*polled{}, adopted: map[string]*lifecycle.Instance{}}
		f.instances.Store(cache)
	}
	return cache
}

// CachedInstance is Instance, remembered until the next commit.
func (v View) CachedInstance(id string) (lifecycle.Instance, error) {
	cache := v.fleet.cacheOf(v.View)
	if i, found := cache.load(id); found {
		return v.visible(i)
	}
	i, err := v.Instance(id)
	if err == nil && i.Record != nil {
		cache.store(i)
	}
	return i, err
}

// Confirm remembers what a fresh view said of an instance's operation.
func (f *Fleet) Confirm(id string, verdict lifecycle.Verdict) { f.confirmed.Store(id, verdict) }

// Confirmed reports whether a verdict is the one last given to Confirm.
func (f *Fleet) Confirmed(id string, verdict lifecycle.Verdict) bool {
	confirmed, _ := f.confirmed.Load(id)
	return confirmed == verdict
}

// Forget drops what Confirm has remembered of an instance.
func (f *Fleet) Forget(id string) { f.confirmed.Delete(id) }
