package doctor_test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
)

// A mishap takes i1, which is ready, into a condition.
type mishap struct {
	kind assess.Kind
	// cause returns what the advice says to do by hand, or nil if it offers only commands.
	cause func(f *follower) (byHand func())
}

func (f *follower) resizeTo(size int) {
	f.Patch("i1", brokertest.Parameters(fmt.Sprintf(`{"size":%d}`, size))).Token()
}

// removes removes a file or a directory, and returns the function that brings it back.
func (f *follower) removes(store *gitstore.Store, path string) func() {
	before := f.Tip(store)
	f.Remove(store, path)
	return func() {
		f.Must(fs.WalkDir(before, path, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := fs.ReadFile(before, name)
			f.Write(store, name, string(content))
			return err
		}))
	}
}

func (f *follower) releases(version string) {
	f.Edit(brokertest.ServiceFile, "version: "+f.Record("i1").Desired.Version, "version: "+version)
}

var mishaps = map[string]mishap{
	"the templates are removed": {assess.NoTemplates, func(f *follower) func() {
		return f.removes(f.Templates, f.Paths("i1").Dir)
	}},
	"the enable file is removed": {assess.Disabled, func(f *follower) func() {
		return f.removes(f.Secrets, f.Paths("i1").Enable)
	}},
	"the report is garbled": {assess.BrokenFile, func(f *follower) func() {
		f.resizeTo(50)
		f.Write(f.Secrets, f.Paths("i1").Report, "{")
		return func() { f.Remove(f.Secrets, f.Paths("i1").Report) }
	}},
	"the frozen model is removed": {assess.BrokenModel, func(f *follower) func() {
		f.releases("9.0.0")
		return f.removes(f.Templates, ".epoq/models/"+f.Record("i1").Desired.Frozen)
	}},
	"a deploy is lost from the secrets": {assess.Restore, func(f *follower) func() {
		before := f.Manifest("i1")
		f.resizeTo(50)
		f.Deploy("i1")
		finishesAll(f.Replica)
		f.Write(f.Secrets, f.Paths("i1").Manifest, before)
		return func() { f.Deploy("i1") }
	}},
	"an update is lost from the templates": {assess.Superseded, func(f *follower) func() {
		rewind := f.rewinding()
		f.resizeTo(50)
		f.Deploy("i1")
		rewind()
		f.Replica = f.Idle(withConsole)
		return nil
	}},
	"an update is overtaken": {assess.Superseded, func(f *follower) func() {
		rewind := f.rewinding()
		f.resizeTo(50)
		deployed := f.Manifest("i1")
		rewind()
		f.Pass(-time.Minute)
		f.Replica = f.Idle(withConsole)
		f.resizeTo(51)
		f.Pass(time.Minute)
		f.Write(f.Secrets, f.Paths("i1").Manifest, deployed)
		return nil
	}},
	"an update times out": {assess.Stuck, func(f *follower) func() {
		f.ago(time.Hour, func() { f.resizeTo(50) })
		return func() { f.Deploy("i1") }
	}},
	"a change of plan succeeds late": {assess.Platform, func(f *follower) func() {
		known := brokertest.KnownAs("small", f.Record("i1").Desired.Version)
		f.Patch("i1", known, brokertest.Plan("large")).Token()
		f.Pass(time.Hour)
		f.Deploy("i1")
		finishesAll(f.Replica)
		return func() { f.Patch("i1", known, brokertest.Plan("large")).Is(http.StatusOK) }
	}},
	"a change of plan is reported as failed, and then as deployed": {assess.Platform, func(f *follower) func() {
		known := brokertest.KnownAs("small", f.Record("i1").Desired.Version)
		token := f.Patch("i1", known, brokertest.Plan("large")).Token()
		f.Report("i1", completion.Failed, "no room")
		f.Poll("i1", token, completion.Failed)
		f.Deploy("i1")
		finishesAll(f.Replica)
		return func() { f.Patch("i1", known, brokertest.Plan("large")).Is(http.StatusOK) }
	}},
	"an edit of a linked model fails": {assess.FailedEdit, func(f *follower) func() {
		f.Set("layout: linked")
		f.releases("9.0.0")
		f.Finish("i1", f.Patch("i1", brokertest.Version("9.0.0")))
		finishesAll(f.Replica)
		f.Report("i1", completion.Failed, "db/1 did not start")
		return func() { f.Report("i1", completion.Succeeded, "") }
	}},
	"a broker's clock is ahead": {assess.Clock, func(f *follower) func() {
		f.Pass(time.Hour)
		f.resizeTo(50)
		f.Deploy("i1")
		finishesAll(f.Replica)
		f.Pass(-time.Hour)
		return func() { f.Pass(time.Hour) }
	}},
	"its plan is retired": {assess.RetiredPlan, func(f *follower) func() {
		f.Finish("i1", f.Patch("i1", brokertest.Plan("large")))
		f.Edit(brokertest.ServiceFile, "  - {id: large, name: large, description: Large, schemas: *schemas}\n", "", "rejected_upgrades_from_to: {large: [small]}\n", "")
		return func() { f.Patch("i1", brokertest.Plan("medium")).Token() }
	}},
	"an override is added": {assess.Override, func(f *follower) func() {
		f.Write(f.Templates, "overrides/i1/tag-operators.yml", `- {type: replace, path: "/tags?/team", value: a}`)
		return nil
	}},
	"the service file is broken": {assess.BrokenService, func(f *follower) func() {
		f.Set("nonsense: true")
		return func() { f.Edit(brokertest.ServiceFile, "nonsense: true\n", "") }
	}},
	"the model is edited": {assess.EditedModel, func(f *follower) func() {
		f.Edit(brokertest.ModelFile, "1.10", "1.11")
		return func() { f.releases("9.0.0") }
	}},
	"the record is removed": {assess.Orphan, func(f *follower) func() {
		return f.removes(f.Templates, brokertest.RecordPath("i1"))
	}},
	"a step is left undone": {assess.Unfinished, func(f *follower) func() {
		f.resizeTo(50)
		f.Deploy("i1")
		return func() { finishesAll(f.Replica) }
	}},
	"a delete waits for approval": {assess.Approval, func(f *follower) func() {
		f.Replica = f.Idle(withConsole, func(o *broker.Options) { o.Deployer = broker.COA })
		f.Ready("other")
		f.Delete("other").Token()
		finishesAll(f.Replica)
		return func() { f.Remove(f.Secrets, f.Paths("other").Dir) }
	}},
	"a backup fails": {assess.RunFailed, func(f *follower) func() {
		f.Set(`extensions: [{id: "urn:osbext:backup:v1", path: /backup, description: Back up, errand: dump}]`)
		backUp(f.Replica, completion.Failed)
		return nil
	}},
	"Epoq's own backup fails": {assess.RunFailed, func(f *follower) func() {
		f.Set("backups: true")
		f.BackupID("i1")
		f.FailRun("i1", "the store of backups is full.", "")
		f.reads("/ui/", "`epoq backup run i1 --wait`")
		return nil
	}},
	"a restore fails half way": {assess.HalfRestored, func(f *follower) func() {
		catalog := f.BackupStore()
		f.Replica = f.Idle(withConsole, func(o *broker.Options) { o.Backups = catalog })
		f.Set("backups: true")
		f.Must(f.run(strings.Fields("epoq backup restore i1 --backup " + f.StoreBackup(catalog, "i1").ID)))
		f.FailRestoreHalfWay("i1")
		return nil
	}},
	"a backup is overdue": {assess.RunOverdue, func(f *follower) func() {
		f.Set(`extensions: [{id: "urn:osbext:backup:v1", path: /backup, description: Back up, errand: dump, max_age: 1h}]`)
		f.BackupID("bystander")
		f.ReportRun("bystander", completion.Succeeded)
		return nil
	}},
	"the director leaves the configuration": {assess.UnknownDirector, func(f *follower) func() {
		f.Replica = f.Idle(withConsole, brokertest.WithDirectors("north"))
		return func() { f.Replica = f.Idle(withConsole, brokertest.WithDirectors(broker.DefaultDirector, "north")) }
	}},
	"the pipeline meets drift": {assess.Kind(completion.Drift), func(f *follower) func() {
		f.resizeTo(50)
		report(f.Replica, "i1", completion.Report{
			State: completion.Failed, Extent: completion.Unchanged, Obstacle: completion.Drift, Reason: "it was changed.",
		})
		return nil
	}},
}

// live gives i1 a past that leaves it ready.
func (f *follower) live(random *rand.Rand) {
	for n := range random.IntN(4) {
		switch random.IntN(4) {
		case 0:
			f.resizeTo(10 + n)
		case 1:
			version := fmt.Sprintf("1.%d.0", n+1)
			f.releases(version)
			f.Patch("i1", brokertest.Version(version)).Token()
		case 2:
			f.resizeTo(20 + n)
			f.FailDeploy("i1")
			f.Must(f.run([]string{"epoq", "rollback", "i1"}))
		case 3:
			f.Must(f.run([]string{"epoq", "redeploy", "i1"}))
		}
		f.Deploy("i1")
		finishesAll(f.Replica)
	}
}

var offeredCommand = regexp.MustCompile("`(epoq (?:redeploy|rollback|upgrade|undelete|action run|backup run|backup restore) i1[^`]*)`")

// offered checks that doctor, show, the console and the metrics all tell of a condition, and returns its commands.
func (f *follower) offered(kind assess.Kind) (commands []string) {
	f.T.Helper()
	findings, err := f.Broker.Doctor.Examine(f.T.Context(), 0)
	f.Must(err)
	at := slices.IndexFunc(findings, func(found broker.Finding) bool { return found.Kind == kind && found.InstanceID != "bystander" })
	if at < 0 {
		f.T.Fatalf("doctor finds no %s, but %v", kind, findings)
	}
	if kind == assess.Unfinished { // it is so of every operation for a moment, and only doctor waits
		return nil
	}
	f.Sync()
	f.Lacks(f.Scrape(), fmt.Sprintf("{kind=%q} 0\n", kind))
	f.Contains(f.Scrape(), fmt.Sprintf("{kind=%q} ", kind))
	if findings[at].InstanceID != "i1" {
		return nil
	}
	shown, err := f.Broker.Doctor.Show(f.T.Context(), "i1")
	f.Must(err)
	told := fmt.Sprint(shown.Advice, shown.Findings, shown.Problems)
	if shown.Advice == "" && len(shown.Findings)+len(shown.Problems) == 0 {
		f.T.Errorf("show says nothing of %s", kind)
	}
	for _, match := range offeredCommand.FindAllStringSubmatch(strings.TrimSuffix(findings[at].String(), findings[at].Further), -1) {
		f.Contains(told, match[0])
		f.reads(firstPage, match[0])
		commands = append(commands, match[1])
	}
	return commands
}

func TestARollbackThatWouldShrinkADiskIsOfferedWithForce(t *testing.T) {
	f := newFollower(t)
	f.Edit(brokertest.ModelFile, "  stemcell: default\n", "  stemcell: default\n  persistent_disk: ((parameters.size))\n")
	f.Ready("i1")
	f.resizeTo(50)
	f.FailDeploy("i1")
	f.follows(firstPage, "epoq rollback i1 --force")
}

func TestAFileOfANewerEpoqIsNotToBeRestored(t *testing.T) {
	f := newFollower(t)
	f.Ready("i1")
	f.Ready("i2")
	finishesAll(f.Replica)
	f.Write(f.Templates, brokertest.RecordPath("i1"), `{"format": 99}`)
	f.Write(f.Secrets, f.Paths("i2").Report, `{"format": 99}`)
	problems := finds(f.Replica, "unreadable", "d_i2: unreadable")
	shown, err := f.Broker.Doctor.Show(t.Context(), "i1")
	f.Must(err)
	f.Lacks(problems+shown.Advice, "restore it")
	f.Contains(shown.Advice, "Upgrade Epoq")
}

func TestEveryKindHasAMishapOrAnAccident(t *testing.T) {
	var kinds []assess.Kind
	for _, topic := range assess.Topics {
		for _, explained := range topic.Kinds {
			if explained.Kind != assess.Database { // it takes a real server, so the tests of bindings follow its advice
				kinds = append(kinds, explained.Kind)
			}
		}
	}
	for _, r := range rifts {
		kinds = slices.DeleteFunc(kinds, func(kind assess.Kind) bool { return kind == r.kind })
	}
	for _, m := range mishaps {
		kinds = slices.DeleteFunc(kinds, func(kind assess.Kind) bool { return kind == m.kind })
	}
	for _, a := range accidents {
		kinds = slices.DeleteFunc(kinds, func(kind assess.Kind) bool { return kind == a.kind })
	}
	for _, a := range ailments {
		kinds = slices.DeleteFunc(kinds, func(kind assess.Kind) bool { return kind == a.kind })
	}
	if len(kinds) > 0 {
		t.Errorf("no test follows the advice for %v", kinds)
	}
}

func TestAnyRemedyThatIsOfferedEndsItsConditionAndHarmsNothing(t *testing.T) {
	t.Parallel()
	for name, m := range mishaps {
		for seed := range uint64(3) {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				f := new(newFollower(t))
				f.ago(3*time.Hour, func() {
					f.Ready("bystander")
					f.Ready("i1", brokertest.Parameters(`{"size":5}`))
					finishesAll(f.Replica)
					f.live(rand.New(rand.NewPCG(seed, uint64(len(name)))))
				})
				version, bystander := f.Record("i1").Desired.Version, f.Vars("bystander")

				var remedies []func()
				if byHand := m.cause(f); byHand != nil {
					remedies = append(remedies, byHand)
				}
				if m.kind == assess.FailedEdit { // it takes an upgrade to become linked
					version = f.Record("i1").Desired.Version
				}
				for _, command := range f.offered(m.kind) {
					remedies = append(remedies, func() {
						f.Must(f.run(strings.Fields(command)))
						if strings.HasPrefix(command, "epoq action") || strings.HasPrefix(command, "epoq backup") {
							f.ReportRun("i1", completion.Succeeded)
						}
					})
				}
				if len(remedies) == 0 {
					t.Fatal("nothing is offered")
				}
				remedies[int(seed)%len(remedies)]()
				f.Deploy("i1")
				finishesAll(f.Replica)

				finds(f.Replica)
				f.Get("i1").Is(http.StatusOK)
				if got := f.Record("i1").Desired.Version; got != version || !f.Enabled("i1") {
					t.Errorf("it had version %s, and has %s; enabled: %t", version, got, f.Enabled("i1"))
				}
				f.Lacks(f.Desired("i1"), "size: 1\n") // the default, which it never had
				if f.Vars("bystander") != bystander || !f.Enabled("bystander") {
					t.Error("another instance has changed")
				}
			})
		}
	}
}
