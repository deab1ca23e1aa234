package backups

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func takenAt(started time.Time, reason Reason) Backup {
	return Backup{ID: NewID(started, string(reason)), Reason: reason, Started: started, Finished: started.Add(time.Minute)}
}

// nightly returns the scheduled backups of some nights, the last being at last.
func nightly(last time.Time, nights int) (all []Backup) {
	for n := range nights {
		all = append(all, takenAt(last.AddDate(0, 0, -n), Scheduled))
	}
	return all
}

func without(all, expired []Backup) []Backup {
	gone := ids(expired)
	return slices.DeleteFunc(slices.SortedFunc(slices.Values(all), newestFirst), func(b Backup) bool { return slices.Contains(gone, b.ID) })
}

func TestWhatIsKept(t *testing.T) {
	t.Parallel()
	// The night is that of Friday, 1 January 2027.
	at := func(hours int, reason Reason) []Backup {
		return []Backup{takenAt(night.Add(time.Duration(hours)*time.Hour), reason)}
	}
	usual := []string{"01-01 03", "12-31 03", "12-30 03", "12-29 03", "12-28 03", "12-27 03", "12-26 03", "12-20 03", "12-13 03"}
	for name, c := range map[string]struct {
		all  []Backup
		keep Keep
		want []string
	}{
		"seven days and four weeks": {nightly(night, 90), Keep{7, 4, 0}, usual},
		"months":                    {nightly(night, 90), Keep{0, 0, 4}, []string{"01-01 03", "12-31 03", "11-30 03", "10-31 03"}},
		"a pause loses nothing": {
			slices.Concat(at(0, Scheduled), nightly(night.AddDate(0, -6, 0), 5)), Keep{3, 0, 0},
			[]string{"01-01 03", "07-01 03", "06-30 03"},
		},
		"all of the last 24 hours": {
			slices.Concat(at(0, Scheduled), at(-1, Scheduled), at(-12, Scheduled), at(-23, Scheduled), at(-25, Scheduled)), Keep{1, 0, 0},
			[]string{"01-01 03", "01-01 02", "12-31 15", "12-31 04"},
		},
		"a week for those before a change": {
			slices.Concat(nightly(night, 9), at(-150, BeforeUpgrade), at(-151, Requested), at(-170, BeforeRestore)), Keep{2, 0, 0},
			[]string{"01-01 03", "12-31 03", "12-25 21", "12-25 20"},
		},
		"a week is known by its scheduled backup": {
			slices.Concat(at(0, Scheduled), at(-280, BeforeRestore), at(-288, Scheduled)), Keep{1, 2, 0},
			[]string{"01-01 03", "12-20 03"},
		},
		"with no schedule": {
			slices.Concat(at(0, Requested), at(-999, Requested), at(-1000, BeforeUpgrade), at(-2000, Requested)), Keep{2, 0, 0},
			[]string{"01-01 03", "11-20 12", "11-20 11"},
		},
	} {
		var got []string
		for _, b := range without(c.all, Expired(c.all, c.keep, nil, night.Add(time.Hour))) {
			got = append(got, b.Started.Format("01-02 15"))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: kept %q, want %q", name, got, c.want)
		}
	}
}

func TestPropertiesOfExpired(t *testing.T) {
	t.Parallel()
	gaps := rapid.OneOf(rapid.IntRange(0, 600), rapid.IntRange(1400, 1480), rapid.IntRange(0, 60*24*40))
	reasons := rapid.SampledFrom([]Reason{Scheduled, Scheduled, Scheduled, Requested, BeforeUpgrade, BeforeRestore})
	rapid.Check(t, func(t *rapid.T) {
		keep := Keep{rapid.IntRange(0, 8).Draw(t, "daily"), rapid.IntRange(0, 5).Draw(t, "weekly"), rapid.IntRange(0, 3).Draw(t, "monthly")}
		// A store is pruned after each backup, so what counts is what is left of all that were ever taken.
		var ever, left []Backup
		now := night
		for n := range rapid.IntRange(1, 60).Draw(t, "backups") {
			b := takenAt(now.Add(time.Duration(gaps.Draw(t, "gap"))*time.Minute), reasons.Draw(t, "reason"))
			b.ID += strconv.Itoa(n)
			now, ever, left = b.Finished, append(ever, b), append(left, b)
			left = without(left, Expired(left, keep, nil, now))
		}
		for _, b := range ever {
			age := now.Sub(b.Started)
			isYoung := age <= day || b.Reason != Scheduled && age <= 7*day
			if isYoung && !slices.Contains(ids(left), b.ID) {
				t.Fatalf("%s, taken %v ago, is gone", b.ID, age)
			}
		}
		for layout, count := range map[string]int{time.DateOnly: keep.Daily, "week": keep.Weekly, "2006-01": keep.Monthly} {
			if want, got := latestNames(ever, layout, count), latestNames(left, layout, count); !slices.Equal(got, want) {
				t.Fatalf("there are backups of %v, and there were of %v", got, want)
			}
		}
		old := slices.DeleteFunc(slices.Clone(left), func(b Backup) bool { return b.Reason != Scheduled || now.Sub(b.Finished) <= day+time.Minute })
		if len(old) > keep.Daily+keep.Weekly+keep.Monthly {
			t.Fatalf("%d old backups are left", len(old))
		}
		if again := Expired(left, keep, nil, now.AddDate(10, 0, 0)); len(again) > 0 {
			t.Fatalf("a clock that jumps ahead expires %v", ids(again))
		}

		expired := Expired(ever, keep, nil, now)
		if shuffled := Expired(rapid.Permutation(ever).Draw(t, "order"), keep, nil, now); !slices.Equal(ids(shuffled), ids(expired)) {
			t.Fatalf("in another order %v expire, and not %v", ids(shuffled), ids(expired))
		}
		if inUse := Expired(ever, keep, ids(expired), now); len(inUse) > 0 {
			t.Fatalf("%v expire while in use, or in place of those in use", ids(inUse))
		}
		if behind := Expired(ever, keep, nil, now.Add(-time.Second)); len(behind) > 0 {
			t.Fatalf("%v expire although a backup is dated in the future", ids(behind))
		}
	})
}

// latestNames names the latest periods that have backups. A week goes by its Monday.
func latestNames(all []Backup, layout string, count int) (names []string) {
	for _, b := range without(all, nil) {
		if layout == "week" {
			names = append(names, b.Started.AddDate(0, 0, -(int(b.Started.Weekday())+6)%7).Format(time.DateOnly))
		} else {
			names = append(names, b.Started.Format(layout))
		}
	}
	names = slices.Compact(names)
	return names[:min(count, len(names))]
}
