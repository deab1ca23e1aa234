package checks

import (
	"fmt"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director"
)

func directorClock(info director.Info, now time.Time) assess.Condition {
	switch ahead := now.Sub(info.Date); {
	case info.Date.IsZero():
		return assess.Condition{Kind: assess.Clock, Detail: "The director's answers have no Date header, so no retained deployment is deleted. Let the proxy in front of it pass that on."}
	case ahead.Abs() > lifecycle.SkewTolerance:
		return assess.Condition{Kind: assess.Clock, Detail: fmt.Sprintf(
			"This machine's clock and the director's differ by %s. Correct the one that is wrong: timeouts go by the broker's, and a retention ends only when both agree.", ahead.Abs().Round(time.Second))}
	}
	return assess.Condition{}
}

// uploadScope names a scope whose lack would fail work later. scopes is nil
// with basic authentication, where the director does not tell them.
func uploadScope(info director.Info, scopes []string) assess.Condition {
	has := func(wanted ...string) bool {
		return slices.ContainsFunc(scopes, func(scope string) bool { return slices.Contains(wanted, scope) })
	}
	if !has("bosh.stemcells.upload", "bosh.releases.upload") || has("bosh.admin", "bosh."+info.UUID+".admin", "bosh.read", "bosh."+info.UUID+".read") {
		return assess.Condition{}
	}
	return assess.Condition{Kind: assess.Kind(completion.MissingScope), Detail: "The director's client may start uploads, but not read their tasks, so each fails its deploy. Give it the scope bosh.read."}
}
