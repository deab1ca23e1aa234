package assess

import (
	"errors"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// A story is what has happened to the instance i1 so far.
type story struct {
	*testing.T
	Observed
	now time.Time
}

func (s *story) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(lifecycle.Explain(err))
	}
}

// offers puts a service with one version in the catalog. An operation times out after an hour.
func (s *story) offers(version, plan, settings string) {
	file := "{alias: d, model: db, timeout: 1h, maintenance_info: {version: " + version + "}, " + settings +
		"catalog: {id: db, name: db, description: D, bindable: false, plans: [{id: " + plan + ", name: " + plan + ", description: P}]}}"
	catalog, err := templates.NewReader("deployments", nil).Catalog(fstest.MapFS{"services/db.yml": {Data: []byte(file)}})
	s.must(errors.Join(append(catalog.Problems, err)...))
	s.Service = catalog.ByID("db")
}

func (s *story) decides(decision lifecycle.Decision, err error) {
	s.Helper()
	s.must(err)
	s.Record = decision.Record
}

func (s *story) commands(decide func(lifecycle.Instance, *service.Service, time.Time) (lifecycle.Decision, error)) {
	s.Helper()
	s.decides(decide(s.Instance, s.Service, s.now))
}

func (s *story) takesStep() { s.Record = s.After(s.Next(s.now), s.now) }

func (s *story) deploys() {
	s.Actual = completion.Actual{Enabled: true, HasManifest: true, Deployed: s.Record.Last().Epoq}
	s.takesStep()
}

func (s *story) fails(obstacle completion.Obstacle) {
	s.Actual.Report = completion.Report{Epoq: s.Record.Last().Epoq, State: completion.Failed, Reason: "no room", Obstacle: obstacle}
}

func (s *story) failsToRestore(source string) {
	s.FailedRestore = &record.RunRequest{Transfer: record.Transfer{Kind: record.Restore, From: record.BackupRef{InstanceID: source, ID: "b1"}}}
}

func (s *story) upgrades() {
	s.offers("2.0.0", "small", "")
	s.commands(lifecycle.UpgradeNow)
}

func (s *story) deletes(approval bool) {
	s.decides(lifecycle.Delete(s.Instance, s.Service, lifecycle.Skips{}, approval, s.now))
	s.Actual.Enabled, s.HasTemplates = false, false
	s.takesStep()
	s.takesStep()
}

// ready starts a story with an instance that is deployed.
func ready(t *testing.T, settings string) *story {
	s := &story{T: t, now: start, Observed: Observed{HasTemplates: true}}
	s.offers("1.0.0", "small", settings)
	request := lifecycle.Request{InstanceID: "i1", ServiceID: "db", PlanID: "small", Organization: "o", Space: "s", Parameters: map[string]any{}}
	s.decides(lifecycle.Provision(s.Instance, s.Service, request, s.now))
	s.deploys()
	return s
}

// An account is an Assessment without its sentences.
type account struct {
	Phase      lifecycle.State
	Conditions []Kind
	// Commands are those of the conditions, or if they have none, of the next step.
	Commands []string
}

func accountOf(a Assessment) account {
	got := account{Phase: a.Phase}
	var remedies []Remedy
	for _, c := range a.Conditions() {
		got.Conditions, remedies = append(got.Conditions, c.Kind), append(remedies, c.Remedies...)
	}
	if remedies == nil {
		remedies = a.NextStep().Remedies
	}
	for _, remedy := range remedies {
		got.Commands = append(got.Commands, remedy.CommandLine())
	}
	return got
}

func TestAssess(t *testing.T) {
	const redeploy, rollback, restore = "epoq redeploy i1", "epoq rollback i1", "epoq backup restore i1 --backup b1"
	for _, c := range []struct {
		name, settings string
		happen         func(*story)
		want           account
	}{
		{"at rest", "", func(*story) {}, account{Phase: lifecycle.Ready}},
		{"outdated", "", func(s *story) { s.offers("2.0.0", "small", "") }, account{lifecycle.Ready, nil, []string{"epoq upgrade i1"}}},
		{"outdated and held", "", func(s *story) {
			s.offers("2.0.0", "small", "")
			s.Record.Hold = &record.Hold{Reason: "an audit"}
		}, account{Phase: lifecycle.Ready}},
		{"upgrading", "", (*story).upgrades, account{Phase: lifecycle.Updating}},
		{"a failed upgrade", "", func(s *story) { s.upgrades(); s.fails("") }, account{lifecycle.UpdateFailed, nil, []string{redeploy, rollback}}},
		{"a failed upgrade, with no service file", "", func(s *story) { s.upgrades(); s.fails(""); s.Service = nil }, account{Phase: lifecycle.UpdateFailed}},
		{"a failed upgrade, with overrides that cannot be read", "", func(s *story) {
			s.upgrades()
			s.fails("")
			s.OverridesErr = errors.New("not YAML")
		}, account{lifecycle.UpdateFailed, []Kind{Override}, nil}},
		{"timed out, and may yet succeed", "", func(s *story) { s.upgrades(); s.now = start.Add(2 * time.Hour) }, account{lifecycle.UpdateFailed, []Kind{Stuck}, []string{redeploy}}},
		{"stopped by the pipeline", "", func(s *story) { s.upgrades(); s.fails(completion.Drift) }, account{lifecycle.UpdateFailed, []Kind{Kind(completion.Drift)}, []string{redeploy + " --overwrite-drift"}}},
		{"drift that has grown a disk", "", func(s *story) {
			s.upgrades()
			s.fails(completion.Drift)
			s.Actual.Report.LosesData = true
		}, account{lifecycle.UpdateFailed, []Kind{Kind(completion.Drift)}, []string{redeploy + " --overwrite-drift --force"}}},
		{"a second obstacle", "", func(s *story) {
			s.upgrades()
			lifecycle.Decision{Record: s.Record}.Allow(record.Allowances{OtherDirector: true})
			s.fails(completion.MissingDeployment)
		}, account{lifecycle.UpdateFailed, []Kind{Kind(completion.MissingDeployment)}, []string{redeploy + " --accept-director --rebuild-missing"}}},
		{"a stopped machine", "", func(s *story) { s.upgrades(); s.fails(completion.StoppedInstances) }, account{lifecycle.UpdateFailed, []Kind{Kind(completion.StoppedInstances)}, []string{redeploy}}},
		{"a rollback that would lose a disk", "", func(s *story) {
			s.upgrades()
			s.fails("")
			s.Losses = func(to record.Values) []string { return map[string][]string{"1.0.0": {"a disk goes"}}[to.Version] }
		}, account{lifecycle.UpdateFailed, nil, []string{redeploy, rollback + " --force"}}},
		{"templates lost", "", func(s *story) { s.HasTemplates = false }, account{lifecycle.Ready, []Kind{NoTemplates}, []string{redeploy}}},
		{"enable file lost", "", func(s *story) { s.Actual.Enabled = false }, account{lifecycle.Ready, []Kind{Disabled}, []string{redeploy}}},
		{"all its secrets lost", "", func(s *story) { s.Actual = completion.Actual{} }, account{lifecycle.Ready, []Kind{Restore}, []string{redeploy}}},
		{"its record has gone back", "", func(s *story) {
			s.Loss = &record.Loss{Kind: record.Update, Epoq: completion.Next(start, s.Record.Last().Epoq)}
		}, account{lifecycle.Ready, []Kind{Restore}, []string{redeploy}}},
		{"half restored", "", func(s *story) { s.failsToRestore("i1") }, account{lifecycle.Ready, []Kind{HalfRestored}, []string{restore, restore + " --skip-backup"}}},
		{"half copied", "", func(s *story) { s.failsToRestore("another") }, account{lifecycle.Ready, []Kind{HalfRestored}, nil}},
		{"an unreadable report", "", func(s *story) { s.Actual.Unreadable = errors.New("not JSON") }, account{lifecycle.Ready, []Kind{BrokenFile}, nil}},
		{"an unreadable model", "", func(s *story) { s.ModelErr = errors.New("gone") }, account{lifecycle.Ready, []Kind{BrokenModel}, nil}},
		{"a retired plan", "", func(s *story) { s.offers("1.0.0", "other", "") }, account{lifecycle.Ready, []Kind{RetiredPlan}, nil}},
		{"a new override", "", func(s *story) { s.Overrides = map[string]string{"a-operators.yml": "[]"} }, account{lifecycle.Ready, []Kind{Override}, []string{redeploy}}},
		{"written in the future", "", func(s *story) { s.now = start.Add(-time.Hour) }, account{lifecycle.Ready, []Kind{Clock}, nil}},
		{"no owner, and one platform", "", func(s *story) { s.Platforms = []string{"paris", "paris"} }, account{Phase: lifecycle.Ready}},
		{"no owner, and two platforms", "", func(s *story) { s.Platforms = []string{"paris", "tokyo"} }, account{lifecycle.Ready, []Kind{Platform}, nil}},
		{"an owner with no login", "", func(s *story) { s.Platforms, s.Record.Owner = []string{"paris"}, "tokyo" }, account{lifecycle.Ready, []Kind{Platform}, nil}},
		{"retained", "retain_deleted: 72h, ", func(s *story) { s.deletes(false) }, account{lifecycle.Deleted, nil, []string{"epoq undelete i1"}}},
		{"retained, and never deleted", "retain_deleted: 72h, ", func(s *story) {
			s.deletes(false)
			s.now = start.Add(100 * time.Hour)
			s.takesStep()
		}, account{lifecycle.Deleted, []Kind{Stuck}, nil}},
		{"waiting for approval", "", func(s *story) { s.deletes(true) }, account{lifecycle.Deleted, []Kind{Approval}, nil}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := ready(t, c.settings)
			c.happen(s)
			if diff := cmp.Diff(c.want, accountOf(Assess(s.Observed, s.now))); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestAnUpgradeThatIsAppliedAndHasFailedLeavesItOutdated(t *testing.T) {
	s := ready(t, "")
	s.upgrades()
	s.fails("")
	s.Actual.Applied = s.Record.Last().Epoq
	if a := Assess(s.Observed, s.now); a.Running.Version != "2.0.0" || !a.Outdated {
		t.Errorf("it runs %s; outdated: %t", a.Running.Version, a.Outdated)
	}
}

func TestAHeldUpgradeIsTriedAgainOnlyAfterUnhold(t *testing.T) {
	s := ready(t, "")
	s.upgrades()
	s.fails("")
	s.Record.Hold = &record.Hold{Reason: "an audit"}
	unhold := map[Command]bool{}
	for _, remedy := range Assess(s.Observed, s.now).NextStep().Remedies {
		unhold[remedy.Command] = remedy.Unhold
	}
	if diff := cmp.Diff(map[Command]bool{Redeploy: true, Rollback: false}, unhold); diff != "" {
		t.Error(diff)
	}
}
