package archive

import (
	"context"
	"sync"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/templates/record"
)

const (
	// pagePatience is how long a page waits for the store.
	pagePatience = time.Second
	// lateListLife is how long a list that came too late for its page is kept for the next one.
	lateListLife = time.Minute
)

// Previews list backups for pages, which a slow store must not hold up. They must not be copied.
type Previews struct {
	Archive  Archive
	listings sync.Map // of *listing, by listingKey
}

// A Preview is what the store has said of an instance in time.
type Preview struct {
	// Backups are newest first. With Err, there may be more.
	Backups []backups.Backup
	Err     error
	// Late says that the store has not answered yet, so that nothing is known.
	Late bool
}

// A listingKey changes when a run starts or ends, so that no list from before a backup is shown after it.
type listingKey struct {
	instanceID string
	lastRun    completion.Epoq
	running    bool
}

type listing struct {
	done chan struct{}
	Preview
}

// Of returns an instance's backups, or soon says that they are late. Pages share one request to the store.
func (p *Previews) Of(ctx context.Context, v fleet.View, rec *record.Record) Preview {
	key, late := keyOf(v, rec.InstanceID), time.After(pagePatience)
	stored, isShared := p.listings.LoadOrStore(key, &listing{done: make(chan struct{})})
	l := stored.(*listing)
	if !isShared {
		go p.fill(context.WithoutCancel(ctx), key, l, rec)
	}
	select {
	case <-l.done:
		return l.Preview
	case <-late:
		return Preview{Late: true}
	}
}

func (p *Previews) fill(ctx context.Context, key listingKey, l *listing, rec *record.Record) {
	defer close(l.done)
	start := time.Now()
	l.Backups, l.Err = p.Archive.List(ctx, rec)
	if time.Since(start) < pagePatience {
		p.listings.Delete(key)
		return
	}
	time.AfterFunc(lateListLife, func() { p.listings.Delete(key) })
}

// keyOf goes by the instance alone if its runs cannot be read, which every page says.
func keyOf(v fleet.View, id string) listingKey {
	runs, err := v.Reader.Runs(v.Templates, id)
	if err != nil {
		return listingKey{instanceID: id}
	}
	active, err := v.ActiveRun(id)
	return listingKey{id, runs.Last, active != nil || err != nil}
}
