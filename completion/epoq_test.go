package completion

import (
	"testing"
	"time"
)

func epoq(text string) Epoq {
	var e Epoq
	if err := e.UnmarshalText([]byte(text)); err != nil {
		panic(err)
	}
	return e
}

var notEpoqs = []string{"", "3", "3.", ".5", "0.5", "-1.5", "+1.5", "1.-5", "1.2.3", "1,5", " 1.5", "1.5\n", "1e3.5", "1_0.5", "99999999999999999999.5"}

func TestParseEpoqRefusesOtherForms(t *testing.T) {
	for _, text := range notEpoqs {
		if e, err := ParseEpoq(text); err == nil {
			t.Errorf("ParseEpoq(%q) = %s, want an error", text, e)
		}
	}
}

func TestNextIsAboveAll(t *testing.T) {
	now := time.Unix(1798190000, 0)
	for want, got := range map[string]Epoq{
		"1.1798190000":  Next(now),
		"11.1798190000": Next(now, epoq("9.5"), Epoq{}, epoq("10.1999999999"), epoq("2.5")),
		"1.0":           Next(time.Time{}),
	} {
		if got.String() != want {
			t.Errorf("Next = %s, want %s", got, want)
		}
	}
}

func TestSupersedes(t *testing.T) {
	for deployed, want := range map[string]bool{"": false, "8.900": false, "9.500": false, "9.499": true, "9.501": true, "10.1": true} {
		if got := epoq(deployed).Supersedes(epoq("9.500")); got != want {
			t.Errorf("%q supersedes 9.500: %t, want %t", deployed, got, want)
		}
	}
}

func FuzzParseEpoq(f *testing.F) {
	for _, text := range append(notEpoqs, "3.1798190000", "1.0", "03.010") {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		e, err := ParseEpoq(text)
		if err != nil {
			return
		}
		if again, err := ParseEpoq(e.String()); err != nil || again != e || e.IsZero() {
			t.Fatalf("%q gives %s, and that gives %s, %v", text, e, again, err)
		}
	})
}
