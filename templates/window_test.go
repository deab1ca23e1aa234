package templates

import (
	"strings"
	"testing"
	"testing/fstest"
	"time"
	_ "time/tzdata"
)

func TestWindowOpens(t *testing.T) {
	const paris = "CRON_TZ=Europe/Paris "
	// In 2027 Paris jumps from 02:00 to 03:00 on 28 March and from 03:00 to 02:00 on 31 October, both at 01:00 UTC.
	for _, test := range []struct{ name, cron, length, now, want string }{
		{"UTC by default", "0 2 * * *", "1h", "01-10 01:59", "01-10 02:00"},
		{"open from its first moment", "0 2 * * *", "1h", "01-10 02:00", "open"},
		{"closed at its end", "0 2 * * *", "1h", "01-10 03:00", "01-11 02:00"},
		{"over midnight", "0 22 * * SAT", "6h", "01-10 03:59", "open"},
		{"overlapping", "0 * * * *", "2h", "01-10 03:30", "open"},
		{"a descriptor", paris + "@weekly", "1h", "01-11 00:00", "01-16 23:00"},
		{"winter", paris + "0 4 * * *", "1h", "03-27 00:00", "03-27 03:00"},
		{"the first morning of summer", paris + "0 4 * * *", "1h", "03-27 04:00", "03-28 02:00"},
		{"a skipped time opens at the jump", paris + "30 2 * * SUN", "1h", "03-27 12:00", "03-28 01:00"},
		{"and lasts its length", paris + "30 2 * * SUN", "1h", "03-28 01:59", "open"},
		{"and no longer", paris + "30 2 * * SUN", "1h", "03-28 02:00", "04-04 00:30"},
		{"the length is elapsed time", paris + "0 1 * * *", "2h", "03-28 01:59", "open"},
		{"a repeated time opens the first time", paris + "30 2 * * *", "20m", "10-30 12:00", "10-31 00:30"},
		{"and not the second", paris + "30 2 * * *", "20m", "10-31 01:35", "11-01 01:30"},
		{"an hour gained does not lengthen it", paris + "0 1 * * *", "3h", "10-31 02:00", "11-01 00:00"},
		{"west of Greenwich, skipped", "TZ=America/New_York 30 2 * * *", "1h", "03-14 00:00", "03-14 07:00"},
		{"west of Greenwich, repeated", "TZ=America/New_York 30 1 * * *", "20m", "11-07 06:35", "11-08 06:30"},
		{"a skipped midnight", "CRON_TZ=America/Santiago 0 0 * * SUN", "1h", "09-04 00:00", "09-05 04:00"},
		{"a jump of half an hour", "CRON_TZ=Australia/Lord_Howe 15 2 * * *", "1h", "10-02 00:00", "10-02 15:30"},
	} {
		length, _ := time.ParseDuration(test.length)
		now, err := time.Parse("2006-01-02 15:04", "2027-"+test.now)
		if err != nil {
			t.Fatal(err)
		}
		// The zone of the time that is passed in must not matter.
		opens, err := Window{test.cron, Duration(length)}.Opens(now.In(time.FixedZone("", -7*3600)))
		got := opens.UTC().Format("01-02 15:04")
		if opens.Equal(now) {
			got = "open"
		}
		if err != nil || got != test.want {
			t.Errorf("%s: got %s (%v), want %s", test.name, got, err, test.want)
		}
	}
}

func TestADailyWindowOpensOnceEveryDay(t *testing.T) {
	for _, zone := range []string{"Europe/Paris", "America/New_York", "America/Santiago", "Australia/Lord_Howe"} {
		location, _ := time.LoadLocation(zone)
		for _, at := range []string{"0 0", "30 1", "15 2", "0 3", "30 23"} {
			o, err := parseOpenings("CRON_TZ=" + zone + " " + at + " * * *")
			if err != nil {
				t.Fatal(err)
			}
			opening := time.Date(2026, 12, 31, 23, 59, 0, 0, location)
			for day := 1; day <= 365; day++ {
				if opening = o.Next(opening); opening.In(location).YearDay() != day {
					t.Fatalf("%s in %s: opening %d is at %s", at, zone, day, opening.In(location))
				}
			}
		}
	}
}

func TestWindowCheck(t *testing.T) {
	for cron, want := range map[string]string{
		"":                         "must give a minute",
		"CRON_TZ=UTC":              "must give a minute",
		"0 2 * *":                  "must give a minute",
		"0 0 2 * * *":              "must give a minute",
		"@every 1h":                "must give a minute",
		"TZ=UTC TZ=UTC 0 2 * * *":  "must give a minute",
		"CRON_TZ=Mars 0 2 * * *":   "unknown time zone",
		"CRON_TZ=Local 0 2 * * *":  "unknown time zone",
		"CRON_TZ=../etc 0 2 * * *": "unknown time zone",
		"0 2 30 2 *":               "never comes",
		", 2 * * *":                "never comes",
	} {
		if err := (Window{cron, Duration(time.Hour)}).Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", cron, err, want)
		}
	}
	if err := (Window{"0 2 29 2 *", Duration(time.Second)}).Check(); err == nil || !strings.HasPrefix(err.Error(), "length ") {
		t.Errorf("a window of a second: got %v", err)
	}
}

func TestAutoUpgradeInAServiceFile(t *testing.T) {
	const rest = "model: db\nalias: d\ncatalog: {id: d, name: d, description: d, bindable: false, plans: [{id: s, name: s, description: s}]}\n"
	for text, want := range map[string]string{
		"{max_in_flight: 0}":                    "auto_upgrade.max_in_flight: must be 1 or more",
		"{canaries: 0, soak: 1h}":               "auto_upgrade.soak",
		`{window: "0 2 * * *"}`:                 "auto_upgrade.window_length: must be a duration",
		`{window: "soon", window_length: "1h"}`: "auto_upgrade.window: must give a minute",
	} {
		if _, err := parseService("services/db.yml", []byte(rest+"auto_upgrade: "+text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
	for text, want := range map[string]RolloutPolicy{
		"true":                            {Canaries: 1, MaxInFlight: 1},
		"{canaries: 0, max_in_flight: 9}": {MaxInFlight: 9},
	} {
		service, err := parseService("services/db.yml", []byte(rest+"auto_upgrade: "+text))
		if err != nil || service.AutoUpgrade.Policy() != want {
			t.Errorf("%s: got %+v, %v", text, service, err)
		}
	}
}

func TestAnUnreadableRolloutIsAnErrorAndHidesNoOther(t *testing.T) {
	const good = `{"format":1,"service":"a","id":"1.1","state":"paused","policy":{"max_in_flight":1}}`
	for bad, want := range map[string]string{
		"{":            "not valid JSON",
		`{"format":2}`: "newer Epoq",
		good:           "service is not the file's name",
		`{"format":1,"service":"b","id":"1.1","state":"running"}`: "max_in_flight",
	} {
		files := fstest.MapFS{rolloutPath("a"): {Data: []byte(good)}, rolloutPath("b"): {Data: []byte(bad)}}
		rollouts, err := NewReader("root", nil).Rollouts(files)
		if len(rollouts) != 1 || err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), rolloutPath("b")) {
			t.Errorf("%s: got %d rollouts and %v", bad, len(rollouts), err)
		}
	}
}

func TestAScheduleTicksOnceEachNight(t *testing.T) {
	service, err := parseService("services/a.yml", []byte(`{model: m, alias: a,
extensions: [{id: "urn:osbext:b", path: /b, description: d, errand: b, schedule: "CRON_TZ=Europe/Paris 30 2 * * *"}],
catalog: {id: a, name: a, description: d, bindable: false, plans: [{id: p, name: p, description: d}]}}`))
	ok(t, err)
	ticks := 0
	for at := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC); at.Month() < time.July; ticks++ {
		at = service.Extensions[0].NextTick(at)
	}
	equal(t, 182, ticks) // 181 nights, and the first of July
}
