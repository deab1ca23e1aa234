package record

import (
	"fmt"
	"strings"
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

func TestCronTakesWhatCrontabTakes(t *testing.T) {
	friday := time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{ // the next days of the month
		"0 2 * * 7":              "3 10 17 24",
		"0 2 * * 07":             "3 10 17 24",
		"0 2 * * 7-7":            "3 10 17 24",
		"0 2 * * 6,7":            "2 3 9 10",
		"0 2 * * 5-7":            "2 3 8 9",
		"0 2 * * 0-7":            "2 3 4 5",
		"0 2 * * 7-1":            "3 4 10 11",
		"0 2 * * 1-7/2":          "3 4 6 8",
		"0 2 * * 2-7/2":          "2 5 7 9",
		"0 2 * * Sat-Sun":        "2 3 9 10",
		"0 2 * * SUN-SUN":        "3 10 17 24",
		"0 2 * * 1/2":            "4 6 8 11",
		"0 2 * January Sunday":   "3 10 17 24",
		"00\t02  *  * sun":       "3 10 17 24",
		"@WEEKLY":                "3 10 17 24",
		"0 2 * * SUN#1":          "3 7 7 4",
		"0 2 * * 7#2":            "10 14 14 11",
		"0 2 * * SUN#5":          "31 30 29 31",
		"0 2 1-7 * SUN":          "2 3 4 5",
		"TZ=Etc/GMT+7 0 2 7 * *": "7 7 7 7",
	} {
		c, err := ParseCron(text)
		if err != nil {
			t.Errorf("%q: %v", text, err)
			continue
		}
		var days []string
		for at := c.Next(friday); len(days) < 4; at = c.Next(at) {
			days = append(days, at.Format("2"))
		}
		if got := strings.Join(days, " "); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestARefusedCronNamesItsField(t *testing.T) {
	const either = "next on Sat 2 Jan 02:00, Sun 3 Jan 02:00, Mon 4 Jan 02:00, Tue 5 Jan 02:00"
	for text, want := range map[string]string{
		"60 2 * * *":      "in the minute",
		"0~9 2 * * *":     "in the minute",
		"0 24 * * *":      "in the hour",
		"0 22-2 * * *":    "in the hour",
		"0 2 L * *":       "in the day of the month",
		"0 2 * 13 *":      "in the month",
		"0 2 * * 8":       "in the day of the week",
		"0 2 * * 5-8":     "in the day of the week",
		"0 2 * * 1-7/0":   "in the day of the week",
		"0 2 * * SUN#6":   "in the day of the week",
		"0 2 1 * SUN#1":   "* as the day of the month",
		"0 2 1-7 * SUN":   either,
		"0 2 1-7 * */7":   either,
		"0 2 */2 * 7":     "matches either",
		"0 2 13 * FRI":    "matches either",
		"0 2 * * SUN#1":   "<nil>",
		"0 2 1-7 * *":     "<nil>",
		"0 2 */1 * MON-7": "<nil>",
		"@monthly":        "<nil>",
	} {
		if got := fmt.Sprint(CheckCronDays(text, time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC))); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %q", text, got, want)
		}
	}
}
