package checks

import (
	"fmt"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director"
)

// skewTolerance is how far the director's clock may differ from ours unremarked.
const skewTolerance = 2 * time.Minute

func clockFindings(info director.Info, now time.Time) []Finding {
	switch ahead := now.Sub(info.Date); {
	case info.Date.IsZero():
		return []Finding{{Kind: "clock", Problem: "The director's answers have no Date header, so no retained deployment is deleted. Let the proxy in front of it pass that on."}}
	case ahead.Abs() > skewTolerance:
		return []Finding{{Kind: "clock", Problem: fmt.Sprintf(
			"This machine's clock and the director's differ by %s. Correct the one that is wrong: timeouts go by the broker's, and a retention ends only when both agree.", ahead.Abs().Round(time.Second))}}
	}
	return nil
}

// scopeFindings names a scope whose lack would fail work later. scopes is nil
// with basic authentication, where the director does not tell them.
func scopeFindings(info director.Info, scopes []string) []Finding {
	has := func(wanted ...string) bool {
		return slices.ContainsFunc(scopes, func(scope string) bool { return slices.Contains(wanted, scope) })
	}
	if !has("bosh.stemcells.upload", "bosh.releases.upload") || has("bosh.admin", "bosh."+info.UUID+".admin", "bosh.read", "bosh."+info.UUID+".read") {
		return nil
	}
	return []Finding{{Kind: string(completion.MissingScope), Problem: "The director's client may start uploads, but not read their tasks, so each fails its deploy. Give it the scope bosh.read."}}
}
