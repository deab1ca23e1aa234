package service

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/templates/record"
)

const day = 24 * time.Hour

// WindowBounds limit the maintenance windows that tenants may set.
type WindowBounds struct {
	// MaxGap is the longest time from the end of a window to the start of the next. Zero means a year.
	MaxGap    time.Duration `yaml:"max_gap"`
	MinLength time.Duration `yaml:"min_length"`
}

func (c *checker) windowBounds() {
	if b := c.WindowBounds; b != nil {
		c.require(b.MaxGap == 0 || b.MaxGap >= day && b.MaxGap <= 366*day, "maintenance_windows.max_gap", "must be from 1d to 366d")
		c.require(b.MinLength <= 31*day, "maintenance_windows.min_length", "must be at most 31d, the length of the longest window")
	}
}

// Check is record.Window.Check, with the bounds.
func (b WindowBounds) Check(w record.Window) error {
	if err := w.Check(); err != nil {
		return err
	}
	length, gap := time.Duration(w.Length), cmp.Or(b.MaxGap, 366*day)
	if length < b.MinLength {
		return fmt.Errorf("length must be at least %s for this service", spell(b.MinLength))
	}
	if cron, _ := record.ParseCron(w.Cron); !cron.ComesEvery(gap + length) { // w.Check has parsed it
		return fmt.Errorf("cron must open a window at most %s after the last has closed, so that upgrades can reach the instance", spell(gap))
	}
	return nil
}

// spell writes a duration without the parts that are zero.
func spell(d time.Duration) string {
	if d > day && d%day == 0 {
		return fmt.Sprintf("%d days", d/day)
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
