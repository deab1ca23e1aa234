package assess

import (
	"fmt"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
)

// clock finds a record whose last writer's clock is ahead of ours.
func (a Assessment) clock() Condition {
	written := []time.Time{a.last().Started, a.last().Finished}
	if deletion := a.seen.Record.Deletion; deletion.Cleared {
		written = append(written, deletion.RetainUntil)
	}
	ahead := slices.MaxFunc(written, time.Time.Compare).Sub(a.now)
	if ahead <= lifecycle.SkewTolerance {
		return Condition{}
	}
	return Condition{
		Clock, fmt.Sprintf("Its record was written by a broker whose clock is at least %s ahead of this machine's.", Span(ahead)),
		advise("Correct the clock that is wrong. If that is the broker's, this stays until the instance's next operation, or until that time has come."),
	}
}

// Span rounds a duration down to one unit, as in "45s", "12m", "5h" and "3d".
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%ds", max(d, 0)/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh", d/time.Hour)
	}
	return fmt.Sprintf("%dd", d/day)
}
