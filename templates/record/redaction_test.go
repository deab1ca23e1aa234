package record

import (
	"encoding/base64"
	"strings"
	"testing"
)

func TestARedactionFindsEachSpelling(t *testing.T) {
	var r Redaction
	r.AddPassword(`it's "a" #{b}/c`)
	r.AddPassword("generated")
	r.AddParameter("=gen")
	r.AddVariable("z1")
	for text, want := range map[string]string{
		`<it's \"a\" \#{b}/c>`:             "<[secret]>",
		`'it''s "a" #{b}/c'`:               "'[secret]'",
		`?p=it%27s+%22a%22+%23%7Bb%7D%2Fc`: "?p=[secret]",
		"password=generated, in z1":        "password[parameter], in z1",
	} {
		if got := r.Apply(text); got != want {
			t.Errorf("%s became %s", text, got)
		}
	}
	for _, user := range []string{"a:", "ab:", "abc:"} {
		if got := r.Apply(base64.StdEncoding.EncodeToString([]byte(user + "generated"))); !strings.Contains(got, "[secret]") {
			t.Errorf("the login of %s became %s", user, got)
		}
	}
}
