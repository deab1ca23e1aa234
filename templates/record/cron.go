package record

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// A Cron gives the times that a cron expression names on the clocks of a zone.
//
// Given a zone, the library skips a time that the clocks jump over and repeats
// one that they pass twice. So it is asked only about clock readings, written as UTC.
type Cron struct {
	readings *cron.SpecSchedule
	zone     *time.Location
}

// ParseCron reads five fields, with CRON_TZ=<zone> before them unless they are in UTC.
// Its errors follow the word "cron", and quote nothing.
func ParseCron(text string) (c Cron, err error) {
	c.zone = time.UTC
	fields := strings.Fields(text)
	if len(fields) > 0 && (strings.HasPrefix(fields[0], "CRON_TZ=") || strings.HasPrefix(fields[0], "TZ=")) {
		_, name, _ := strings.Cut(fields[0], "=")
		// Replicas may differ in their local zone.
		if c.zone, err = time.LoadLocation(name); err != nil || name == "" || strings.HasPrefix(strings.ToLower(name), "local") {
			return c, errors.New("has an unknown time zone; write one such as CRON_TZ=Europe/Paris")
		}
		fields = fields[1:]
	}
	if len(text) > 200 {
		return c, errCronShape
	}
	if c.readings, err = parseFields(strings.Join(fields, " ")); err != nil {
		return c, err
	}
	// Any date that exists comes within five years of this one.
	if c.readings.Next(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return c, errors.New("names a day that never comes")
	}
	return c, nil
}

// CheckCronDays explains an expression that names both days of the month and days of the week.
// People write that for the days that match both, and cron takes those that match either. It
// is for new expressions, since stored ones keep their meaning. Its error follows the word "cron".
func CheckCronDays(text string, now time.Time) error {
	if text == "" {
		return nil
	}
	c, err := ParseCron(text)
	if err != nil {
		return err
	}
	if (c.readings.Dom|c.readings.Dow)&everyDay != 0 {
		return nil
	}
	var next []string
	for range 4 {
		now = c.Next(now)
		next = append(next, now.In(c.zone).Format("Mon 2 Jan 15:04"))
	}
	return fmt.Errorf("names both days of the month and days of the week, and a day that matches either would count: next on %s. "+
		`Write * for one of the two; a month's first Sunday is "0 2 * * SUN#1"`, strings.Join(next, ", "))
}

// Next returns the first time later than t, or the zero time.
func (c Cron) Next(t time.Time) time.Time {
	for reading := t.UTC().Add(c.offset(t)); ; {
		reading = c.readings.Next(reading)
		if reading.IsZero() {
			return reading
		}
		if next := c.firstReached(reading); next.After(t) {
			return next
		}
	}
}

// ComesEvery reports whether no two times in a row are further apart than a period, on
// the zone's clocks. It looks at nine years, in which most dates meet most weekdays.
func (c Cron) ComesEvery(period time.Duration) bool {
	start := time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)
	// Skipping ahead keeps the cost low for an expression that names every minute.
	for at, skip := c.readings.Next(start), period/2; at.Year() < start.Year()+9; {
		next := c.readings.Next(at.Add(skip))
		switch {
		case !next.IsZero() && next.Sub(at) <= period:
			at, skip = next, period/2
		case skip < time.Minute:
			return false
		default:
			skip /= 2
		}
	}
	return true
}

// firstReached returns when the zone's clocks first show a reading, or jump over it.
func (c Cron) firstReached(reading time.Time) time.Time {
	const day = 24 * time.Hour
	before, after := c.offset(reading.Add(-day)), c.offset(reading.Add(day))
	for _, offset := range []time.Duration{before, after} {
		if t := reading.Add(-offset); c.offset(t) == offset {
			return t
		}
	}
	jump, _ := reading.Add(-before).In(c.zone).ZoneBounds()
	return jump.UTC()
}

func (c Cron) offset(t time.Time) time.Duration {
	_, seconds := t.In(c.zone).Zone()
	return time.Duration(seconds) * time.Second
}
