package dashboard_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator/foundation"
	"github.com/epoq-broker/epoq/templates/record"
)

// everywhere sends a form at once to the site and straight to another replica, and then once more.
func (u user) everywhere(f form) (last page) {
	second := u.start(firstKey)
	u.serving.Store(u.Broker)
	var sending sync.WaitGroup
	for range 2 {
		sending.Go(func() { u.submit(f) })
		sending.Go(func() { u.through(second).submit(f) })
	}
	sending.Wait()
	return u.submit(f)
}

// through returns the user, with every request for the site going to one replica.
func (u user) through(r *brokertest.Replica) user {
	browser := *u.browser
	browser.Transport = redirected{strings.TrimPrefix(r.Address, "http://")}
	return user{u.site, &browser}
}

type redirected struct{ host string }

func (to redirected) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.URL.Scheme, r.URL.Host = "http", to.host
	return http.DefaultTransport.RoundTrip(r)
}

func TestAPageHasNoSecretAndNoneOfTheOperatorsReasons(t *testing.T) {
	const password = "correct-horse-battery-staple-0123456789"
	s := newSite(t, shape{})
	s.Set("public_parameters: [password]")
	s.create(s.paris, "i1", "orders", `{"size":7,"password":"`+password+`"}`)
	s.Patch("i1", brokertest.Parameters(`{"size":8}`)).Token()
	report, err := completion.Report{
		Epoq: s.Record("i1").Last().Epoq, Action: completion.Deploy, State: completion.Failed, Extent: completion.Unchanged,
		Reason: "it refused " + password, Task: 987654, Detail: "cannot reach 10.0.0.9",
	}.Encode()
	s.Must(err)
	s.Write(s.Secrets, s.Paths("i1").Report, string(report))
	s.BackupID("i1")
	s.ReportRun("i1", completion.Succeeded)
	s.Send(http.MethodPost, brokertest.InstancePath("i1")+"/extensions/tune/runs", "").Is(http.StatusAccepted)
	s.ReportRun("i1", completion.Failed)
	u := s.as(foundation.Developer, "i1")
	for _, next := range []func(){
		func() { s.Edit(brokertest.ServiceFile, "public_parameters: [password]", "") }, // while git still has its value
		func() {
			s.Edit(brokertest.RecordPath("i1"), `"user": "u1"`, `"user": "u1", "task": 987654, "detail": "10.0.0.9"`)
		},
	} {
		next()
		shown := u.open("i1").Is(http.StatusOK, "update failed", "it refused [parameter]", "Nothing was changed", "<bdi>size</bdi>", "<bdi>7</bdi>", "by user u1", "succeeded")
		s.Lacks(shown.Text, password, "987654", "10.0.0.9", "dumped", "tune", "Tune", "operators alone", "d_i1", "epoq ")
	}
	s.unchanged(func() {
		hidden, none := u.submit(u.open("i1").form("Run backup", "extension", "tune")), u.submit(u.open("i1").form("Run backup", "extension", "nothing"))
		none.Is(http.StatusNotFound, hidden.Is(http.StatusNotFound).Text)
	})
}

func TestAnUpgradeBeginsOnce(t *testing.T) {
	s := newSite(t, shape{})
	s.create(s.paris, "i1", "orders", "")
	u := s.as(foundation.Developer, "i1")
	s.Lacks(u.open("i1").Text, "is available")
	s.Release("1.1.0", "1.11")
	earlier := u.open("i1").form("Upgrade now")
	s.Edit(brokertest.ServiceFile, "version: 1.1.0", "version: 1.2.0, description: A newer stemcell")
	upgrade := u.open("i1").Is(http.StatusOK, "Version 1.2.0 is available", "A newer stemcell").form("Upgrade now")
	s.unchanged(func() { u.submit(earlier).Is(http.StatusConflict, "Something has changed", "Version 1.2.0") })

	_, err := s.Broker.Instances.Hold(t.Context(), "i1", "the year's accounts", time.Time{})
	s.Must(err)
	s.Lacks(u.open("i1").Is(http.StatusOK, "holds this instance", "accounts").Text, "Upgrade now")
	s.unchanged(func() { u.submit(upgrade).Is(http.StatusConflict, "has it held: the year&#39;s accounts") })
	_, err = s.Broker.Instances.Unhold(t.Context(), "i1")
	s.Must(err)

	s.Lacks(u.everywhere(upgrade).Is(http.StatusOK, "updating", "by you").Text, "Upgrade now")
	if rec := s.Record("i1"); len(rec.Operations) != 2 || rec.Desired.Version != "1.2.0" || rec.Last().User != foundation.Developer.UserID() || rec.Last().Login != "paris/dashboard" {
		t.Fatalf("the record has %+v", rec.Operations)
	}
	// The platform did not start it, and so must not be kept waiting.
	_, err = s.paris.Bind("i1")
	s.Must(err)

	s.FailDeploy("i1")
	s.unchanged(func() { u.submit(upgrade).Is(http.StatusOK, "update failed") })
	u.submit(u.open("i1").form("Try the upgrade again")).Is(http.StatusOK, "updating")
	s.Deploy("i1")
	s.Lacks(u.open("i1").Is(http.StatusOK, "version <strong>1.2.0<", "ready").Text, "is available")
}

// withChild returns a site whose instance i2 lives on i1.
func withChild(t *testing.T) *site {
	s := newSite(t, shape{nested: true, children: true})
	s.create(s.paris, "i1", "orders", "")
	created := make(chan error, 1)
	go func() {
		created <- s.paris.Create(t.Context(), foundation.Instance{GUID: "i2", Name: "schema", Offering: "child", Plan: "only"}, []byte(`{"parentReference":"i1"}`))
	}()
	s.Eventually("the child is made", func() bool {
		s.nesting.Sync()
		s.Sync()
		return len(created) > 0
	})
	s.Must(<-created)
	return s
}

func TestAChildOnItsParentIsToldWhyItIsHeld(t *testing.T) {
	s := withChild(t)
	s.Edit(brokertest.ChildFile, "1.0.0", "1.1.0")
	_, err := s.Broker.Instances.Hold(t.Context(), "i2", "an audit", time.Date(2099, 2, 1, 0, 0, 0, 0, time.UTC))
	s.Must(err)
	s.Lacks(s.as(foundation.Developer, "i2").open("i2").Is(http.StatusOK, "Version 1.1.0 is available", "an audit", "1 Feb 2099").Text, "Upgrade now")
}

func TestABackupIsTakenOnce(t *testing.T) {
	s := newSite(t, shape{})
	s.create(s.paris, "i1", "orders", "")
	s.Release("1.1.0", "1.11")
	u := s.as(foundation.Developer, "i1")
	before := u.open("i1")
	u.everywhere(before.form("Run backup")).Is(http.StatusOK, "pending", "by you")
	s.unchanged(func() { u.submit(before.form("Upgrade now")).Is(http.StatusConflict, "of backup is pending") })
	s.ReportRun("i1", completion.Succeeded)
	after := u.submit(before.form("Run backup")).Is(http.StatusOK, "succeeded")
	if runs := s.Runs("i1").Requests; len(runs) != 1 || runs[0].User != foundation.Developer.UserID() || runs[0].Login != "paris/dashboard" {
		t.Fatalf("the runs are %+v", runs)
	}
	u.submit(after.form("Run backup")).Is(http.StatusOK, "pending")
}

func TestAWindowCostsNoDeploy(t *testing.T) {
	s := newSite(t, shape{})
	s.create(s.paris, "i1", "orders", `{"size":7}`)
	u, vars := s.as(foundation.Developer, "i1"), s.Vars("i1")
	first := u.open("i1").Is(http.StatusOK, "No maintenance is planned", "You have no window")
	s.Lacks(first.Text, ">1 hour<") // below min_length
	s.unchanged(func() {
		u.submit(first.window("SAT", "2", "4h0m0s", "Europe/Atlantis")).Is(http.StatusBadRequest, "is not known", `value="Europe/Atlantis"`, `"SAT" selected`)
		u.submit(first.window("SAT", "2", "4h0m0s", "UTC 5")).Is(http.StatusBadRequest)
		u.submit(first.window("SAT", "24", "4h0m0s", "UTC")).Is(http.StatusBadRequest)
		u.submit(first.window("SAT", "2", "1h0m0s", "UTC")).Is(http.StatusBadRequest, "at least 2h")
	})
	saturdays := first.window("SAT", "2", "4h0m0s", "Europe/Paris")
	second := u.everywhere(saturdays).Is(http.StatusOK, "Your window: Saturdays at 02:00 (Europe/Paris), for 4 hours", ">saved<", "by you")
	s.Get("i1").Is(http.StatusOK, `"maintenanceWindow":{"cron":"CRON_TZ=Europe/Paris 0 2 * * SAT","length":"4h0m0s"}`)
	if n := s.Commits(brokertest.TemplatesRepo, "maintenance window"); n != 1 {
		t.Errorf("it took %d commits", n)
	}
	u.submit(second.form("Remove it", "do", "no-window")).Is(http.StatusOK, "You have no window")
	s.unchanged(func() {
		u.submit(saturdays).Is(http.StatusConflict, "Something has changed", "You have no window", `"SAT" selected`)
		u.submit(first.window("MON", "2", "4h0m0s", "UTC")).Is(http.StatusConflict, "Something has changed")
	})

	// The API has the same rule.
	s.Patch("i1", brokertest.Parameters(`{"maintenanceWindow":{"cron":"30 1 1 * *","length":"3h"}}`)).Is(http.StatusOK)
	u.open("i1").Is(http.StatusOK, "By the schedule <code>30 1 1 * *</code>, for 3 hours")
	if len(s.Record("i1").Operations) != 1 || s.Vars("i1") != vars {
		t.Fatal("a window has caused a deploy")
	}

	// It outlasts a failed update and its rollback, and the next deploy takes it along.
	s.Patch("i1", brokertest.Parameters(`{"size":8}`)).Token()
	s.FailDeploy("i1")
	u.submit(u.open("i1").window("*", "23", "2h0m0s", "UTC")).Is(http.StatusOK, "update failed", "Every day at 23:00")
	_, err := s.Broker.Instances.Rollback(t.Context(), "i1", broker.RepairOptions{})
	s.Must(err)
	s.Contains(s.Desired("i1"), "size: 7", "0 23 * * *")
}

func TestWhatIsUnderWayIsNotCalledPlanned(t *testing.T) {
	s := newSite(t, shape{})
	s.create(s.paris, "i1", "orders", "")
	u := s.as(foundation.Developer, "i1")
	s.Release("1.1.0", "1.11")
	_, err := s.Broker.Rollouts.Start(t.Context(), broker.RolloutRequest{Service: "db", Policy: record.RolloutPolicy{MaxInFlight: 1}})
	s.Must(err)
	s.Lacks(u.submit(u.open("i1").form("Upgrade now")).Is(http.StatusOK, "The upgrade to 1.1.0 is under way").Text, "is planned")
	s.Deploy("i1")
	s.Edit(brokertest.ServiceFile, "version: 1.1.0", "version: 1.2.0")
	_, err = s.Broker.Instances.Upgrade(t.Context(), "i1", broker.RepairOptions{})
	s.Must(err)
	u.open("i1").Is(http.StatusOK, "Maintenance is under way", "by the service&#39;s operator")
}

func TestItSaysWhenMaintenanceComes(t *testing.T) {
	s := newSite(t, shape{})
	s.create(s.paris, "i1", "orders", "")
	u := s.as(foundation.Developer, "i1")
	tokyo, err := time.LoadLocation("Asia/Tokyo")
	s.Must(err)
	opens := s.Now().Add(50 * time.Hour).Truncate(time.Hour).In(tokyo)
	u.submit(u.open("i1").window(strings.ToUpper(opens.Format("Mon")), strings.TrimPrefix(opens.Format("15"), "0"), "2h0m0s", "Asia/Tokyo")).Is(http.StatusOK)
	s.Release("1.1.0", "1.11")
	_, err = s.Broker.Rollouts.Start(t.Context(), broker.RolloutRequest{Service: "db", Policy: record.RolloutPolicy{MaxInFlight: 1}})
	s.Must(err)
	u.open("i1").Is(http.StatusOK, "An upgrade to 1.1.0", `not start before <strong><time datetime="`+opens.UTC().Format(time.RFC3339)+`">`+opens.Format("Mon 2 Jan 2006, 15:04 JST"))
	_, err = s.Broker.Rollouts.Pause(t.Context(), "db")
	s.Must(err)
	u.open("i1").Is(http.StatusOK, "has paused it")
	_, err = s.Broker.Rollouts.Resume(t.Context(), "db", broker.RolloutResumption{})
	s.Must(err)

	_, err = s.Broker.Instances.Hold(t.Context(), "i1", "an audit", time.Time{})
	s.Must(err)
	u.open("i1").Is(http.StatusOK, "an audit", "No maintenance is planned")
	_, err = s.Broker.Instances.Unhold(t.Context(), "i1")
	s.Must(err)
	const file = ".epoq/rollouts/db.json"
	good := s.Read(s.Templates, file)
	s.Write(s.Templates, file, "{")
	u.open("i1").Is(http.StatusOK, "cannot be told")
	s.Write(s.Templates, file, good)

	s.Pass(opens.Sub(s.Now()) + time.Minute)
	u = s.as(foundation.Developer, "i1")
	u.open("i1").Is(http.StatusOK, "may start at any moment", "It is open now")
	s.Run()
	s.Eventually("the rollout has come", func() bool { return s.Record("i1").Desired.Version == "1.1.0" })
	u.open("i1").Is(http.StatusOK, "Maintenance is under way", "by the service&#39;s operator")
}
