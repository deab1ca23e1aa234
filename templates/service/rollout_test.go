package service

import (
	"strings"
	"testing"
	_ "time/tzdata"

	"github.com/epoq-broker/epoq/templates/record"
)

func TestAutoUpgradeInAServiceFile(t *testing.T) {
	const rest = "model: db\nalias: d\ncatalog: {id: d, name: d, description: d, bindable: false, plans: [{id: s, name: s, description: s}]}\n"
	for text, want := range map[string]string{
		"{max_in_flight: 0}":                    "auto_upgrade.max_in_flight: must be 1 or more",
		"{canaries: 0, soak: 1h}":               "auto_upgrade.soak",
		`{window: "0 2 * * *"}`:                 "auto_upgrade.window_length: must be a duration",
		`{window: "soon", window_length: "1h"}`: "auto_upgrade.window: must give a minute",
	} {
		if _, err := Parse("services/db.yml", []byte(rest+"auto_upgrade: "+text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
	for text, want := range map[string]record.RolloutPolicy{
		"true":                            {Canaries: 1, MaxInFlight: 1},
		"{canaries: 0, max_in_flight: 9}": {MaxInFlight: 9},
	} {
		svc, err := Parse("services/db.yml", []byte(rest+"auto_upgrade: "+text))
		if err != nil || svc.AutoUpgrade.Policy() != want {
			t.Errorf("%s: got %+v, %v", text, svc, err)
		}
	}
}
