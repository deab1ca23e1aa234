package doctor_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates/record"
)

func (f follower) resize() { f.Patch("i1", brokertest.Parameters(`{"size":2}`)).Token() }

func (f follower) hold() {
	_, err := f.Broker.Instances.Hold(f.T.Context(), "i1", "an audit", time.Time{})
	f.Must(err)
}

// beginUpgrade has the tenant ask for a new version.
func (f follower) beginUpgrade() {
	f.Release("1.1.0", "1.11")
	f.Patch("i1", brokertest.Version("1.1.0")).Token()
}

// restoring returns the function that puts a file of the templates back as it is now.
func (f follower) restoring(path string) func() {
	before := f.Read(f.Templates, path)
	return func() { f.Write(f.Templates, path, before) }
}

// rewinding returns the function that takes the templates back to the commit that they have now.
func (f follower) rewinding() func() {
	tip := f.Tip(f.Templates).Commit()
	return func() { f.Git(brokertest.TemplatesRepo, "update-ref", "HEAD", tip) }
}

// Each case starts with i1 ready, and ends with nothing left to do.
func TestAdviceOnAFailedUpdateWorks(t *testing.T) {
	t.Parallel()
	for name, follow := range map[string]func(follower){
		"another try": func(f follower) {
			f.resize()
			f.FailDeploy("i1")
			f.follows(firstPage, "epoq redeploy i1")
			f.Contains(f.Desired("i1"), "size: 2")
		},
		"the way back": func(f follower) {
			f.resize()
			f.FailDeploy("i1")
			f.follows(firstPage, "epoq rollback i1")
			f.Contains(f.Desired("i1"), "size: 1")
		},
		"the way back breaks a rule": func(f follower) {
			f.Set("parameter_rules: {size: only_increase}")
			f.resize()
			f.FailDeploy("i1")
			f.reads(firstPage, "would break the rule only_increase")
			f.follows(firstPage, "epoq rollback i1 --force")
		},
		"a held upgrade is taken back": func(f follower) {
			f.beginUpgrade()
			f.FailDeploy("i1")
			f.hold()
			if got := shown(f.Replica, "i1").Commands; !slices.Equal(got, []string{"epoq rollback i1"}) {
				f.T.Errorf("the hold refuses a redeploy, and the commands are %q", got)
			}
			f.follows(firstPage, "epoq rollback i1")
		},
		"a held upgrade has timed out": func(f follower) {
			f.ago(time.Hour, f.beginUpgrade)
			f.hold()
			f.reads("/ui/", "Timed out")
			f.reads(firstPage, "lift the hold with `epoq unhold i1` and run `epoq redeploy i1`")
			f.follows(firstPage, "epoq unhold i1")
			f.follows(firstPage, "epoq redeploy i1")
		},
		"a held upgrade has met drift": func(f follower) {
			f.beginUpgrade()
			f.hold()
			report(f.Replica, "i1", completion.Report{
				State: completion.Failed, Extent: completion.Unchanged, Obstacle: completion.Drift, Reason: "it was changed.", Detail: "Run `epoq redeploy i1 --overwrite-drift`.",
			})
			f.reads(firstPage, "Why it failed: drift", "lift the hold with `epoq unhold i1`")
			f.follows("/ui/", "epoq unhold i1")
			f.follows("/ui/", "epoq redeploy i1 --overwrite-drift")
		},
		"a task hangs": func(f follower) {
			f.ago(time.Hour, f.resize)
			report(f.Replica, "i1", completion.Report{State: completion.InProgress, Task: 42})
			f.reads(firstPage, "`bosh task 42`", "`bosh cancel-task 42`")
			report(f.Replica, "i1", completion.Report{State: completion.Failed, Task: 42, Reason: "the task was cancelled."})
			f.follows(firstPage, "epoq redeploy i1")
		},
		"the service file is gone": func(f follower) {
			f.resize()
			f.FailDeploy("i1")
			restore := f.restoring(brokertest.ServiceFile)
			f.Write(f.Templates, brokertest.ServiceFile, "model: [")
			f.Replica = f.Idle(withConsole)
			f.Lacks(f.reads(firstPage, "Fix or restore that first: `epoq check`"), "epoq redeploy")
			f.reads("/ui/", "Fix or restore it", brokertest.ServiceFile)
			review, err := f.Broker.Checker.Check(f.T.Context(), nil)
			f.Must(err)
			f.Contains(review.Errors[0], brokertest.ServiceFile)
			restore()
			f.follows(firstPage, "epoq redeploy i1")
		},
		"it is superseded": func(f follower) {
			rewind := f.rewinding()
			f.resize()
			f.Deploy("i1")
			rewind()
			f.Replica = f.Idle(withConsole)
			f.follows(firstPage, "epoq redeploy i1")
			f.Contains(f.Desired("i1"), "size: 2")
		},
		"it is superseded by a release that is lost": func(f follower) {
			rewind := f.rewinding()
			f.beginUpgrade()
			f.Deploy("i1")
			rewind()
			f.Replica = f.Idle(withConsole)
			f.Lacks(f.reads(firstPage, "commit that release again"), "`epoq redeploy i1`")
			f.Release("1.1.0", "1.11")
			f.follows(firstPage, "epoq redeploy i1")
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFollower(t)
			f.Ready("i1")
			follow(f)
			f.deploys()
		})
	}
}

func TestNoRollbackIsAdvisedThatWouldBeRefused(t *testing.T) {
	f := newFollower(t)
	f.Set("layout: linked")
	f.Ready("i1")
	f.beginUpgrade()
	f.FailDeploy("i1")
	f.RefusesRollback("i1", "linked")
	f.Lacks(f.reads(firstPage), "epoq rollback")
	f.follows(firstPage, "epoq redeploy i1")
	f.deploys()
}

func TestAdviceOnACreateAndADeleteWorks(t *testing.T) {
	f := newFollower(t)
	f.ago(time.Hour, func() { f.Put("i1").Token() })
	f.reads(firstPage, "a deploy that arrives late still counts", "have the tenant delete the instance and create it again")
	f.Deploy("i1")
	f.isDone()

	remove := func(outcome completion.State) {
		f.Delete("i1").Token()
		finishesAll(f.Replica)
		f.Report("i1", outcome, "the backup failed.")
		finishesAll(f.Replica)
	}
	remove(completion.Failed)
	f.reads(firstPage, "have the instance deleted again")
	remove(completion.Succeeded)
	f.isDone()

	f.Put("i1").Token()
	f.Report("i1", completion.Failed, "no disk.")
	f.Lacks(f.reads(firstPage, "Then have the tenant delete the instance and create it again"), "epoq redeploy")
	remove(completion.Succeeded)
	f.Put("i1").Token()
	f.deploys()
}

func TestAdviceOnADeletedInstanceWorks(t *testing.T) {
	f := newFollower(t)
	f.Set("retain_deleted: 2h")
	f.Ready("i1")
	f.Delete("i1").Token()
	finishesAll(f.Replica)
	restore := f.restoring(brokertest.ServiceFile)
	f.Remove(f.Templates, brokertest.ServiceFile)
	f.Lacks(f.reads(firstPage, "is kept until", "Fix or restore that first"), "`epoq undelete")
	restore()
	f.follows(firstPage, "epoq undelete i1")
	f.deploys()

	f.ago(3*time.Hour, func() {
		f.Delete("i1").Token()
		finishesAll(f.Replica)
	})
	finishesAll(f.Replica)
	f.Lacks(f.reads(firstPage, "Check that the pipeline is running"), "`epoq undelete")
	f.Report("i1", completion.Succeeded, "")
	f.isDone()
}

func TestAdviceOnADeletionInCOAWorks(t *testing.T) {
	f := newFollower(t, func(o *broker.Options) { o.Deployer = broker.COA })
	f.Ready("i1")
	f.Delete("i1").Token()
	finishesAll(f.Replica)
	f.reads(firstPage, "Approve its deletion in COA")
	f.Remove(f.Secrets, f.Paths("i1").Dir)
	f.isDone()
}

func TestAdviceOnNestedBrokersAndChildrenWorks(t *testing.T) {
	w := brokertest.NewWorld(t)
	n := brokertest.Nesting{Director: w.Simulate(simulator.Options{})}
	w.Edit(brokertest.ServiceFile, "credentials: {", `nested_broker: {forward_updates: true, url: "`+n.Director.BrokerURL()+"/((deployment_name))\"}\n#")
	w.WithChildren("parent: {services: [db]}\nmaintenance_info: {version: 1.0.0}")
	n.Replica = w.Idle(n.Login, withConsole)
	f := follower{n.Replica}
	f.Put("i1").Token()
	n.Deploy("i1")
	f.isDone()

	f.ago(time.Hour, f.resize) // and no broker has called it since
	n.Deploy("i1")
	f.reads(firstPage, "why the nested broker did not accept it")
	f.follows(firstPage, "epoq redeploy i1")
	n.Deploy("i1")
	f.isDone()

	const child = "/ui/instances/child"
	f.ago(2*time.Hour, func() { f.PutChild("child", "i1").Token() })
	f.follows(child, "epoq show i1")
	f.PutChild("child", "i1").Token()
	f.isDone()

	w.WithChildren("parent: {services: [db]}\nmaintenance_info: {version: 1.1.0}")
	f.Lacks(f.reads(child, "only its tenant can upgrade it"), "epoq upgrade")
	f.Patch("child", `"service_id":"child-service"`, brokertest.Version("1.1.0"))
	f.isDone()
	f.Lacks(f.reads(child), "outdated")
}

func TestAdviceOnAnOutdatedInstanceWorks(t *testing.T) {
	f := newFollower(t)
	f.Ready("i1", brokertest.Parameters(`{"size":80}`))
	f.Release("1.1.0", "1.11")
	f.hold()
	f.Lacks(f.reads(firstPage, "an audit"), "epoq upgrade")
	f.follows(firstPage, "epoq unhold i1")
	f.follows(firstPage, "epoq upgrade i1")
	f.deploys()
	f.Lacks(f.reads(firstPage, "Asked by epoq upgrade"), "outdated")

	f.Edit(brokertest.ServiceFile, "version: 1.1.0", "version: 1.2.0", "maximum: 100", "maximum: 50")
	f.Lacks(f.reads(firstPage, "It cannot be upgraded as it is: the schema of version 1.2.0 refuses", "size"), "epoq upgrade i1")
	f.Finish("i1", f.Patch("i1", brokertest.Parameters(`{"size":50}`)))
	f.follows(firstPage, "epoq upgrade i1")
	f.deploys()
}

func TestAdviceOnPlansWorks(t *testing.T) {
	f := newFollower(t)
	f.Ready("i1")
	lateChange := func() {
		var token string
		f.ago(time.Hour, func() { token = f.Patch("i1", brokertest.KnownAs("small", "1.0.0"), brokertest.Plan("large")).Token() })
		f.Poll("i1", token, completion.Failed)
		f.Deploy("i1")
		finishesAll(f.Replica)
		f.reads("/ui/", "`cf update-service NAME -p large`")
	}
	lateChange()
	f.follows(firstPage, "epoq rollback i1 --force") // the service file refuses large to small
	f.deploys()

	// A rollback would now undo only the later change.
	lateChange()
	f.Finish("i1", f.Patch("i1", brokertest.KnownAs("small", "1.0.0"), brokertest.Parameters(`{"size":3}`)))
	f.Lacks(f.reads(firstPage, "-p large"), "`epoq rollback")
	f.Patch("i1", brokertest.KnownAs("small", "1.0.0"), brokertest.Plan("large")).Is(http.StatusOK)
	f.isDone()

	offerAgain := f.restoring(brokertest.ServiceFile)
	retire := func() {
		f.Edit(brokertest.ServiceFile, "  - {id: large, name: large, description: Large, schemas: *schemas}\n", "", "rejected_upgrades_from_to: {large: [small]}\n", "")
		f.reads(firstPage, "`cf update-service NAME -p PLAN`, or offer the plan again")
	}
	retire()
	offerAgain()
	f.isDone()
	retire()
	f.Release("1.1.0", "1.11")
	f.hold()
	f.follows("/ui/", "epoq unhold i1")
	f.Patch("i1", brokertest.Plan("medium")).Token()
	f.deploys()
}

func TestAdviceOnOverridesWorks(t *testing.T) {
	f := newFollower(t)
	f.Ready("i1")
	const file = "overrides/i1/disk-operators.yml"
	f.Write(f.Templates, file, "- {type: remove, path: /nowhere}")
	f.Lacks(f.reads(firstPage, "disk-operators.yml not deployed", "Until that is fixed"), "epoq redeploy")
	f.Write(f.Templates, "overrides/i1/notes.txt", "")
	f.reads("/ui/", "notes.txt", "Until that is fixed")
	f.Remove(f.Templates, "overrides/i1")

	f.Write(f.Templates, "overrides/d_i1/disk-operators.yml", "[]")
	f.reads("/ui/", "Give the directory the whole id of an instance")
	f.Remove(f.Templates, "overrides/d_i1")
	f.Write(f.Templates, file, `- {type: replace, path: "/instance_groups/name=db/persistent_disk?", value: 500}`)
	f.follows(firstPage, "epoq redeploy i1")
	f.deploys()
	f.reads(firstPage, "disk-operators.yml deployed")

	f.Remove(f.Templates, file)
	f.reads(firstPage, "removed, but still deployed", "loses its persistent disk", "With --dry-run")
	f.follows(firstPage, "epoq redeploy i1 --force")
	f.deploys()
	f.Lacks(f.reads(firstPage), "Overrides")
}

func TestAdviceOnBackupsWorks(t *testing.T) {
	f := newFollower(t)
	f.Set(`extensions: [{id: "urn:osbext:backup:v1", path: /backup, description: Back up, errand: dump, max_age: 26h}]`)
	f.ago(27*time.Hour, func() {
		f.Ready("i1")
		finishesAll(f.Replica)
	})
	const again = "epoq action run i1 backup --wait"
	f.resize()
	f.Lacks(f.reads(firstPage, "Run overdue", "once the instance is no longer updating"), again)
	f.Deploy("i1")
	f.follows("/ui/", again)
	f.ReportRun("i1", completion.Succeeded)
	f.isDone()

	backUp(f.Replica, completion.Failed)
	f.reads(firstPage, "Run failed", "the disk is full")
	f.follows(firstPage, again)
	f.Lacks(f.reads("/ui/", "is pending: see that the pipeline finishes it"), again)
	f.ReportRun("i1", completion.Succeeded)
	f.isDone()
}

func TestAdviceOnAStoppedRolloutWorks(t *testing.T) {
	f := newFollower(t)
	f.reads("/ui/rollouts", "`epoq rollout start --service NAME` starts one")
	failRollout(f.Replica, record.RolloutPolicy{Canaries: 1, MaxInFlight: 1})
	begins := func(id string, operations int) {
		f.Sync()
		f.Eventually("an upgrade of "+id+" begins", func() bool { return len(f.Record(id).Operations) == operations })
	}
	shows := func(text string) {
		f.Eventually("the rollout has "+text, func() bool { return strings.Contains(f.reads("/ui/rollouts"), text) })
	}
	f.follows("/ui/rollouts", "epoq rollout resume --service db")
	begins("i1", 3)
	f.FailDeploy("i1")
	shows("stopped")
	f.Lacks(f.reads("/ui/rollouts", "do not resume"), "--skip-failed") // which would take a bad version to i2
	f.follows("/ui/rollouts", "epoq rollback i1")
	f.Deploy("i1")
	_, err := f.Broker.Instances.Hold(t.Context(), "i1", "it broke", time.Time{})
	f.Must(err)
	f.follows("/ui/rollouts", "epoq rollout resume --service db")
	shows("cannot be tried again")
	f.follows("/ui/rollouts", "epoq rollout resume --service db --skip-failed")
	begins("i2", 2)
	f.Deploy("i2")
	shows("finished, some left behind")
}
