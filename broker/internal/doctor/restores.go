package doctor

import (
	"context"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/background"
	"github.com/epoq-broker/epoq/broker/internal/describe"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// signsOfRestore are the kinds of finding that say that one repository is behind the other.
var signsOfRestore = []assess.Kind{assess.Restore, assess.Superseded, assess.NoTemplates, assess.Orphan}

// WatchRestores logs each sign of a restore once, until ctx ends. It compares the two
// repositories with each other, and so also finds one from before the process started.
// It notes in git those whose sign COA is about to deploy over.
func (d Doctor) WatchRestores(ctx context.Context) {
	const pause, slowdown = 2 * time.Second, 100
	var judged [2]string
	logged := map[findingKey]bool{}
	var unnoted []*record.Loss // kept until git takes them, since their signs may be gone by then
	for rest := pause; background.Sleep(ctx, rest); {
		unnoted = d.note(ctx, unnoted)
		v, err := d.Fleet.Cached()
		if err != nil || commitsOf(v.View) == judged {
			continue
		}
		start := time.Now()
		signs := signsIn(v)
		rest = max(pause, slowdown*time.Since(start))
		// Memory may have one repository from before a commit, and the other from after.
		for look := 0; look < 2 && err == nil && slices.ContainsFunc(signs, func(f Finding) bool { return !logged[keyOf(f)] }); look++ {
			if v, err = d.Fleet.Fresh(ctx); err == nil {
				signs = confirmed(signs, signsIn(v))
			}
		}
		if err != nil {
			continue
		}
		before := logged
		judged, logged = commitsOf(v.View), map[findingKey]bool{}
		for _, sign := range signs {
			logged[keyOf(sign)] = true
			if !before[keyOf(sign)] {
				d.Fleet.Log.Error("the repositories disagree, and one may have been restored: run `epoq doctor`", "deployment", sign.Deployment, "kind", sign.Kind, "problem", sign.String())
				unnoted = append(unnoted, d.lossesBehind(v, sign)...)
			}
		}
		unnoted = d.note(ctx, unnoted)
	}
}

// lossesBehind returns the loss that a sign shows, if it needs a note.
func (d Doctor) lossesBehind(v fleet.View, sign Finding) []*record.Loss {
	if sign.Kind != assess.Superseded {
		return nil
	}
	loss, err := v.MarkedLoss(sign.InstanceID)
	if err != nil {
		d.Fleet.Log.Warn("what a restore has taken cannot be noted in git", "instance_id", sign.InstanceID, "error", err)
	}
	if loss == nil {
		return nil
	}
	return []*record.Loss{loss}
}

// note commits the notes of some losses, and returns those that must be tried again.
func (d Doctor) note(ctx context.Context, losses []*record.Loss) []*record.Loss {
	ctx, cancel := context.WithTimeout(ctx, background.StepTimeout)
	defer cancel()
	if err := d.Fleet.NoteLosses(ctx, losses); err != nil {
		d.Fleet.Log.Warn("the loss of records could not be noted in git, and will be tried again", "error", err)
		return losses
	}
	return nil
}

func commitsOf(v repos.View) [2]string { return [2]string{v.Templates.Commit(), v.Secrets.Commit()} }

func signsIn(v fleet.View) (signs []Finding) {
	onlySigns := func(findings []Finding) []Finding {
		return slices.DeleteFunc(findings, func(f Finding) bool { return !slices.Contains(signsOfRestore, f.Kind) })
	}
	rest, err := Doctor{}.assessEach(v, func(line *describe.Instance, account assess.Assessment) {
		signs = append(signs, onlySigns(findingsOf(line, account.Conditions()...))...)
	})
	if err != nil {
		return nil // the other loops log what cannot be read
	}
	return append(signs, onlySigns(rest.findings())...)
}
