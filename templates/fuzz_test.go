package templates

import (
	"testing"
	"testing/fstest"
	"time"
)

// A tenant writes these, so none may hang or crash a rollout.
func FuzzWindow(f *testing.F) {
	for _, seed := range []string{"0 2 * * SAT", "CRON_TZ=Europe/Paris 30 2 * * *", "@daily", "@every 1s", "TZ=", "0 0 30 2 *", "*/0 * * * *"} {
		f.Add(seed)
	}
	now := time.Date(2026, 3, 28, 12, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, cron string) {
		window := Window{Cron: cron, Length: Duration(time.Hour)}
		if window.Check() != nil {
			return
		}
		if opens, err := window.Opens(now); err == nil && opens.Before(now) {
			t.Errorf("it opens at %s, in the past", opens)
		}
	})
}

func FuzzCOABVars(f *testing.F) {
	f.Add("---\ninstance_id: \"a\"\nplan_id: p\nparameters: {n: 1.0, list: [x, null]}\n")
	f.Add("a: &a [*a]\nparameters: {1: 2}\n")
	f.Fuzz(func(t *testing.T, text string) {
		vars, err := parseCOABVars([]byte(text))
		if err != nil || vars == nil {
			return
		}
		var edits Edits
		if err := edits.PutRecord(&Record{InstanceID: "a", Desired: vars.Values}); err != nil || vars.Values.COAB == "" {
			t.Errorf("what was read cannot be recorded: %+v, %v", vars, err)
		}
	})
}

func FuzzStemcells(f *testing.F) {
	f.Add("name: x\nstemcells:\n- {os: jammy, version: \"1.10\"}\nreleases: []\n")
	f.Add("v: &v 1\nstemcells:\n- os: a\n  version: *v\n")
	f.Fuzz(func(t *testing.T, manifest string) {
		var stemcells Stemcells
		secrets := fstest.MapFS{"m.yml": {Data: []byte(manifest)}}
		if first, second := stemcells.Of(secrets, "m.yml"), stemcells.Of(secrets, "m.yml"); first != second {
			t.Errorf("%q, and then from memory %q", first, second)
		}
	})
}
