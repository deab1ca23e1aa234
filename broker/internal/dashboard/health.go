package dashboard

import (
	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/templates/record"
)

// health is what a tenant is told of it. It names no machine.
type health struct {
	State       assess.HealthState
	Text        string
	DiskPercent *int
	DiskIsFull  bool
	Seen        moment
}

func healthOf(h assess.Health) *health {
	told := &health{State: h.State, DiskPercent: h.DiskPercent, Seen: inUTC(h.Seen)}
	told.DiskIsFull = h.DiskPercent != nil && *h.DiskPercent >= record.FullDiskPercent
	switch h.State {
	case "":
		return nil
	case assess.NotWatched:
		told.Text = "This service does not check it."
	case assess.IsUnhealthy:
		told.Text = "Part of the instance is not running. The service's operator can see why."
	case assess.HealthUnknown, assess.IsUnseen:
		told.State, told.Text = assess.HealthUnknown, "It has not been checked lately."
	}
	return told
}
