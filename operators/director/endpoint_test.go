package director

import "testing"

func TestParseEndpoint(t *testing.T) {
	for raw, want := range map[string]string{
		"10.0.0.6":                 "https://10.0.0.6:25555",
		"bosh.example:8443":        "https://bosh.example:8443",
		"https://bosh.example/":    "https://bosh.example:25555",
		"https://bosh.example:443": "https://bosh.example:443",
		"https://[2001:db8::6]":    "https://[2001:db8::6]:25555",
	} {
		if got, err := parseEndpoint(raw); got != want {
			t.Errorf("parseEndpoint(%q) = %q, %v; want %q", raw, got, err, want)
		}
	}
}
