package runs

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/epoq-broker/epoq/broker/internal/background"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

const (
	defaultSpread = time.Hour
	// tickGrace and the service's timeout are how long a tick waits for a busy
	// instance, or for a broker to run.
	tickGrace = time.Hour
	// scheduleWriters is how many scheduled runs are committed at once.
	scheduleWriters = 16
)

// RunSchedules starts scheduled runs until ctx ends. The tick is committed with
// its run, so of any number of replicas one starts it.
func (r Runner) RunSchedules(ctx context.Context) {
	served, failed := map[Order]bool{}, retries{}
	for {
		start := time.Now()
		orders := r.Due(served)
		rest := max(background.Rest(start), 2*background.Tick)
		if err := r.startAll(ctx, orders, failed); err != nil && ctx.Err() == nil {
			r.Fleet.Log.Warn("scheduled runs were not started, and will be tried again", "error", err)
			rest = background.LongestRetry
		}
		if !background.Sleep(ctx, rest) {
			return
		}
	}
}

// retries has the orders that have failed by a fault of their own.
type retries map[Order]retry

type retry struct {
	tries     int
	notBefore time.Time
}

// startAll starts the orders that do not wait in failed, and brings that up to date.
// It gives up on all of them, with an error, only if git is down.
func (r Runner) startAll(ctx context.Context, orders []Order, failed retries) error {
	before := maps.Clone(failed)
	errs := make([]error, len(orders))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(scheduleWriters)
	clear(failed)
	for n, o := range orders {
		if time.Now().Before(before[o].notBefore) {
			failed[o] = before[o]
			continue
		}
		group.Go(func() error {
			switch run, err := r.Start(ctx, o); {
			case err == nil:
				r.Fleet.Log.Info("requested a scheduled run", "instance_id", o.InstanceID, "extension", o.Extension, "run", run.ID)
			case errors.Is(err, errHasRun), errors.As(err, new(*lifecycle.Refusal)): // git has moved on since the order was made
			case ctx.Err() != nil, errors.Is(err, gitstore.ErrUnavailable) && !errors.Is(err, gitstore.ErrDeclined):
				return err
			default:
				errs[n] = err
			}
			return nil
		})
	}
	err := group.Wait()
	for n, o := range orders {
		if tries := before[o].tries + 1; errs[n] != nil {
			failed[o] = retry{tries, time.Now().Add(background.RetryAfter(tries, errs[n]))}
			r.Fleet.Log.Warn("a scheduled run was not started, and will be tried again", "instance_id", o.InstanceID, "extension", o.Extension, "error", errs[n])
		}
	}
	return err
}

// Due lists the ticks that can start now, as far as memory shows. served
// holds those that are known to have their run, and saves reading that again.
func (r Runner) Due(served map[Order]bool) (orders []Order) {
	v, err := r.Fleet.Cached()
	if err != nil {
		return nil
	}
	timetables := timetablesOf(v)
	if len(timetables) == 0 {
		clear(served)
		return nil
	}
	current := map[Order]bool{}
	var backups []dueBackup
	_, _ = v.Each(func(i lifecycle.Instance) { // the main loop logs what cannot be read
		for _, t := range timetables[i.Record.ServiceID] {
			o, due := t.orderFor(i.Record, v.Now)
			if !due {
				continue
			}
			if t.queues && !served[o] {
				runs, err := v.Reader.Runs(v.Templates, o.InstanceID)
				if current[o] = err == nil && o.isServed(runs, v.Now); err == nil && !current[o] {
					backups = append(backups, dueBackup{o, i.Record.DirectorName(), runs.Ticks[o.Extension]})
				}
				continue
			}
			err := errHasRun
			if !served[o] {
				_, _, err = o.decide(v)
			}
			current[o] = errors.Is(err, errHasRun)
			if err == nil {
				orders = append(orders, o)
			}
		}
	})
	clear(served)
	maps.Copy(served, current)
	return append(orders, nextBackups(v, backups)...)
}

// A timetable has the ticks of one extension that may be due on some instance.
type timetable struct {
	extension string
	patience  time.Duration
	// queues says that its runs are backups, which wait for their turn.
	queues bool
	ticks  []spreadTick // the newest two, newest first
}

// A spreadTick starts on each instance at some time within spread after at.
type spreadTick struct {
	at     time.Time
	spread time.Duration
}

// timetablesOf returns, by service id, those that have a tick.
func timetablesOf(v fleet.View) map[string][]timetable {
	catalog, err := v.Catalog()
	if err != nil {
		return nil
	}
	timetables := map[string][]timetable{}
	for _, svc := range catalog.Services {
		for n := range svc.Extensions {
			e := &svc.Extensions[n]
			if t := timetableOf(e, svc.TimeoutOf(e)+tickGrace, v.Now); len(t.ticks) > 0 {
				timetables[svc.Catalog.ID] = append(timetables[svc.Catalog.ID], t)
			}
		}
	}
	return timetables
}

func timetableOf(e *service.Extension, patience time.Duration, now time.Time) timetable {
	queues := e.Transfer != ""
	if queues {
		patience = max(patience, e.UsualInterval(now))
	}
	t, spread := timetable{extension: e.Name(), patience: patience, queues: queues}, cmp.Or(e.Spread, defaultSpread)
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
func (t timetable) orderFor(rec *record.Record, now time.Time) (o Order, due bool) {
	if rec.Drill { // its data is a copy, which no backup or errand may take further
		return Order{}, false
	}
	sum := sha256.Sum256([]byte(rec.InstanceID + "/" + t.extension))
	share := float64(binary.BigEndian.Uint32(sum[:])) / (1 << 32)
	for _, tick := range t.ticks {
		begins := tick.at.Add(time.Duration(share * float64(tick.spread)))
		if now.Before(begins) {
			continue
		}
		younger := slices.ContainsFunc(rec.Operations, func(op record.Operation) bool {
			return op.Kind == record.Create && op.Started.After(begins) && !isAhead(op.Started, now)
		})
		return Order{InstanceID: rec.InstanceID, Extension: t.extension, tick: tick.at}, !younger && now.Sub(begins) <= t.patience
	}
	return Order{}, false
}
