package doctor

import (
	"context"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/background"
	"github.com/epoq-broker/epoq/broker/internal/describe"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/templates/repos"
)

// signsOfRestore are the kinds of finding that say that one repository is behind the other.
var signsOfRestore = []assess.Kind{assess.Restore, assess.Superseded, assess.NoTemplates, assess.Orphan}

// LogRestores logs each sign of a restore once, until ctx ends. It compares the two
// repositories with each other, and so also finds one from before the process started.
func (d Doctor) LogRestores(ctx context.Context) {
	const pause, slowdown = 2 * time.Second, 100
	var judged [2]string
	logged := map[findingKey]bool{}
	for rest := pause; background.Sleep(ctx, rest); {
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
			}
		}
	}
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
