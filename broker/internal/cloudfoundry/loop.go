package cloudfoundry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/background"
	"github.com/epoq-broker/epoq/broker/internal/cloudcontroller"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

const (
	// recheck is how often everything is compared though git has not changed, and the longest wait after a change has failed.
	recheck = 10 * time.Minute
	// outagePause is the longest wait for a Cloud Controller that cannot be read.
	outagePause = 2 * time.Minute
	// spacing is the least time between two rounds.
	spacing = 2 * time.Second
	// jobTimeout bounds the wait for one of Cloud Controller's jobs. A later round sees what became of it.
	jobTimeout = 2 * time.Minute
	// A round sends so many notices, so many at a time. The catalog never waits for more.
	roundSize, noticesAtOnce = 40, 4
)

// A retry paces one piece of work. The zero value is due.
type retry struct {
	failures int
	at       time.Time
}

func (r retry) due(now time.Time) bool { return !now.Before(r.at) }

func (r retry) failed(now time.Time, longest time.Duration) retry {
	return retry{r.failures + 1, now.Add(background.Backoff(r.failures+5, longest))} // from 3 s
}

// try does a round of work. The next is due after a pause, or if this one fails after a backoff.
func (r *retry) try(f *fleet.Fleet, pause time.Duration, round func() error) error {
	if err := background.Recover(round); err != nil {
		*r = r.failed(f.Now(), outagePause)
		return err
	}
	*r = retry{at: f.Now().Add(pause)}
	return nil
}

// A keeper has what one replica remembers of one platform. Forgetting it costs requests, and leaves a failed notice to its tenant.
type keeper struct {
	Platform
	log *slog.Logger

	// What git said at the commits.
	commits [3]string
	served  []service.Offering // nil while a service file is broken
	runs    map[string]release // by id, for the instances that are ready at the catalog's version

	rounds, catalog retry
	catalogAgrees   bool
	recheckAt       time.Time
	judged          map[string]release // what an instance ran when it was found to get no notice
	notices         map[string]retry
	withheld        map[string]string                        // why an instance gets no notice, as last logged
	ownFailures     map[string]cloudcontroller.LastOperation // what its notices that failed have left
}

// Run keeps Cloud Controller in step until ctx ends. It writes nothing to git, and nothing waits for it.
func (p Platform) Run(ctx context.Context) {
	k := &keeper{
		Platform: p, log: p.Fleet.Log.With("platform", p.Name), judged: map[string]release{}, notices: map[string]retry{},
		withheld: map[string]string{}, ownFailures: map[string]cloudcontroller.LastOperation{},
	}
	background.Watch(ctx, p.Fleet.Stores, nil, func() time.Duration {
		start := time.Now()
		defer func() { p.Failing.Store(k.failing()) }()
		if !k.due() {
			return background.Rest(start)
		}
		if err := k.rounds.try(p.Fleet, spacing, func() error { return k.round(ctx) }); err != nil && ctx.Err() == nil {
			k.log.Warn("Cloud Controller was not brought in step, and will be tried again", "error", err)
		}
		return 0
	})
}

// due reports whether to start a round. The main loop logs what cannot be read.
func (k *keeper) due() bool {
	v, err := k.Fleet.Cached()
	if err != nil || k.read(v) != nil {
		return false
	}
	if k.served == nil || !k.rounds.due(v.Now) {
		return false
	}
	unconditional := k.rounds.failures > 0 || !v.Now.Before(k.recheckAt)
	return unconditional || k.catalogIsDue(v.Now) || len(k.open(v.Now)) > 0
}

// read notes what a view says, unless that is known.
func (k *keeper) read(v fleet.View) error {
	commits := [3]string{v.Templates.Commit(), v.Secrets.Commit(), v.View.Models.Commit()}
	if commits == k.commits {
		return nil
	}
	list, err := v.List()
	if err != nil {
		return err
	}
	served, _ := v.Offerings(k.Name) // View.Catalog logs a broken file
	if !reflect.DeepEqual(viaJSON[any](served), viaJSON[any](k.served)) {
		k.catalog, k.catalogAgrees = retry{}, false
		k.rounds.at = slices.MinFunc([]time.Time{k.rounds.at, v.Now.Add(spacing)}, time.Time.Compare) // creates are refused meanwhile
	}
	offered := map[string][]release{} // by the id of the service
	for _, offering := range served {
		for _, plan := range offering.Plans {
			offered[offering.ID] = append(offered[offering.ID], release{plan.ID, plan.Version()})
		}
	}
	k.commits, k.served, k.runs = commits, served, map[string]release{}
	for _, i := range list.Instances {
		rec := i.Record
		runs := release{rec.Desired.PlanID, rec.Desired.Version}
		if !slices.Contains(offered[rec.ServiceID], runs) || v.ServedTo(rec) != k.Name || i.State(v.Now) != lifecycle.Ready {
			continue
		}
		k.runs[rec.InstanceID] = runs
		if rec.Last().Kind == record.Create && v.Now.Before(k.recheckAt) {
			k.judged[rec.InstanceID] = runs // the platform has just asked for that
		}
	}
	maps.DeleteFunc(k.judged, func(id string, runs release) bool { return k.runs[id] != runs })
	maps.DeleteFunc(k.notices, func(id string, _ retry) bool { return k.runs[id] == release{} })
	maps.DeleteFunc(k.withheld, func(id, _ string) bool { return k.runs[id] == release{} })
	return nil
}

// failing does not count a notice's first try, after which it is looked at again in any case.
func (k *keeper) failing() bool {
	for _, notice := range k.notices {
		if notice.failures > 1 {
			return true
		}
	}
	return k.rounds.failures+k.catalog.failures > 0
}

func (k *keeper) catalogIsDue(now time.Time) bool { return !k.catalogAgrees && k.catalog.due(now) }

// open lists the instances that may need a notice now.
func (k *keeper) open(now time.Time) (ids []string) {
	for id := range k.runs {
		if _, judged := k.judged[id]; !judged && k.notices[id].due(now) {
			ids = append(ids, id)
		}
	}
	return ids
}

// round does what is due. It reads git afresh, so a replica that has fallen behind asks for nothing.
func (k *keeper) round(ctx context.Context) error {
	v, err := k.fresh(ctx)
	if err == nil {
		err = k.read(v)
	}
	if err != nil || k.served == nil {
		return err
	}
	held, err := k.registration(ctx)
	if err != nil {
		return err
	}
	agreed := k.catalogAgrees
	if k.catalogAgrees = k.disagreement(held) == ""; k.catalogIsDue(v.Now) {
		if held, err = k.readAgain(ctx, held); err != nil {
			return err
		}
		agreed = false
	}
	if k.catalogAgrees {
		k.catalog = retry{}
	}
	// A new catalog makes notices possible that were not.
	if !v.Now.Before(k.recheckAt) || k.catalogAgrees && !agreed {
		clear(k.judged)
		k.recheckAt = v.Now.Add(recheck)
	}
	return k.notify(ctx, held)
}

func (k *keeper) fresh(ctx context.Context) (fleet.View, error) {
	ctx, cancel := context.WithTimeout(ctx, background.StepTimeout)
	defer cancel()
	return k.Fleet.Fresh(ctx)
}

func (k *keeper) disagreement(held registration) string {
	found := differences(k.served, held.offerings)
	if held.Metadata.Annotations[dashboardsKey] != dashboards(k.served) {
		found = append(found, "it may lack the dashboard clients")
	}
	return summary(found)
}

// readAgain has Cloud Controller read the catalog, and returns what it then holds.
// The replica that it reaches may be one with an older catalog.
func (k *keeper) readAgain(ctx context.Context, held registration) (registration, error) {
	because := k.disagreement(held)
	waiting, cancel := context.WithTimeout(ctx, jobTimeout)
	defer cancel()
	warnings, refused := k.Client.UpdateBroker(waiting, held.GUID, cloudcontroller.Broker{URL: held.URL, Metadata: annotated(k.served)})
	held, err := k.registration(ctx)
	if err != nil {
		return held, errors.Join(refused, err)
	}
	still := k.disagreement(held)
	if k.catalogAgrees = still == ""; k.catalogAgrees {
		if refused == nil {
			k.log.Info("Cloud Controller has read the catalog again", "because", because, "warnings", warnings)
		}
		return held, nil
	}
	if refused == nil {
		refused = fmt.Errorf("the broker at %s served it another; a replica there may be unable to read git, or have other settings", held.URL)
	}
	k.catalog = k.catalog.failed(k.Fleet.Now(), recheck)
	k.log.Log(ctx, levelOf(refused, k.catalog), "Cloud Controller's copy of the catalog is out of date, and it will be asked again", "differences", still, "error", refused)
	return held, nil
}

// levelOf keeps quiet about meeting another replica's request, or a tenant's, unless that goes on.
func levelOf(err error, r retry) slog.Level {
	if cloudcontroller.IsBusy(err) && r.failures < 5 || errors.Is(err, context.Canceled) {
		return slog.LevelDebug
	}
	return slog.LevelWarn
}
