package secret_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates/record"
)

const marked = "secret_parameters: [password, tls.key, users.pin, keys]"

// A site is a replica with the director's CredHub.
type site struct {
	*brokertest.Replica
	director *simulator.Director
}

func newSite(t *testing.T, settings ...string) site {
	w := brokertest.NewWorld(t)
	for _, line := range settings {
		w.Set(line)
	}
	d := w.Simulate(simulator.Options{})
	return site{w.Replica(brokertest.WithCredHub(d)), d}
}

// long makes a value that the schema of password takes.
func long(word string) string { return strings.Repeat(word+"-", 10) }

func password(word string) string { return brokertest.Parameters(`{"password":"` + long(word) + `"}`) }

// stored returns the values in CredHub, by name.
func (s site) stored() map[string]any {
	values := map[string]any{}
	for _, path := range s.director.CredentialNames() {
		credential, _ := s.director.Credential(path)
		object, _ := credential.Value.(map[string]any)
		values[path[strings.LastIndex(path, "/")+1:]] = object["value"]
	}
	return values
}

// desired returns an instance's desired parameters as the director would resolve them.
func (s site) desired(id string) string {
	text, err := json.Marshal(record.OpenSecrets(s.Record(id).Desired.Parameters, s.stored()))
	s.Must(err)
	return string(text)
}

// keeps waits until CredHub has these passwords and no others.
func (s site) keeps(words ...string) {
	s.T.Helper()
	s.Eventually(fmt.Sprint("CredHub has only ", words), func() bool {
		s.Sync()
		var got []string
		for _, value := range s.stored() {
			word, _, _ := strings.Cut(fmt.Sprint(value), "-")
			got = append(got, word)
		}
		slices.Sort(got)
		return slices.Equal(got, words)
	})
}

func TestSecretsOfEveryShapeStayOutOfGit(t *testing.T) {
	s := newSite(t, marked)
	s.Declare("keys", "tls", "users")
	const sent = `{"keys":{"a":["KEY-A",1],"b":{"c":918273645}},"size":1,"tls":{"key":"KEY-T\n\"x\"","on":true},"users":[{"name":"ann","pin":"PIN-1"},{"name":"bob","pin":""}]}`
	s.Ready("i1", brokertest.Parameters(sent))
	s.Contains(s.desired("i1"), sent)
	s.Get("i1").Is(http.StatusOK, `{"keys":{"b":{}},"size":1,"tls":{"on":true},"users":[{"name":"ann"},{"name":"bob"}]}`)

	s.Finish("i1", s.Patch("i1", brokertest.Parameters(`{"keys":{"a":null,"d":"KEY-D"},"tls":{"on":false}}`)))
	s.Contains(s.desired("i1"), `"keys":{"b":{"c":918273645},"d":"KEY-D"}`, `"key":"KEY-T`)
	detail, err := s.Broker.Doctor.Show(t.Context(), "i1")
	s.Must(err)
	repair, err := s.Broker.Instances.Rollback(t.Context(), "i1", broker.RepairOptions{DryRun: true})
	s.Must(err)
	s.Lacks(s.Objects()+s.Log.String()+fmt.Sprint(detail.Desired, detail.Settings, repair), "KEY-", "PIN-", "918273645")
}

func TestRepeatsAndConflicts(t *testing.T) {
	s := newSite(t, marked)
	token := s.Put("i1", password("one")).Token()
	s.Put("i1", password("one")).Is(http.StatusAccepted, token)
	s.Put("i1", password("two")).Is(http.StatusConflict)
	s.Deploy("i1")
	s.Await("i1", token, "succeeded")
	s.Put("i1", password("one")).Is(http.StatusOK)
	s.Patch("i1", password("one")).Is(http.StatusOK)

	token = s.Patch("i1", password("two")).Token()
	s.Patch("i1", password("two")).Is(http.StatusAccepted, token)
	s.Patch("i1", password("three")).Is(http.StatusUnprocessableEntity, "ConcurrencyError")
	s.keeps("one", "two")

	// Equal values leave nothing equal in git, so nothing there can confirm a guess.
	s.Put("i2", password("one")).Token()
	if one, other := s.Record("i1"), s.Record("i2"); one.Operations[0].Request == other.Operations[0].Request || slices.Contains(one.Secrets(), other.Secrets()[0]) {
		t.Errorf("the records have something in common: %+v, %+v", one, other)
	}
}

func TestOneCreateSentToManyReplicasKeepsOneValue(t *testing.T) {
	s := newSite(t, marked)
	replicas := []*brokertest.Replica{s.Replica, s.World.Replica(brokertest.WithCredHub(s.director))}
	statuses, tokens := brokertest.Race(replicas, 6, func(r *brokertest.Replica, _ int) brokertest.Response { return r.Put("i1", password("one")) })
	s.Answers(statuses, map[int]int{http.StatusAccepted: 6})
	if len(tokens) != 1 {
		t.Errorf("the operations are %v", tokens)
	}
	s.Deploy("i1")
	s.keeps("one")
	s.Contains(s.desired("i1"), long("one"))
}

func TestSchemasAndRulesJudgeASecretWithoutQuotingIt(t *testing.T) {
	s := newSite(t, marked, "parameter_rules: {tls.key: immutable}")
	s.Declare("tls", "users")
	s.Edit(brokertest.ServiceFile, "minLength: 30}", "minLength: 30, pattern: '^[a-z-]*$'}",
		"Large, schemas: *schemas", "Large, schemas: {service_instance: {create: {parameters: {properties: {password: {enum: [other]}}}}}}")
	refusal := s.Put("i1", brokertest.Parameters(`{"password":"Hunter2"}`)).Is(http.StatusBadRequest, "parameters.password must have at least 30 characters", "must match the pattern")
	s.Lacks(refusal.Text, "Hunter2", "7")
	s.Ready("i1", brokertest.Parameters(`{"password":"`+long("one")+`","tls":{"key":"key-1"}}`))
	s.Patch("i1", brokertest.Plan("large")).Is(http.StatusBadRequest, "parameters.password must be")
	s.Lacks(s.Patch("i1", brokertest.Parameters(`{"tls":{"key":"key-2"}}`)).Is(http.StatusBadRequest, "parameters.tls.key cannot be changed").Text, "key-", "epoq_secret")
	s.Patch("i1", brokertest.Parameters(`{"size":2,"tls":{"key":"key-1"}}`)).Token()
	s.Put("i2", brokertest.Parameters(`{"users":[`+strings.Repeat(`{"pin":"1"},`, 32)+`{"pin":"1"}]}`)).Is(http.StatusBadRequest, "32 secret values at most")
	s.keeps("key", "one")
}

func TestOnlyValuesThatNothingCanUseAreRemoved(t *testing.T) {
	s := newSite(t, marked)
	s.Ready("i1", password("one"))
	s.Finish("i1", s.Patch("i1", password("two")))
	s.Finish("i1", s.Patch("i1", brokertest.Named("renamed")))
	s.Contains(s.desired("i1"), long("two"))
	_, err := s.Broker.Instances.Rollback(t.Context(), "i1", broker.RepairOptions{})
	s.Must(err)
	s.Contains(s.desired("i1"), long("one"))
	s.Deploy("i1")

	s.Patch("i1", password("three")).Token()
	s.FailDeploy("i1")
	s.Finish("i1", s.Patch("i1", password("four")))
	s.keeps("four", "one")
	s.Finish("i1", s.Patch("i1", brokertest.Parameters(`{"size":2}`)))
	s.keeps("four")

	s.Ready("lost", password("five"))
	s.Recorded("lost")
	s.Remove(s.Templates, brokertest.RecordPath("lost"))
	s.Delete("i1").Token()
	s.Report("i1", completion.Succeeded, "")
	s.keeps("five")
}

func TestAChildsDeploymentKeepsItsParentsOldValues(t *testing.T) {
	s := newSite(t, marked)
	s.WithChildren(brokertest.OwnDeployment)
	s.Ready("parent", password("one"))
	s.Finish("child", s.PutChild("child", "parent"))
	for _, word := range []string{"two", "three"} {
		s.Finish("parent", s.Patch("parent", password(word)))
	}
	s.Recorded("parent")
	// Once a later value has been removed, the parent's have been looked at.
	s.Put("other", password("four")).Token()
	s.Delete("other").Token()
	s.Report("other", completion.Succeeded, "")
	s.keeps("one", "three", "two")
}

func TestWithCredHubDownNothingChanges(t *testing.T) {
	s := newSite(t, marked)
	s.Ready("i1", password("one"))
	s.Recorded("i1")
	before := s.Files()
	for _, match := range []string{"", "PUT"} {
		lift := s.director.Inject(simulator.Fault{At: simulator.CredHubRequest, Match: match, Status: http.StatusBadGateway})
		s.Put("i2", password("two")).Is(http.StatusServiceUnavailable)
		s.Patch("i1", password("two")).Is(http.StatusServiceUnavailable)
		lift()
	}
	s.Idle().Put("i2", password("two")).Is(http.StatusBadRequest, "no CredHub")
	if s.Files() != before {
		t.Error("git changed")
	}
	s.director.Inject(simulator.Fault{At: simulator.CredHubRequest, Drop: true})
	s.Delete("i1").Token()
}

func TestTheValueOfARequestThatGitNeverAnsweredIsRemovedOnlyOnceItCannotLand(t *testing.T) {
	s := newSite(t, marked)
	s.Ready("i1", password("one"))
	s.Recorded("i1")
	land := s.DelayPushes(func() {
		s.Put("i2", password("two")).Is(http.StatusServiceUnavailable)
		s.Patch("i1", password("three")).Is(http.StatusServiceUnavailable)
	})
	s.keeps("one")
	land()
	if s.Record("i2") != nil || !strings.Contains(s.desired("i1"), long("one")) {
		t.Error("a request has landed without its value")
	}
}

func TestMarkingAParameterMovesItAtTheNextDeploy(t *testing.T) {
	s := newSite(t, inClear)
	for _, id := range []string{"updated", "rolled-out"} {
		s.Ready(id, password("one"))
		s.Finish(id, s.Patch(id, password("two")))
	}
	s.Edit(brokertest.ServiceFile, inClear, "")
	s.Lacks(s.Get("updated").Is(http.StatusOK).Text, "password")
	s.Patch("updated", password("two")).Is(http.StatusOK)
	s.Release("1.1.0", "1.20")
	s.Finish("updated", s.Patch("updated", brokertest.Version("1.1.0")))
	_, err := s.Broker.Rollouts.Start(t.Context(), broker.RolloutRequest{Service: "db", Policy: record.RolloutPolicy{MaxInFlight: 1}})
	s.Must(err)
	s.Eventually("the rollout has reached it", func() bool { return s.Record("rolled-out").Desired.Version == "1.1.0" })
	s.Deploy("rolled-out")
	for _, id := range []string{"updated", "rolled-out"} {
		s.Contains(s.desired(id), long("two"))
		s.Lacks(s.Read(s.Templates, brokertest.RecordPath(id))+s.Vars(id)+s.Read(s.Secrets, s.Paths(id).Manifest), long("one"), long("two"))
	}
}

func TestCredentialsHaveTheSecret(t *testing.T) {
	s := newSite(t, marked)
	s.Edit(brokertest.ServiceFile, "credentials: {", `credentials: {uri: "db://admin:((parameters.password))@host", `)
	s.Ready("i1", password("a/b"))
	s.Bind("i1", "b1").Is(http.StatusCreated, "db://admin:"+long("a%2Fb")+"@host")
	s.Lacks(s.Objects(), "a/b-", "a%2Fb")
}

func TestTheNestedBrokerGetsTheSecret(t *testing.T) {
	n := brokertest.NewNesting(t, simulator.Options{}, "")
	n.Set(marked)
	n.WithChildren("parent: {services: [db]}\nsecret_parameters: [password]")
	n.Ready("i1", password("one"))
	n.Contains(n.Calls(http.MethodPut), long("one"))

	n.Inject(simulator.Fault{Match: "PUT", Status: http.StatusBadRequest, Reason: "the password hunter2 is too short"})
	token := n.PutChild("child", "i1", brokertest.Parameters(`{"parentReference":"i1","password":"hunter2"}`)).Token()
	n.Await("child", token, completion.Failed)
	n.Poll("child", token, completion.Failed, "is too short")
	n.Contains(n.Calls(http.MethodPut), "hunter2")
	n.Lacks(n.Objects()+n.Log.String(), long("one"), "hunter2")
}

func TestWhatANestedBrokerSaysHasNoSecret(t *testing.T) {
	n := brokertest.NewNesting(t, simulator.Options{}, "")
	n.Set(marked)
	n.WithChildren("parent: {services: [db], scope: any}")
	n.Ready("i1", password("one"))
	n.Inject(simulator.Fault{Match: "PUT", Status: http.StatusBadRequest, Reason: "cannot reach db://admin:" + long("one") + "@host"})
	token := n.PutChild("child", "i1", `"organization_guid":"o2"`).Token()
	n.Await("child", token, completion.Failed)
	for _, text := range []string{n.PollNow("child", token).Text, n.Objects(), n.Bind("i1", "b1").Text} {
		n.Lacks(text, long("one"))
		n.Contains(text, "db://admin:[parameter]@host")
	}
}

func TestNoTextOfAParentOrAChildHasASecretOfEither(t *testing.T) {
	s := newSite(t, marked)
	s.WithChildren(brokertest.OwnDeployment)
	s.Ready("parent", password("one"))
	s.Finish("child", s.PutChild("child", "parent"))
	s.director.SetCredential("/simulator/d_parent/admin_password", "password", "generated-1")
	s.director.SetCredential("/simulator/d_child/admin_password", "password", "generated-2")
	for _, id := range []string{"child", "parent"} {
		secrets, err := s.Broker.SecretsOf(t.Context(), s.Record(id), nil)
		s.Must(err)
		s.Contains(secrets.Apply("it printed generated-1 generated-2 "+long("one")), "it printed [secret] [secret] [parameter]")
	}
}

func TestAListKeepsTheSecretsThatAnUpdateOmits(t *testing.T) {
	s := newSite(t, marked)
	s.Declare("users")
	users := func(list string) string { return brokertest.Parameters(`{"users":[` + list + `]}`) }
	s.Ready("i1", users(`{"name":"ann","pin":"PIN-1"},{"name":"bob","pin":"PIN-2"}`))
	s.Patch("i1", brokertest.Parameters(s.Get("i1").Field("parameters"))).Is(http.StatusOK)
	s.Contains(s.Patch("i1", users(`{"name":"anne"},{"name":"bob"}`)).Is(http.StatusBadRequest).Text, "parameters.users[0]")
	s.Finish("i1", s.Patch("i1", users(`{"name":"bob"},{"name":"eve","pin":"PIN-3"}`)))
	s.Contains(s.desired("i1"), `[{"name":"bob","pin":"PIN-2"},{"name":"eve","pin":"PIN-3"}]`)
	s.Finish("i1", s.Patch("i1", users(`{"name":"bob"},{"name":"eve"},{"name":"guest"}`)))
	s.Contains(s.desired("i1"), `{"name":"eve","pin":"PIN-3"},{"name":"guest"}]`)
}

func TestAValueIsKnownAfterItsParameterIsNoLongerSecret(t *testing.T) {
	s := newSite(t, marked, "parameter_rules: {password: immutable}")
	s.Ready("i1", password("one"))
	s.Edit(brokertest.ServiceFile, marked, inClear)
	s.Put("i1", password("one")).Is(http.StatusOK)
	s.Patch("i1", password("one")).Is(http.StatusOK)
}

func TestALostSecretThatIsImmutableCanBeSentAgain(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Set(marked)
	w.Set("parameter_rules: {password: immutable}")
	d := w.Simulate(simulator.Options{})
	s := site{w.Idle(brokertest.WithCredHub(d)), d} // so that only the secrets repository has the create's success
	s.Ready("i1", password("one"))
	s.director.DeleteCredential(s.director.CredentialNames()[0])
	s.Finish("i1", s.Patch("i1", password("one")))
	s.Contains(s.desired("i1"), long("one"))
	s.Patch("i1", password("two")).Is(http.StatusBadRequest)
}

func TestDoctorFindsALostSecretUntilItIsSentAgain(t *testing.T) {
	s := newSite(t, marked)
	findings := func() string {
		found, err := s.Broker.Doctor.ExamineBindings(t.Context())
		s.Must(err)
		return fmt.Sprint(found)
	}
	s.Ready("i1", password("one"))
	path := s.director.CredentialNames()[0]
	s.director.DeleteCredential(path)
	s.Contains(findings(), path, "parameters.password", "send it again")
	s.Finish("i1", s.Patch("i1", password("two")))
	if found := findings(); found != "[]" {
		t.Errorf("doctor still finds %s", found)
	}
}

func TestAValueIsKeptThoughARestoreTakesItsRequestBeforeTheSweep(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Set(marked)
	d := w.Simulate(simulator.Options{})
	s := site{w.Idle(brokertest.WithCredHub(d)), d}
	s.Ready("i1", password("one"))
	before := w.Tip(w.Templates).Commit()
	s.Patch("i1", password("two")).Token()
	w.Git("templates.git", "update-ref", "refs/heads/main", before)
	// The same sweep finds that this request has failed.
	lift := w.Refuse(brokertest.PushesTo(brokertest.TemplatesRepo))
	s.Put("i2", password("three")).Is(http.StatusServiceUnavailable)
	lift()
	s.Run()
	s.Eventually("the sweep", func() bool { return !strings.Contains(fmt.Sprint(s.stored()), long("three")) })
	s.Ready("i3") // time for its other deletes to end
	s.Contains(fmt.Sprint(s.stored()), long("one"), long("two"))
}

func TestAValueIsRemovedThoughNoRecordHasASecretAnyMore(t *testing.T) {
	s := newSite(t, marked)
	s.Put("i1", password("one")).Token()
	s.FailDeploy("i1")
	s.Report("i1", completion.Failed, "no")
	s.Sync()
	s.Finish("i1", s.Put("i1"))
	s.Recorded("i1")
	s.Delete("i1").Token()
	s.Eventually("cleared", func() bool { s.Sync(); return s.Record("i1").Deletion.Cleared })
	s.Report("i1", completion.Succeeded, "")
	s.Eventually("gone", func() bool { s.Sync(); return !s.Record("i1").Deletion.Gone.IsZero() })
	s.World.Replica(brokertest.WithCredHub(s.director)).Sync()
	s.Eventually("CredHub is empty", func() bool { return len(s.stored()) == 0 })
}
