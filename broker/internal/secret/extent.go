package secret

import (
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
)

// An extent is how far the deploys since the last good one have got, and so whether no machine,
// some or all have the newer versions of a variable. It is "" if no such deploy is known.

// reportedExtent is the extent that git shows.
func reportedExtent(i lifecycle.Instance, now time.Time) completion.Extent {
	running, report := i.Running(now).Epoq, i.Actual.Report
	if len(i.MayRun(now)) > 0 || report.State == completion.InProgress {
		return completion.Partial
	}
	// A ready instance is deployed again under its epoq, and may fail, when its linked model is edited.
	reportedFailed := report.Says(running, completion.Failed)
	switch {
	case reportedFailed && report.Extent == completion.Applied:
		return completion.Applied
	case running != i.History(now).Succeeded().Epoq:
		return completion.Partial
	case report.State == completion.Failed && report.Extent == completion.Unchanged:
		return completion.Unchanged
	case reportedFailed, i.Actual.Failed == running:
		return completion.Partial
	}
	return ""
}

// extent puts together what git shows and what the director has seen. Git
// knows nothing of deploys by hand, and the director prunes its tasks.
func extent(reported, seen completion.Extent) completion.Extent {
	switch {
	case reported == completion.Partial:
		return completion.Partial
	case seen == completion.Applied, seen == completion.Partial:
		return seen
	case reported == completion.Applied: // a later dry run may have read the newest
		return completion.Partial
	case seen == completion.Unchanged, reported == completion.Unchanged:
		return completion.Unchanged
	}
	return completion.Partial
}
