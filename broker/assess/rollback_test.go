package assess

import (
	"strings"
	"testing"
)

func TestNoTenantIsExpectedToUndoARollback(t *testing.T) {
	s := ready(t, "")
	s.offers("2.0.0", "small", "")
	for rolledBack, want := range map[bool]bool{false: true, true: false} {
		s.Record.Desired.RolledBack = rolledBack
		advice := Assess(s.Observed, s.now).NextStep()
		if strings.Contains(advice.String(), "tenant can upgrade") != want || len(advice.Remedies) != 1 {
			t.Errorf("rolled back: %t; the advice is %+v", rolledBack, advice)
		}
	}
}
