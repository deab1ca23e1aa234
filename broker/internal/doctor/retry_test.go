package doctor_test

import (
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func TestABadVersionIsNotAdvisedAgain(t *testing.T) {
	t.Parallel()
	for name, follow := range map[string]func(follower){
		"the model is fixed": func(f follower) {
			f.FailDeploy("i1")
			f.reads(firstPage, "raise the service's version")
			f.Edit(brokertest.ServiceFile, "version: 1.1.0", "version: 1.1.1")
			f.Lacks(f.reads(firstPage), "`epoq redeploy")
			f.follows(firstPage, "epoq upgrade i1")
		},
		"the version is withdrawn": func(f follower) {
			f.FailDeploy("i1")
			f.Edit(brokertest.ServiceFile, "version: 1.1.0", "version: 1.0.0")
			f.Edit(brokertest.ModelFile, "1.11", "1.10")
			f.Lacks(f.reads(firstPage), "`epoq redeploy", "`epoq upgrade")
			f.follows(firstPage, "epoq rollback i1")
		},
		"a failure is rolled back": func(f follower) {
			f.FailDeploy("i1")
			f.rollsBackAndUpgradesOnceFixed()
		},
		"a success is rolled back": func(f follower) {
			f.Deploy("i1")
			f.rollsBackAndUpgradesOnceFixed()
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFollower(t)
			f.Ready("i1")
			f.beginUpgrade()
			follow(f)
			f.deploys()
			f.Lacks(f.Desired("i1"), "1.1.0")
		})
	}
}

func (f follower) rollsBackAndUpgradesOnceFixed() {
	f.Must(f.run(strings.Fields("epoq rollback i1")))
	f.Deploy("i1")
	f.Lacks(f.reads(firstPage, "rolled back from version 1.1.0", "from 1.0.0 to 1.1.0"), "`epoq upgrade")
	f.Edit(brokertest.ServiceFile, "version: 1.1.0", "version: 1.1.1")
	f.follows(firstPage, "epoq upgrade i1")
}

func TestARollbackOfAParameterKeepsNoUpgradeBack(t *testing.T) {
	f := newFollower(t)
	f.Ready("i1")
	f.resize()
	f.FailDeploy("i1")
	f.follows(firstPage, "epoq rollback i1")
	f.Deploy("i1")
	f.Release("1.1.0", "1.11")
	f.follows(firstPage, "epoq upgrade i1")
}

func TestAnOverrideThatMayHaveCausedAFailureIsNamed(t *testing.T) {
	f := newFollower(t)
	const tag = `- {type: replace, path: "/tags?/team", value: a}`
	f.Ready("i1")
	f.Write(f.Templates, "overrides/i1/good-operators.yml", tag)
	f.follows(firstPage, "epoq redeploy i1")
	f.deploys()
	f.Write(f.Templates, "overrides/i1/bad-operators.yml", strings.Replace(tag, "team", "bad", 1))
	f.follows(firstPage, "epoq redeploy i1")
	f.FailDeploy("i1")
	f.reads(firstPage, "It may be in bad-operators.yml, under overrides/i1", "and so does a rollback")
	f.Remove(f.Templates, "overrides/i1/bad-operators.yml")
	f.Lacks(f.reads(firstPage), "It may be in")
	f.follows(firstPage, "epoq redeploy i1")
	f.deploys()
}

func newSite(t *testing.T) *site {
	s := &site{follower: newFollower(t)}
	s.connect()
	s.Put("i1", brokertest.Parameters(`{"size":5}`)).Token()
	s.Must(s.works())
	return s
}

// The tests of cmd/epoq follow it through the director's own restart.
func TestAdviceAfterFailedScriptsStartsWithARestart(t *testing.T) {
	s := newSite(t)
	const restart = "Before a redeploy, run `bosh -d d_i1 restart`"
	s.director.Inject(simulator.Fault{At: simulator.Deploy, Times: 1, Reason: "1 of 1 pre-start scripts failed."})
	s.resizeTo(6)
	s.FailsWith(s.works(), "i1")
	s.Lacks(s.reads(firstPage), restart)

	s.director.Inject(simulator.Fault{At: simulator.PostDeploy, Times: 1, Reason: "1 of 1 post-deploy scripts failed."})
	s.follows(firstPage, "epoq redeploy i1")
	s.FailsWith(s.works(), "i1")
	s.reads(firstPage, restart)
}

func TestAdviceOnKeepingAChangeByHandGoesAllTheWay(t *testing.T) {
	s := newSite(t)
	s.deploysByHand("instance_groups:", "tags: {team: a}\ninstance_groups:")
	s.resizeTo(7)
	s.FailsWith(s.works(), "i1")
	s.reads("/ui/", "If you keep a change in an override instead")
	s.overrides(`- {type: replace, path: "/tags?/team", value: a}`)
	s.follows(firstPage, "epoq redeploy i1")
	s.Must(s.works())
	s.isDone()
	s.Contains(s.director.Manifest("d_i1"), "team: a")
}
