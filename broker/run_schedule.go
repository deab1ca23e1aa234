package broker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/templates"
)

const (
	defaultSpread = time.Hour
	// tickGrace and the service's timeout are how long a tick waits for a busy
	// instance, or for a broker to run.
	tickGrace = time.Hour
	// scheduleWriters is how many scheduled runs are committed at once.
	scheduleWriters = 16
)

// runSchedules starts scheduled runs until ctx ends. The tick is committed with
// its run, so of any number of replicas one starts it.
func (b *Broker) runSchedules(ctx context.Context) {
	served := map[order]bool{}
	for {
		start := time.Now()
		orders := b.dueOrders(served)
		rest := max(19*time.Since(start), 2*tick) // a twentieth of one core at most
		if err := b.startAll(ctx, orders); err != nil && ctx.Err() == nil {
			b.log.Warn("a scheduled run was not started, and will be tried again", "error", err)
			rest = lastRetry
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(rest):
		}
	}
}

func (b *Broker) startAll(ctx context.Context, orders []order) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(scheduleWriters)
	for _, o := range orders {
		group.Go(func() error {
			run, err := b.startRun(ctx, o)
			if err == nil {
				b.log.Info("requested a scheduled run", "instance_id", o.instanceID, "extension", o.extension, "run", run.ID)
			} else if errors.Is(err, errTicked) || errors.As(err, new(*lifecycle.Refusal)) {
				return nil // git has moved on since the order was made
			}
			return err
		})
	}
	return group.Wait()
}

// dueOrders lists the ticks that can start now, as far as memory shows. served
// holds those that are known to have their run, and saves reading that again.
func (b *Broker) dueOrders(served map[order]bool) (orders []order) {
	v, err := b.cached()
	if err != nil {
		return nil
	}
	timetables := b.timetables(v)
	if len(timetables) == 0 {
		clear(served)
		return nil
	}
	fleet, _ := b.fleet(v) // the main loop logs what cannot be read
	current := map[order]bool{}
	for _, i := range fleet {
		for _, t := range timetables[i.Record.ServiceID] {
			o, due := t.orderFor(i.Record, v.now)
			if !due {
				continue
			}
			err := errTicked
			if !served[o] {
				err = b.tryOrder(v, o)
			}
			if current[o] = errors.Is(err, errTicked); err == nil {
				orders = append(orders, o)
			}
		}
	}
	clear(served)
	for o, ticked := range current {
		served[o] = ticked
	}
	return orders
}

func (b *Broker) tryOrder(v view, o order) error {
	runs, err := b.reader.Runs(v.templates, o.instanceID)
	if err == nil {
		_, err = b.addRun(v, runs, o)
	}
	return err
}

// A timetable has the ticks of one extension that may be due on some instance.
type timetable struct {
	extension string
	patience  time.Duration
	ticks     []spreadTick // the newest two, newest first
}

// A spreadTick starts on each instance at some time within spread after at.
type spreadTick struct {
	at     time.Time
	spread time.Duration
}

// timetables returns, by service id, those that have a tick.
func (b *Broker) timetables(v view) map[string][]timetable {
	catalog, err := b.catalog(v)
	if err != nil {
		return nil
	}
	timetables := map[string][]timetable{}
	for _, service := range catalog.Services {
		for n := range service.Extensions {
			if t := timetableOf(&service.Extensions[n], service.Timeout+tickGrace, v.now); len(t.ticks) > 0 {
				timetables[service.Catalog.ID] = append(timetables[service.Catalog.ID], t)
			}
		}
	}
	return timetables
}

func timetableOf(e *templates.Extension, patience time.Duration, now time.Time) timetable {
	t, spread := timetable{extension: e.Name(), patience: patience}, cmp.Or(e.Spread, defaultSpread)
	for at := e.NextTick(now.Add(-patience - spread)); !at.IsZero() && !at.After(now); {
		next := e.NextTick(at)
		tick := spreadTick{at, spread}
		if !next.IsZero() {
			tick.spread = min(spread, next.Sub(at)/2)
		}
		t.ticks, at = append([]spreadTick{tick}, t.ticks[:min(len(t.ticks), 1)]...), next
	}
	return t
}

// orderFor returns the latest tick that has begun for an instance, if that is still worth a run.
func (t timetable) orderFor(record *templates.Record, now time.Time) (o order, due bool) {
	sum := sha256.Sum256([]byte(record.InstanceID + "/" + t.extension))
	share := float64(binary.BigEndian.Uint32(sum[:])) / (1 << 32)
	for _, tick := range t.ticks {
		begins := tick.at.Add(time.Duration(share * float64(tick.spread)))
		if now.Before(begins) {
			continue
		}
		younger := slices.ContainsFunc(record.Operations, func(op templates.Operation) bool {
			return op.Kind == templates.Create && op.Started.After(begins)
		})
		return order{instanceID: record.InstanceID, extension: t.extension, tick: tick.at}, !younger && now.Sub(begins) <= t.patience
	}
	return order{}, false
}
