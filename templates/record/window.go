package record

import (
	"errors"
	"fmt"
	"time"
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
	if err := w.checkCron(); err != nil {
		return fmt.Errorf("cron %w", err)
	}
	if err := w.checkLength(); err != nil {
		return fmt.Errorf("length %w", err)
	}
	return nil
}

func (w Window) checkCron() error {
	_, err := ParseCron(w.Cron)
	return err
}

func (w Window) checkLength() error {
	if length := time.Duration(w.Length); length < time.Minute || length > 31*24*time.Hour {
		return errors.New("must be a duration from 1m to 31d, such as 4h")
	}
	return nil
}

// Opens returns now if the window is open, and otherwise when it next will be.
func (w Window) Opens(now time.Time) (time.Time, error) {
	if w == (Window{}) {
		return now, nil
	}
	o, err := ParseCron(w.Cron)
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
