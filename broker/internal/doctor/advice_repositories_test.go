package doctor_test

import (
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
)

// Each case starts with i1 ready, and ends with nothing left to do.
func TestAdviceOnTheRepositoriesWorks(t *testing.T) {
	t.Parallel()
	redeploy := func(f follower, problem string) {
		f.reads(firstPage, problem)
		f.follows("/ui/", "epoq redeploy i1")
		f.deploys()
	}
	for name, follow := range map[string]func(follower){
		"its templates are gone": func(f follower) {
			f.Remove(f.Templates, f.Paths("i1").Dir)
			redeploy(f, "its templates are missing")
		},
		"its templates are gone in an update": func(f follower) {
			f.resize()
			restore := f.rewinding()
			f.Remove(f.Templates, f.Paths("i1").Dir)
			f.Lacks(f.reads("/ui/", "Restore them from git's history"), "epoq redeploy")
			restore()
			f.deploys()
		},
		"its frozen model is gone": func(f follower) {
			f.Release("1.1.0", "1.11")
			restore := f.rewinding()
			f.Remove(f.Templates, ".epoq/models")
			f.reads(firstPage, "Its model cannot be read", "restore it from git's history")
			restore()
		},
		"its frozen model is gone for good": func(f follower) {
			f.Release("1.1.0", "1.11")
			f.Remove(f.Templates, ".epoq/models")
			f.reads("/ui/", "Its model cannot be read", "or upgrade the instance")
			f.follows(firstPage, "epoq upgrade i1")
			f.deploys()
		},
		"it is not enabled": func(f follower) {
			f.Remove(f.Secrets, f.Paths("i1").Enable)
			redeploy(f, "It is not enabled")
		},
		"the secrets have nothing of it": func(f follower) {
			f.Release("1.1.0", "1.11")
			f.Remove(f.Secrets, f.Paths("i1").Dir)
			f.Lacks(f.reads(firstPage), "epoq upgrade")
			redeploy(f, "A repository may have been restored")
		},
		"the secrets are behind": func(f follower) {
			before := f.Manifest("i1")
			f.resize()
			f.deploys()
			f.Write(f.Secrets, f.Paths("i1").Manifest, before)
			f.reads(firstPage, "let the pipeline deploy it again")
			f.Deploy("i1")
		},
		"it is enabled after its delete": func(f follower) {
			f.Delete("i1").Token()
			finishesAll(f.Replica)
			f.Report("i1", completion.Succeeded, "")
			finishesAll(f.Replica)
			f.Write(f.Secrets, f.Paths("i1").Enable, "---\n")
			f.reads("/ui/", "Remove its enable-deployment.yml")
			f.Remove(f.Secrets, f.Paths("i1").Enable)
		},
		"its record is garbled": func(f follower) {
			fix := f.Garble("i1")
			f.reads(firstPage, "restore it from git's history")
			fix()
		},
		"its record is gone": func(f follower) {
			restore := f.restoring(brokertest.RecordPath("i1"))
			f.Remove(f.Templates, brokertest.RecordPath("i1"))
			f.reads("/ui/", "Restore its record under .epoq/instances")
			restore()
		},
		"a broker has seen its record vanish": func(f follower) {
			restore := f.restoring(brokertest.RecordPath("i1"))
			f.Run()
			f.Remove(f.Templates, brokertest.RecordPath("i1"))
			f.Eventually("the loss is on record", func() bool { return strings.Contains(f.reads("/ui/"), "has vanished") })
			f.Lacks(f.reads(firstPage, "restore the lost commits"), "Fix the file")
			if page := f.reads("/ui/"); strings.Count(page, "has vanished") != 1 {
				f.T.Errorf("it is not named once:\n%s", page)
			}
			restore()
		},
		"a report and a rollout are garbled": func(f follower) {
			const rollout = ".epoq/rollouts/db.json"
			f.Write(f.Secrets, f.Paths("i1").Report, "{")
			f.Write(f.Templates, rollout, "{")
			f.reads("/ui/", f.Paths("i1").Report, rollout, "restore it from git's history")
			f.Remove(f.Secrets, f.Paths("i1").Report)
			f.Remove(f.Templates, rollout)
		},
		"files have no record": func(f follower) {
			f.Write(f.Secrets, f.Paths("a").Enable, "---\n")
			f.Write(f.Secrets, f.Paths("b").Manifest, "name: d_b\n")
			f.reads("/ui/", "remove "+f.Paths("a").Enable, "remove "+f.Paths("b").Dir)
			f.Remove(f.Secrets, f.Paths("a").Enable, f.Paths("b").Dir)
		},
		"a frozen model is edited": func(f follower) {
			f.Edit(brokertest.ModelFile, "1.10", "1.11")
			f.reads("/ui/", "Raise maintenance_info.version")
			f.Edit(brokertest.ServiceFile, "version: 1.0.0", "version: 1.0.1")
		},
		"a clock is wrong": func(f follower) {
			f.ago(-time.Hour, f.resize)
			f.Deploy("i1")
			f.reads(firstPage, "Correct the clock that is wrong", "until the instance's next operation")
			f.Finish("i1", f.Patch("i1", brokertest.Named("sales")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFollower(t)
			f.Ready("i1")
			f.isDone()
			follow(f)
			f.isDone()
		})
	}
}
