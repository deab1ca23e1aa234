package runs

import (
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A run's timeout includes its wait for a pipeline. So scheduled backups are requested only as fast as
// the pipelines take them, and the others wait for their turn with no clock running. A night
// then lasts as long as the fleet needs, whatever the spread.

const (
	// pendingBackups is how many scheduled backups may wait for the pipelines of one director.
	pendingBackups = 4
	// assumedBackup is how long a backup is taken to last until one of its service has succeeded.
	assumedBackup = 2 * time.Minute
)

// A dueBackup is an order for a scheduled backup that has no run yet.
type dueBackup struct {
	Order
	director string
	// lastTick is the latest that had a run.
	lastTick time.Time
}

// nextBackups returns those that there is room for. The instances that have waited longest go first.
func nextBackups(v fleet.View, due []dueBackup) (orders []Order) {
	if len(due) == 0 {
		return nil
	}
	slices.SortStableFunc(due, func(a, b dueBackup) int { return a.lastTick.Compare(b.lastTick) })
	pending := pendingByDirector(v)
	for _, backup := range due {
		if pending[backup.director] >= pendingBackups {
			continue
		}
		if _, _, err := backup.decide(v); err == nil {
			orders = append(orders, backup.Order)
			pending[backup.director]++
		}
	}
	return orders
}

// pendingByDirector counts the scheduled backups that no pipeline has claimed.
func pendingByDirector(v fleet.View) map[string]int {
	pending := map[string]int{}
	all, _ := v.Reader.AllRuns(v.Templates) // no pipeline starts what cannot be read
	for _, runs := range all {
		last := runs.Request(runs.Last)
		isScheduledBackup := last != nil && last.Scheduled && last.Transfer.Kind != ""
		if !isScheduledBackup || v.Now.After(last.Deadline) {
			continue
		}
		if run, _ := v.ActiveRun(runs.InstanceID); run != nil && run.State == completion.Pending {
			rec, _ := v.Reader.Record(v.Templates, runs.InstanceID) // ActiveRun has read it
			pending[rec.DirectorName()]++
		}
	}
	return pending
}

// BackupWork returns, by director, how long one backup of each of a service's instances would take one
// after the other. It goes by their last backups, and for an instance with none by the others'.
func BackupWork(v fleet.View, svc *service.Service) (map[string]time.Duration, error) {
	work, unmeasured := map[string]time.Duration{}, map[string]int{}
	var total time.Duration
	var measured int
	_, err := v.Each(func(i lifecycle.Instance) {
		if i.Record.ServiceID != svc.Catalog.ID || lifecycle.FetchBinding(i.State(v.Now)) != nil {
			return
		}
		took, known := lastBackupTook(v, i.Record, svc)
		if !known {
			unmeasured[i.Record.DirectorName()]++
			return
		}
		work[i.Record.DirectorName()] += took
		total, measured = total+took, measured+1
	})
	usual := assumedBackup
	if measured > 0 {
		usual = total / time.Duration(measured)
	}
	for director, count := range unmeasured {
		work[director] += usual * time.Duration(count)
	}
	return work, err
}

func lastBackupTook(v fleet.View, rec *record.Record, svc *service.Service) (_ time.Duration, known bool) {
	runs, err := v.Reader.Runs(v.Templates, rec.InstanceID)
	if err != nil {
		return 0, false
	}
	success := outcomesOf(v, runs, svc.TransferName(record.Backup), ToLastSuccess).success
	if success == nil || success.Started.IsZero() {
		return 0, false
	}
	return max(success.Finished.Sub(success.Started), 0), true
}
