package templates

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// A Window is a recurring time in which upgrades may start. The zero Window is always open.
type Window struct {
	// Cron says when it opens, in UTC unless it starts with CRON_TZ=<zone>.
	Cron   string   `json:"cron"`
	Length Duration `json:"length"`
}

// Check returns what is wrong with a window, starting with the key at fault. It
// quotes nothing, since the window may be a tenant's.
func (w Window) Check() error {
	if _, err := parseOpenings(w.Cron); err != nil {
		return fmt.Errorf("cron %w", err)
	}
	if length := time.Duration(w.Length); length < time.Minute || length > 31*24*time.Hour {
		return errors.New("length must be a duration from 1m to 744h, such as 4h")
	}
	return nil
}

// Opens returns now if the window is open, and otherwise when it next will be.
func (w Window) Opens(now time.Time) (time.Time, error) {
	if w == (Window{}) {
		return now, nil
	}
	o, err := parseOpenings(w.Cron)
	if err != nil {
		return time.Time{}, fmt.Errorf("cron %w", err)
	}
	switch opening := o.Next(now.Add(-time.Duration(w.Length))); {
	case opening.IsZero():
		return opening, errors.New("cron names no time in the next five years")
	case opening.After(now):
		return opening, nil
	}
	return now, nil
}

// openings are the times that a cron expression names on the clocks of a zone.
//
// Given a zone, the library skips a time that the clocks jump over and repeats
// one that they pass twice. So it is asked only about clock readings, written as UTC.
type openings struct {
	readings cron.Schedule
	zone     *time.Location
}

func parseOpenings(text string) (o openings, err error) {
	o.zone = time.UTC
	fields := strings.Fields(text)
	if len(fields) > 0 && (strings.HasPrefix(fields[0], "CRON_TZ=") || strings.HasPrefix(fields[0], "TZ=")) {
		_, name, _ := strings.Cut(fields[0], "=")
		// Replicas may differ in their local zone.
		if o.zone, err = time.LoadLocation(name); err != nil || name == "" || strings.HasPrefix(strings.ToLower(name), "local") {
			return o, errors.New("has an unknown time zone; write one such as CRON_TZ=Europe/Paris")
		}
		fields = fields[1:]
	}
	o.readings, err = cron.ParseStandard("CRON_TZ=UTC " + strings.Join(fields, " "))
	if _, fixed := o.readings.(*cron.SpecSchedule); err != nil || !fixed || len(text) > 200 {
		return o, errors.New(`must give a minute, an hour, a day of the month, a month and a day of the week, as in "CRON_TZ=Europe/Paris 0 2 * * SAT"`)
	}
	// Any date that exists comes within five years of this one.
	if o.readings.Next(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return o, errors.New("names a day that never comes")
	}
	return o, nil
}

// Next returns the first opening later than t, or the zero time.
func (o openings) Next(t time.Time) time.Time {
	for reading := t.UTC().Add(o.offset(t)); ; {
		if reading = o.readings.Next(reading); reading.IsZero() {
			return reading
		}
		if opening := o.firstReached(reading); opening.After(t) {
			return opening
		}
	}
}

// firstReached returns when the zone's clocks first show a reading, or jump over it.
func (o openings) firstReached(reading time.Time) time.Time {
	const day = 24 * time.Hour
	before, after := o.offset(reading.Add(-day)), o.offset(reading.Add(day))
	for _, offset := range []time.Duration{before, after} {
		if t := reading.Add(-offset); o.offset(t) == offset {
			return t
		}
	}
	jump, _ := reading.Add(-before).In(o.zone).ZoneBounds()
	return jump.UTC()
}

func (o openings) offset(t time.Time) time.Duration {
	_, seconds := t.In(o.zone).Zone()
	return time.Duration(seconds) * time.Second
}
