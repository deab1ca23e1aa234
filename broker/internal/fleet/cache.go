package fleet

import (
	"sync"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/repos"
)

// An instanceCache holds the instances that have been polled in one state of the repositories.
type instanceCache struct {
	view      repos.View
	instances sync.Map // by id, a *lifecycle.Instance
}

func (f *Fleet) cacheOf(v repos.View) *instanceCache {
	cache := f.instances.Load()
	if cache == nil || cache.view != v {
		cache = &instanceCache{view: v}
		f.instances.Store(cache)
	}
	return cache
}

// CachedInstance is Instance, remembered until the next commit.
func (v View) CachedInstance(id string) (lifecycle.Instance, error) {
	cache := v.fleet.cacheOf(v.View)
	if cached, found := cache.instances.Load(id); found {
		return v.visible(*cached.(*lifecycle.Instance))
	}
	i, err := v.Instance(id)
	if err == nil && i.Record != nil {
		cache.instances.Store(i.Record.InstanceID, new(i))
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
