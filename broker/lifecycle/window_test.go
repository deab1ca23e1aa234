package lifecycle

import (
	"testing"
	"time"

	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

func TestMaintenanceWindow(t *testing.T) {
	const saturday = `{"cron":"CRON_TZ=UTC 0 2 * * SAT","length":"4h"}`
	allowing := serviceAt("1.0.0", "maintenance_windows: true")
	i := ready(allowing, sending(`{"maintenanceWindow":`+saturday+`}`))
	for _, c := range []struct {
		name                 string
		svc                  *service.Service
		window, want, detail string
	}{
		{"a part is judged once merged", allowing, `{"length":"2h"}`, "noted", ""},
		{"the service must allow windows", v1, `{"length":"2h"}`, "invalid", "cannot be set for this service"},
		{"a stored window can always be sent again", v1, saturday, "unchanged", ""},
		{"a window can always be removed", v1, `null`, "noted", ""},
		{"a window is an object", allowing, `"weekends"`, "invalid", "must have the keys"},
		{"a window has no other keys", allowing, `{"zone":"UTC"}`, "invalid", "must have the keys"},
		{"the cron must parse", allowing, `{"cron":"often"}`, "invalid", "maintenanceWindow.cron"},
		{"Sunday is 7 too", allowing, `{"cron":"0 2 * * 7"}`, "noted", ""},
		{"a mistake names its field", allowing, `{"cron":"0 24 * * 7"}`, "invalid", "in the hour"},
		{"two kinds of days are explained", allowing, `{"cron":"0 2 1-7 * SUN"}`, "invalid", "matches either would count: next on"},
		{"a length may be in days", allowing, `{"length":"2d"}`, "noted", ""},
		{"a length has a unit", allowing, `{"length":"4"}`, "invalid", "maintenanceWindow.length"},
		{"a window lasts at least a minute", allowing, `{"length":"1s"}`, "invalid", "maintenanceWindow.length"},
	} {
		t.Run(c.name, func(t *testing.T) {
			d, err := Update(i, c.svc, patch(sending(`{"maintenanceWindow":`+c.window+`}`)), start)
			decided(t, d, err, c.want, c.detail)
		})
	}
	t.Run("a create is judged too", func(t *testing.T) {
		_, err := Provision(Instance{}, v1, put(sending(`{"maintenanceWindow":`+saturday+`}`)), start)
		refused(t, err, "invalid", "cannot be set for this service")
	})
	t.Run("a stored window is read back", func(t *testing.T) {
		equal(t, record.Window{Cron: "CRON_TZ=UTC 0 2 * * SAT", Length: record.Duration(4 * time.Hour)}, must(WindowOf(i.Record.Desired.Parameters)))
	})
	t.Run("no parameter means no window", func(t *testing.T) { equal(t, record.Window{}, must(WindowOf(nil))) })
}
