package work

import (
	"fmt"
	"testing"

	"github.com/epoq-broker/epoq/completion"
)

// A worker finds the task of an earlier release's claim only if these stay the same.
func TestContextIDsAreThoseOfEarlierReleases(t *testing.T) {
	for step, want := range map[string]string{
		"deploy":               "epoq-d0f0a2351795097053a57a85d962450eff64375d",
		"errand 1 smoke-tests": "epoq-4c1054f595e97206ee6c824f50d90b7c08953eac",
		"pre-upgrade 2 backup": "epoq-adff28174755af72ae5b3a04b14ca95694e98768",
	} {
		claim, err := completion.ParseReport(fmt.Appendf(nil,
			`{"format": 2, "epoq": "2.1700000000", "action": "deploy", "state": %q, "attempt": 3, "digest": "abc", "step": %q}`, completion.InProgress, step))
		if got := ContextID("r_a", claim); err != nil || got != want {
			t.Errorf("%s: got %s, %v", step, got, err)
		}
	}
}
