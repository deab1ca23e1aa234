package backups

import (
	"slices"
	"time"
)

// Keep says for how many days, weeks and months one backup is kept. Only those that have a backup
// count, so a pause loses nothing. They are UTC's, and weeks start on Monday.
type Keep struct{ Daily, Weekly, Monthly int }

const (
	day = 24 * time.Hour
	// unscheduledFor is the least time for which a backup is kept that was asked for, or taken before a change.
	unscheduledFor = 7 * day
)

// Expired returns the backups that may be deleted, oldest first. all must be a complete listing of one instance's. It keeps:
//
//   - those whose id is in inUse;
//   - the newest, and all from the 24 hours before it;
//   - those that were not scheduled, for a week, or for keep.Daily days if that is longer;
//   - one for each day, week and month of keep: its last scheduled backup, or else its last.
//
// Ages count from the newest backup and not from now, so a clock that jumps ahead expires nothing. If a
// backup is dated after now, some clock is wrong, and nothing expires.
func Expired(all []Backup, keep Keep, inUse []string, now time.Time) []Backup {
	backups := slices.SortedFunc(slices.Values(all), newestFirst)
	if slices.ContainsFunc(backups, func(b Backup) bool { return b.Started.After(now) || b.Finished.After(now) }) {
		return nil
	}
	var expired []Backup
	kept := keep.of(backups)
	for _, b := range slices.Backward(backups) {
		if !kept[b.ID] && !slices.Contains(inUse, b.ID) {
			expired = append(expired, b)
		}
	}
	return expired
}

// of returns the ids to keep among one instance's backups, which are newest first.
func (k Keep) of(backups []Backup) map[string]bool {
	kept := map[string]bool{}
	for _, b := range backups {
		keptFor := day
		if b.Reason != Scheduled {
			keptFor = unscheduledFor
		}
		kept[b.ID] = backups[0].Started.Sub(b.Finished) <= keptFor || backups[0].Started.Sub(b.Started) <= keptFor
	}
	days := latestPeriods(backups, k.Daily, dayOf)
	for _, b := range slices.Concat(days...) {
		if b.Reason != Scheduled {
			kept[b.ID] = true
		}
	}
	for _, period := range slices.Concat(days, latestPeriods(backups, k.Weekly, weekOf), latestPeriods(backups, k.Monthly, monthOf)) {
		// A scheduled one is preferred: the backup before a restore is of data that someone wanted rid of.
		lastScheduled := slices.IndexFunc(period, func(b Backup) bool { return b.Reason == Scheduled })
		kept[period[max(lastScheduled, 0)].ID] = true
	}
	return kept
}

// latestPeriods returns the backups of the latest count periods that have any.
func latestPeriods(backups []Backup, count int, periodOf func(time.Time) period) (periods [][]Backup) {
	for len(backups) > 0 && len(periods) < count {
		current := periodOf(backups[0].Started.UTC())
		end := slices.IndexFunc(backups, func(b Backup) bool { return periodOf(b.Started.UTC()) != current })
		if end < 0 {
			end = len(backups)
		}
		periods, backups = append(periods, backups[:end]), backups[end:]
	}
	return periods
}

type period struct{ year, number int }

func dayOf(t time.Time) period   { return period{t.Year(), t.YearDay()} }
func monthOf(t time.Time) period { return period{t.Year(), int(t.Month())} }

func weekOf(t time.Time) period {
	year, week := t.ISOWeek()
	return period{year, week}
}
