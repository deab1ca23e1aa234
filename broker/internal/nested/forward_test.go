package nested

import "testing"

func TestTheLoginIsFoundAsAnyOtherSecret(t *testing.T) {
	for _, c := range []struct {
		password, text string
		want           bool
	}{
		{"s3cret", `{"password":"s3cret"}`, true},
		{"a/b c&d=e", "https://host/?password=a%2Fb+c%26d%3De", true},
		{`with"quote`, `{"password":"with\"quote"}`, true},
		{"ok", `{"state":"ok"}`, false},
		{"ok", "Basic dXNlcjpvaw==", true},
	} {
		if got := (&Client{username: "user", password: c.password}).shownIn(c.text); got != c.want {
			t.Errorf("%q in %q: got %t", c.password, c.text, got)
		}
	}
}
