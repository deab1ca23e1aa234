package instances_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestALatePushLeavesNothingThatIsCalledGone(t *testing.T) {
	w := brokertest.NewWorld(t)
	first, second := w.Idle(), w.Idle()
	create := func(id string) func() {
		return w.DelayPushes(func() { first.Put(id).Is(http.StatusServiceUnavailable) })
	}
	create("control")()
	if w.Record("control") == nil {
		t.Fatal("a late push does not land even when nothing is in its way")
	}

	land := create("i1")
	second.Delete("i1").Is(http.StatusGone)
	land()
	if w.Record("i1") != nil {
		t.Error("the instance exists")
	}

	first.Ready("i2")
	land = w.DelayPushes(func() { first.Bind("i2", "b1").Is(http.StatusServiceUnavailable) })
	second.Unbind("i2", "b1").Is(http.StatusGone)
	land()
	second.Send(http.MethodGet, brokertest.BindingPath("i2", "b1"), "").Is(http.StatusNotFound)
}

func TestAPlanThatThePlatformDoesNotKnowOfIsAFinding(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	findings := func() (text string) {
		_, err := r.Broker.Doctor.Repair(t.Context())
		r.Must(err)
		all, err := r.Broker.Doctor.Examine(t.Context(), 0)
		r.Must(err)
		for _, f := range all {
			text += string(f.Kind) + ": " + f.String()
		}
		return text
	}
	r.Ready("i1")
	token := r.Patch("i1", brokertest.KnownAs("small", "1.0.0"), brokertest.Plan("large")).Token()
	r.Pass(time.Hour)
	r.Poll("i1", token, completion.Failed, "Timed out")
	r.Deploy("i1")
	r.Contains(findings(), "platform: ", "cf update-service NAME -p large")
	r.Get("i1").Is(http.StatusOK, `"plan_id":"small"`)

	// A rename names the old plan, and must not go back to it.
	r.Finish("i1", r.Patch("i1", brokertest.KnownAs("small", "1.0.0"), brokertest.Named("sales")))
	r.Contains(r.Desired("i1"), `plan_id: "large"`)
	r.Contains(findings(), "platform: ")

	r.Patch("i1", brokertest.KnownAs("small", "1.0.0"), brokertest.Plan("large")).Is(http.StatusOK)
	r.Lacks(findings(), "platform: ")
	r.Get("i1").Is(http.StatusOK, `"plan_id":"large"`)

	rollback(r, "i1", true)
	r.Deploy("i1")
	r.Contains(findings(), "cf update-service NAME -p small")
	r.Lacks(findings(), "epoq rollback") // a second is refused
}

func TestAnUnreadableRecordKeepsItsPlaceInTheQuota(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Set("max_instances: 1")
	r.Ready("i1")
	r.Garble("i1")
	r.Lacks(r.Put("i2").Text, "operation")
	if r.Record("i2") != nil {
		t.Error("the limit is passed")
	}
}

func TestAParentIsKeptForARetainedChild(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.WithChildren(brokertest.OwnDeployment + "\nretain_deleted: 72h")
	r.Ready("parent")
	r.Finish("child", r.PutChild("child", "parent"))
	r.Send(http.MethodDelete, brokertest.InstancePath("child")+brokertest.Async+"&service_id=child-service&plan_id=child-plan", "").Token()
	r.Poll("parent", r.Delete("parent").Token(), completion.Succeeded)
	if r.Record("parent").DeletionRequested(r.Now().Add(71 * time.Hour)) {
		t.Fatal("the parent's machines are to be deleted")
	}
	for _, id := range []string{"parent", "child"} {
		_, err := r.Broker.Instances.Undelete(t.Context(), id, broker.RepairOptions{})
		r.Must(err)
		r.Deploy(id)
		r.Poll(id, "", completion.Succeeded)
	}
}

func TestARetentionDoesNotEndOnOneClock(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Set("retain_deleted: 72h")
	right := w.Idle()
	right.Ready("i1")
	right.Poll("i1", right.Delete("i1").Token(), completion.Succeeded)

	ahead := w.Replica(func(o *broker.Options) { o.Now = func() time.Time { return w.Now().Add(100 * time.Hour) } })
	ahead.Sync()
	_, err := ahead.Broker.Doctor.Repair(t.Context())
	w.FailsWith(err, "by the director's clock the retention lasts")
	if w.Record("i1").Deletion.Cleared {
		t.Fatal("the retention has ended")
	}
	w.Eventually("the log tells of the clocks", func() bool { return strings.Contains(w.Log.String(), "clock and the director's differ") })

	w.Pass(73 * time.Hour)
	_, err = right.Broker.Doctor.Repair(t.Context())
	w.Must(err)
	if !w.Record("i1").DeletionRequested(w.Now()) {
		t.Error("the retention goes on when both clocks say that it is over")
	}
}

func TestASuccessAfterThePlatformMayHaveStoppedPollingIsAFinding(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Edit(brokertest.ServiceFile, "id: large,", "id: large, maximum_polling_duration: 1800,")
	r := w.Idle()
	for id, took := range map[string]time.Duration{"early": time.Minute, "late": 29*time.Minute + 30*time.Second} {
		r.Ready(id)
		r.Patch(id, brokertest.Plan("large")).Token()
		r.Pass(took)
		r.Deploy(id)
		r.Sync()
		_, err := r.Broker.Doctor.Repair(t.Context())
		r.Must(err)
	}
	findings, err := r.Broker.Doctor.Examine(t.Context(), 0)
	r.Must(err)
	if len(findings) != 1 || findings[0].Kind != "platform" || findings[0].InstanceID != "late" {
		t.Errorf("doctor finds %v", findings)
	}
}

func TestAPlanChangeThatAWrongClockHasTimedOutIsAFinding(t *testing.T) {
	w := brokertest.NewWorld(t)
	right := w.Idle()
	ahead := w.Idle(func(o *broker.Options) { o.Now = func() time.Time { return w.Now().Add(100 * time.Hour) } })
	right.Ready("i1")
	token := right.Patch("i1", brokertest.Plan("large")).Token()
	for range 2 {
		ahead.Poll("i1", token, completion.Failed, "Timed out")
	}
	right.Deploy("i1")
	findings, err := right.Broker.Doctor.Examine(t.Context(), 0)
	w.Must(err)
	w.Contains(fmt.Sprint(findings), "cf update-service NAME -p large")
	if notes := w.Commits("templates.git", "record timeout of"); notes != 1 {
		t.Errorf("the timeout took %d commits", notes)
	}
}

func TestAClockThatIsBehindShortensNoRetention(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Set("retain_deleted: 72h")
	var behind atomic.Int64
	r := w.Idle(func(o *broker.Options) {
		o.Now = func() time.Time { return w.Now().Add(-time.Duration(behind.Load())) }
	})
	for _, id := range []string{"never-compared", "just-set-back"} {
		r.Ready(id)
		behind.Add(int64(100 * time.Hour))
		r.Delete(id).Token()
		if left := w.Record(id).Deletion.RetainUntil.Sub(w.Now()); left < 71*time.Hour || left > 73*time.Hour {
			t.Errorf("%s is retained for %s", id, left)
		}
	}
}

func TestARestoreThatTakesAnUndeleteDeletesNothing(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Set("retain_deleted: 72h")
	r := w.Idle()
	finish := func() {
		r.Sync()
		_, err := r.Broker.Doctor.Repair(t.Context())
		r.Must(err)
	}
	r.Ready("i1")
	r.Poll("i1", r.Delete("i1").Token(), completion.Succeeded)
	finish()
	deleted := w.Tip(w.Templates).Commit()
	_, err := r.Broker.Instances.Undelete(t.Context(), "i1", broker.RepairOptions{})
	r.Must(err)
	w.Remove(w.Secrets, w.Paths("i1").Enable)
	view := func() fleet.View {
		v, err := r.Fleet.Fresh(t.Context())
		r.Must(err)
		return v
	}
	view().Regressions() // as a running replica does at each commit

	w.Git("templates.git", "update-ref", "refs/heads/main", deleted)
	w.Pass(73 * time.Hour)
	restored := view()
	if steps, _ := r.Loop().Due(); len(steps) > 0 {
		t.Errorf("before the loss is noted, %v is due", steps)
	}
	loss, err := restored.LossOf(restored.Regressions()[0])
	r.Must(err)
	note, err := loss.Encode()
	r.Must(err)
	w.Write(w.Templates, templates.LossPath("i1"), string(note))
	finish()
	if w.Record("i1").Deletion.Cleared {
		t.Fatal("the retention has ended")
	}
	findings, err := r.Broker.Doctor.Examine(t.Context(), 0)
	r.Must(err)
	r.Contains(fmt.Sprint(findings), "Nothing is deleted", "`epoq undelete i1`", templates.LossPath("i1"))
	_, err = r.Broker.Instances.Undelete(t.Context(), "i1", broker.RepairOptions{})
	r.Must(err)
}

func TestNoDeployHidesThatARestoreHasTakenADelete(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Set("retain_deleted: 72h")
	r := w.Idle()
	r.Ready("i1")
	templatesBefore, secretsBefore := w.Tip(w.Templates).Commit(), w.Tip(w.Secrets).Commit()
	r.Poll("i1", r.Delete("i1").Token(), completion.Succeeded)
	deleted := w.Record("i1").Last()
	w.Pass(time.Minute)
	w.Git("templates.git", "update-ref", "refs/heads/main", templatesBefore)
	w.Git("secrets.git", "update-ref", "refs/heads/main", secretsBefore)
	loss := record.Loss{InstanceID: "i1", Kind: deleted.Kind, Epoq: deleted.Epoq, Left: w.Record("i1").Last().Epoq}
	note, err := loss.Encode()
	r.Must(err)
	w.Write(w.Templates, templates.LossPath("i1"), string(note))

	_, err = r.Broker.Instances.Redeploy(t.Context(), "i1", broker.RepairOptions{})
	r.Contains(fmt.Sprint(err), "a restore has taken its delete")
	findings, err := r.Broker.Doctor.Examine(t.Context(), 0)
	r.Must(err)
	r.Contains(fmt.Sprint(findings), "the platform may have forgotten it", "`epoq delete i1`", templates.LossPath("i1"))

	r.Poll("i1", r.Delete("i1").Token(), completion.Succeeded)
}

func TestAnUndeleteGoesOnFromAnUpgradeThatARestoreHasTaken(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Set("retain_deleted: 72h")
	r := w.Idle()
	r.Ready("i1")
	before := w.Tip(w.Templates).Commit()
	w.Release("1.1.0", "1.20")
	r.Finish("i1", r.Patch("i1", brokertest.Version("1.1.0")))
	w.Git("templates.git", "update-ref", "refs/heads/main", before)
	r.Sync()
	r.Poll("i1", r.Delete("i1").Token(), completion.Succeeded)

	_, err := r.Broker.Instances.Undelete(t.Context(), "i1", broker.RepairOptions{})
	w.FailsWith(err, "commit that release again")
	w.Release("1.1.0", "1.20")
	_, err = r.Broker.Instances.Undelete(t.Context(), "i1", broker.RepairOptions{})
	w.Must(err)
	w.Contains(w.Manifest("i1"), `"1.20"`)
	if rec := w.Record("i1"); rec.History.Running().Frozen != "db/1.1.0" {
		t.Errorf("it starts from %+v", rec.History.Running())
	}
}

func TestARedeployTakesNoVersionBackUnasked(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	r.Ready("i1")
	w.Release("1.1.0", "1.20")
	before := w.Tip(w.Templates).Commit()
	r.Patch("i1", brokertest.Version("1.1.0")).Token()
	upgraded := w.Manifest("i1")
	w.Report("i1", completion.InProgress, "")
	w.Git("templates.git", "update-ref", "refs/heads/main", before)
	w.Pass(time.Minute)
	r.Sync()

	// The upgrade reaches the director all the same, so the pipeline stops the next update.
	r.Patch("i1", brokertest.Named("sales")).Token()
	w.Write(w.Secrets, w.Paths("i1").Applied, upgraded)
	w.FailDeploy("i1")
	report, err := completion.Report{Epoq: w.Record("i1").Last().Epoq, Action: completion.Deploy, State: completion.Failed, Extent: completion.Unchanged}.Encode()
	w.Must(err)
	w.Write(w.Secrets, w.Paths("i1").Report, string(report))

	_, err = r.Broker.Instances.Redeploy(t.Context(), "i1", broker.RepairOptions{})
	w.FailsWith(err, "back from version 1.1.0 to 1.0.0")
}

// The secrets are read before the templates, and may be from before the instance had any file in them.
func TestOldSecretsDoNotShowThatAnInstanceIsDeleted(t *testing.T) {
	w := brokertest.NewWorld(t)
	other := w.Idle()
	deleting := func(id string) { // only a failed create can be done with no report
		token := other.Put(id).Token()
		other.FailDeploy(id)
		other.Poll(id, token, completion.Failed)
		other.Delete(id).Token()
	}
	for id, ask := range map[string]func(r *brokertest.Replica, id string){
		"deleted-again": func(r *brokertest.Replica, id string) { r.Delete(id).Is(http.StatusAccepted) },
		"polled":        func(r *brokertest.Replica, id string) { r.PollNow(id, "").Is(http.StatusOK, "in progress") },
	} {
		r := w.Idle()
		r.Sync()
		var secretsRead, overtaken atomic.Bool
		lift := w.Fault(func(rw http.ResponseWriter, req *http.Request, git http.Handler) {
			if strings.Contains(req.URL.Path, brokertest.SecretsRepo) {
				secretsRead.Store(true)
			} else if secretsRead.Load() && overtaken.CompareAndSwap(false, true) {
				deleting(id)
			}
			git.ServeHTTP(rw, req)
		})
		ask(r, id)
		lift()
	}

	r := w.Idle()
	r.Sync()
	deleting("cut-off")
	defer w.Refuse(brokertest.SecretsRepo)()
	_, err := r.Fleet.Stores.Templates.Refresh(t.Context())
	r.Must(err)
	r.PollNow("cut-off", "").Is(http.StatusServiceUnavailable)
}
