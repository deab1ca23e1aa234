package doctor_test

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/operators/pipeline"
)

// A site is a follower with the built-in pipeline and a simulated director.
type site struct {
	follower
	director *simulator.Director
	client   *director.Client
	pipeline *pipeline.Pipeline
	deployer broker.Deployer
}

// connect gives the pipeline a new and empty director.
func (s *site) connect() {
	s.director = s.Simulate(simulator.Options{UAA: true})
	client, err := director.New(director.Options{URL: s.director.URL(), CACert: s.director.CACert(), Client: s.director.Client(), ClientSecret: s.director.ClientSecret()})
	s.Must(err)
	s.client = client
	s.pipeline = pipeline.New(pipeline.Options{Templates: s.Templates, Secrets: s.Secrets, Reader: s.Reader, Director: client, Redactor: s.Broker, Deployer: s.deployer})
}

// works lets the pipeline and the broker do all that is due, and returns the pipeline's failures.
func (s *site) works() error {
	err := s.pipeline.Once(s.T.Context())
	finishesAll(s.Replica)
	return err
}

func (s *site) deploysByHand(pairs ...string) {
	s.Must(s.director.SetManifest("d_i1", strings.NewReplacer(pairs...).Replace(s.director.Manifest("d_i1"))))
}

func (s *site) overrides(ops string) {
	s.Write(s.Templates, "overrides/i1/edit-operators.yml", ops)
}

// findings returns what doctor says of a deployment, by git and by the director.
func (s *site) findings() (found []assess.Finding) {
	inGit, err := s.Broker.Doctor.Examine(s.T.Context(), 0)
	s.Must(err)
	onDirector, err := s.pipeline.Checker().Compare(s.T.Context())
	s.Must(err)
	for _, f := range inGit {
		found = append(found, f.Finding)
	}
	return slices.DeleteFunc(append(onDirector, found...), func(f assess.Finding) bool {
		return f.Deployment == "d_bystander" && s.director.Manifest("d_bystander") == ""
	})
}

func (s *site) data() (contents []string) {
	for _, disk := range s.director.Disks("d_i1") {
		contents = append(contents, disk.Content)
	}
	return contents
}

// An accident takes i1 into a condition that only the director shows.
type accident struct {
	kind assess.Kind
	// atRest says that doctor finds it with no deploy. Otherwise the next deploy does.
	atRest, atDeploy bool
	// warning is what the advice must say, if following it costs the data.
	warning string
	// cause returns what the advice says to do by hand, or nil.
	cause func(s *site) (byHand func())
}

var accidents = map[string]accident{
	"a property is changed": {assess.Kind(completion.Drift), true, true, "", func(s *site) func() {
		s.deploysByHand("disk: 5G", "disk: 6G")
		return nil
	}},
	"a disk is grown": {assess.Kind(completion.Drift), true, true, "", func(s *site) func() {
		s.deploysByHand("persistent_disk: 100", "persistent_disk: 200")
		return nil
	}},
	"a deploy by hand fails": {assess.Kind(completion.Drift), true, true, "", func(s *site) func() {
		s.Must(s.director.FailDeploy("d_i1", strings.Replace(s.director.Manifest("d_i1"), "disk: 5G", "disk: 6G", 1)))
		return nil
	}},
	"a deploy by hand grows a disk and fails, after a change by hand": {assess.Kind(completion.Drift), true, false, "", func(s *site) func() {
		s.deploysByHand("disk: 5G", "disk: 6G")
		s.Must(s.director.FailDeploy("d_i1", strings.Replace(s.director.Manifest("d_i1"), "persistent_disk: 100", "persistent_disk: 200", 1)))
		return nil
	}},
	"the deployment is lost": {assess.Kind(completion.MissingDeployment), true, true, "empty disks", func(s *site) func() {
		s.Must(s.director.Remove("d_i1"))
		return nil
	}},
	"the director is replaced": {assess.Kind(completion.OtherDirector), true, true, "empty disks", func(s *site) func() {
		s.connect()
		return nil
	}},
	"a machine is ignored": {assess.Kind(completion.IgnoredInstances), true, true, "", func(s *site) func() {
		s.Must(s.director.Ignore("d_i1", "db", true))
		return func() { s.Must(s.director.Ignore("d_i1", "db", false)) }
	}},
	"a machine is stopped": {assess.Kind(completion.StoppedInstances), true, true, "", func(s *site) func() {
		s.Must(s.director.Stop("d_i1", "db", true))
		return func() { s.Must(s.director.Stop("d_i1", "db", false)) }
	}},
	"the client loses a scope": {assess.Kind(completion.MissingScope), false, true, "", func(s *site) func() {
		s.director.SetScopes("bosh.read")
		s.director.RevokeTokens()
		return func() {
			s.director.SetScopes("bosh.admin")
			s.director.RevokeTokens()
		}
	}},
	"a variable gets other options": {assess.Kind(completion.StaleVariable), false, true, "", func(s *site) func() {
		s.overrides(`- {type: replace, path: "/variables/name=admin_password/options?/length", value: 64}`)
		return nil
	}},
	"a disk type shrinks": {assess.Kind(completion.DestructiveChange), false, true, "", func(s *site) func() {
		s.director.SetDiskType("roomy", 8192)
		s.overrides("- {type: remove, path: /instance_groups/0/persistent_disk}\n- {type: replace, path: \"/instance_groups/0/persistent_disk_type?\", value: roomy}")
		s.Must(s.run([]string{"epoq", "redeploy", "i1", "--force"}))
		s.Must(s.works())
		s.director.SetDiskType("roomy", 2048)
		return nil
	}},
	"an earlier manifest is deployed": {assess.Marker, true, false, "", func(s *site) func() {
		earlier := s.director.Manifest("d_i1")
		s.resizeTo(6)
		s.Must(s.works())
		s.Must(s.director.SetManifest("d_i1", earlier))
		return nil
	}},
	"another's manifest is deployed": {assess.Foreign, true, false, "", func(s *site) func() {
		ours := s.director.Manifest("d_i1")
		s.deploysByHand("instance_id: i1", "instance_id: other")
		return func() { s.Must(s.director.SetManifest("d_i1", ours)) }
	}},
}

var commandOfI1 = regexp.MustCompile("`(epoq \\w+ i1[^`]*)`")

func TestAnyRemedyForTheDirectorEndsItsConditionAndKeepsTheData(t *testing.T) {
	t.Parallel()
	for name, a := range accidents {
		for when, applies := range map[string]bool{"at rest": a.atRest, "at a deploy": a.atDeploy} {
			if applies {
				t.Run(name+", "+when, func(t *testing.T) { followAccident(t, a, when == "at a deploy") })
			}
		}
	}
}

func followAccident(t *testing.T, a accident, deploys bool) {
	s := &site{follower: newFollower(t)}
	s.Edit(brokertest.ModelFile, "  stemcell: default\n", "  stemcell: default\n  persistent_disk: 100\n")
	s.connect()
	for _, id := range []string{"i1", "bystander"} {
		s.Put(id, brokertest.Parameters(`{"size":5}`)).Token()
	}
	s.Must(s.works())
	first, data, bystander := s.director, s.data(), s.director.Manifest("d_bystander")

	byHand := a.cause(s)
	if deploys {
		s.resizeTo(7)
		s.FailsWith(s.works(), "i1")
	}
	found := s.findings()
	at := slices.IndexFunc(found, func(f assess.Finding) bool { return f.Kind == a.kind })
	if at < 0 {
		t.Fatalf("doctor finds no %s, but %v", a.kind, found)
	}
	advice := found[at].String()
	if byHand != nil {
		byHand()
	}
	if command := commandOfI1.FindStringSubmatch(advice); command != nil {
		s.Must(s.run(strings.Fields(command[1])))
	}
	s.Must(s.works())

	if found := s.findings(); len(found) > 0 {
		t.Fatalf("after %q, doctor finds %v", advice, found)
	}
	s.Get("i1").Is(http.StatusOK)
	s.resizeTo(8)
	s.Must(s.works())
	if diff := cmp.Diff(data, s.data()); len(data) == 0 || diff != "" && (a.warning == "" || !strings.Contains(advice, a.warning)) {
		t.Errorf("the advice %q has cost the data (-before +after):\n%s", advice, diff)
	}
	if first.Manifest("d_bystander") != bystander {
		t.Error("another instance has changed")
	}
}
