package record

import (
	"testing"
	"time"
	_ "time/tzdata"
)

func TestADailyWindowOpensOnceEveryDay(t *testing.T) {
	for _, zone := range []string{"Europe/Paris", "America/New_York", "America/Santiago", "Australia/Lord_Howe"} {
		location, _ := time.LoadLocation(zone)
		for _, at := range []string{"0 0", "30 1", "15 2", "0 3", "30 23"} {
			o, err := ParseCron("CRON_TZ=" + zone + " " + at + " * * *")
			if err != nil {
				t.Fatal(err)
			}
			opening := time.Date(2026, 12, 31, 23, 59, 0, 0, location)
			for day := 1; day <= 365; day++ {
				opening = o.Next(opening)
				if opening.In(location).YearDay() != day {
					t.Fatalf("%s in %s: opening %d is at %s", at, zone, day, opening.In(location))
				}
			}
		}
	}
}
