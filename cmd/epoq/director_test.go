// This is the suite for a director. `make test` runs it on the simulator, whatever the environment
// says, and `make test-director` on a real one. It needs Go, git and these variables:
//
//	BOSH_ENVIRONMENT                      the director's URL, not an alias
//	BOSH_CA_CERT                          its CA, as text or a file
//	BOSH_CLIENT, BOSH_CLIENT_SECRET       an admin
//	EPOQ_TEST_STEMCELL                    the operating system of an uploaded stemcell, such as ubuntu-jammy
//	EPOQ_TEST_NETWORK, EPOQ_TEST_VM_TYPE  names in the cloud config
//	EPOQ_TEST_AZ                          a zone, if the cloud config has any
//
// The others are optional. A case that needs one is skipped without it, and says so:
//
//	EPOQ_TEST_OTHER_AZ                         a second zone of that network
//	EPOQ_TEST_ZONELESS_NETWORK                 a network whose subnets are in no zone
//	EPOQ_TEST_ADD_CONFIGS                      "yes" lets it add named cloud configs with disk types; it changes no other
//	EPOQ_TEST_CREDHUB                          CredHub's URL; BOSH_CLIENT must read and write there, and BOSH_CA_CERT have its CA
//	EPOQ_TEST_LISTEN                           a host:port of this machine that the director can reach, for uploads by URL
//	EPOQ_TEST_READER, EPOQ_TEST_READER_SECRET  a UAA client with only bosh.read
//	EPOQ_TEST_TEAM, EPOQ_TEST_TEAM_SECRET      a UAA client with only bosh.teams.<team>.admin
//
// PARALLEL=2 cases run at once. Each needs two of the director's workers, and up to three machines and
// two disks of 1 or 2 GB, besides compilation. CASES=errands chooses cases by a regular expression.
//
// The suite makes a release, deployments and configs, whose names start with "epoq-test-" and eight random
// characters, which it prints. It deletes them and their disks, also after a failure or Ctrl-C, which takes
// a while. Variables stay in CredHub under those deployments' names, because a director cannot delete them.
//
// No data is written or read back. A disk counts as copied if the task's debug log has the agent's migrate_disk
// call from the old disk to the new one, and otherwise as empty. So the director's log_level must be debug, its default.
//
// It does not cover an upload or a change of stemcell that succeeds. Nor does it cover a process that fails to
// start, or a named disk that becomes the usual one, which the agent's dummy mode cannot show.
//
// It passes on director 283.1.6 (cloudfoundry/bosh at 96f9135, Ruby 4.0.6), in about 8 minutes with PARALLEL=3.
// That is with the dummy CPI and agent, and so no IaaS; config-server behind a proxy in place of CredHub;
// stand-ins for UAA and nginx; some gems older than the director's lock file; and no short-lived NATS credentials.

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// It is a flag, so that no variable in the environment of `make test` can reach a director.
var realDirector = flag.Bool("director", false, "run TestDirector against the director in BOSH_ENVIRONMENT, and not the simulator")

// TestDirector checks what Epoq relies on in a director, and then Epoq on that director.
func TestDirector(t *testing.T) {
	if !*realDirector {
		t.Parallel()
	}
	s := newSuite(t)
	for n, c := range []struct {
		name string
		run  func(*trial)
	}{
		{"failures", failuresAreToldAsFarAsTheyGot},
		{"unreachable machines", unreachableMachinesStopAChange},
		{"changes by hand", onlyAChangeByHandIsDrift},
		{"failed deploy by hand", aDeployByHandThatFailsHalfWayIsDrift},
		{"lifecycle", anInstanceLivesAndDies},
		{"errands that skip a machine", anErrandThatSkipsAMachineFails},
		{"failed post-deploy script", aFailedScriptIsNotForgotten},
		{"crash and cancel", workOutlivesItsWorker},
		{"a plan that would empty a disk", aNamedDiskOutlivesALargerPlan},
		{"a variable that would empty a disk", aZoneInAVariableStopsTheDeploy},
		{"upload by the pipeline", thePipelineUploadsWhatIsMissing},
		{"identity", theDirectorSaysWhoItIs},
		{"scopes", aMissingScopeIsNamed},
		{"refusals", whatIsMissingOrMalformedIsRefused},
		{"deploys", deploysAreTasksThatCanBeFoundAgain},
		{"failed first deploy", aFailedFirstDeployLeavesADeployment},
		{"locks and cancelling", oneTaskRunsAtATimeUntilItIsCancelled},
		{"errands", errandsReportEachInstance},
		{"ignored and stopped", aDeployPassesOverIgnoredAndStoppedInstances},
		{"variables", variablesKeepTheirVersions},
		{"variables of a dry run", aDryRunAddsVersionsThatNoMachineHas},
		{"scopes of variables", onlyAnAdminListsVariables},
		{"certificates", onlyConvergeIssuesACertificateAgain},
		{"uploads", uploadsAreChecked},
		{"usual disk", theUsualDiskIsCopied},
		{"named disks", aNamedDiskIsNeverCopied},
		{"edited disk type", anEditedDiskTypeReachesTheNextDeploy},
		{"first zones", firstZonesNeedMigratedFrom},
		{"other zones", aDiskStaysInItsZone},
		{"zone in a variable", aVariableCanMoveAnInstance},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(s.newTrial(t, fmt.Sprintf("%s%02d", s.prefix, n))) })
	}
}

// A target is a director, and what the suite may use on it.
type target struct {
	director.Options
	os, network, vmType string
	// The rest may be empty, and then some cases are skipped.
	zone, otherZone string
	zonelessNetwork string
	listen          string // an address of this machine that the director can reach
	credHub         string // its URL; it takes the admin's token
	mayAddConfigs   bool
	reader, team    login
}

// A login is a UAA client with one scope.
type login struct{ client, secret string }

// targetIn reads a target from the environment. It has no defaults.
func targetIn(getenv func(string) string) (target, error) {
	var missing []string
	required := func(name string) string {
		if getenv(name) == "" {
			missing = append(missing, name)
		}
		return getenv(name)
	}
	to := target{
		Options: director.Options{URL: required("BOSH_ENVIRONMENT"), Client: required("BOSH_CLIENT"), ClientSecret: required("BOSH_CLIENT_SECRET"), CACert: required("BOSH_CA_CERT")},
		os:      required("EPOQ_TEST_STEMCELL"), network: required("EPOQ_TEST_NETWORK"), vmType: required("EPOQ_TEST_VM_TYPE"),
		zone: getenv("EPOQ_TEST_AZ"), otherZone: getenv("EPOQ_TEST_OTHER_AZ"), zonelessNetwork: getenv("EPOQ_TEST_ZONELESS_NETWORK"),
		listen: getenv("EPOQ_TEST_LISTEN"), credHub: getenv("EPOQ_TEST_CREDHUB"), mayAddConfigs: getenv("EPOQ_TEST_ADD_CONFIGS") == "yes",
		reader: login{getenv("EPOQ_TEST_READER"), getenv("EPOQ_TEST_READER_SECRET")},
		team:   login{getenv("EPOQ_TEST_TEAM"), getenv("EPOQ_TEST_TEAM_SECRET")},
	}
	if len(missing) > 0 {
		return target{}, fmt.Errorf("no director was contacted: set %s, as the head of cmd/epoq/director_test.go describes", strings.Join(missing, ", "))
	}
	if !strings.ContainsAny(to.URL, ".:") {
		return target{}, errors.New("no director was contacted: BOSH_ENVIRONMENT looks like an alias of the bosh CLI; give the director's URL")
	}
	if !strings.Contains(to.CACert, "-----BEGIN") {
		pem, err := os.ReadFile(to.CACert)
		if err != nil {
			return target{}, fmt.Errorf("BOSH_CA_CERT is neither a certificate nor a file: %w", err)
		}
		to.CACert = string(pem)
	}
	if answer := getenv("EPOQ_TEST_ADD_CONFIGS"); answer != "" && !to.mayAddConfigs {
		return target{}, fmt.Errorf("no director was contacted: EPOQ_TEST_ADD_CONFIGS is %q; set it to yes, or leave it out", answer)
	}
	return to, nil
}

// A suite is what the cases of one run share.
type suite struct {
	target
	ctx       context.Context // ends at an interrupt
	patience  time.Duration   // for any one wait
	prefix    string          // is the release's name, and starts that of each deployment
	stemcell  director.Stemcell
	client    *director.Client
	operator  operator
	downloads string              // the URL under which the director finds the release, or empty
	sim       *simulator.Director // nil on a real director
}

func newSuite(t *testing.T) *suite {
	must := (&installation{t: t}).must
	s := &suite{ctx: context.Background(), patience: 90 * time.Second, prefix: "epoq-test-" + strings.ToLower(rand.Text()[:8])}
	var err error
	if *realDirector {
		s.target, err = targetIn(os.Getenv)
		must(err)
		var stop func()
		s.ctx, stop = signal.NotifyContext(s.ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		t.Cleanup(stop)
		s.patience = 30 * time.Minute
		s.serveRelease(t)
	} else {
		s.listen = "127.0.0.1:0"
		s.serveRelease(t)
		s.simulate(t)
	}
	s.client, err = director.New(s.Options)
	must(err)
	stemcells, err := s.client.Stemcells(s.ctx)
	must(err)
	n := slices.IndexFunc(stemcells, func(stemcell director.Stemcell) bool { return stemcell.OS == s.os })
	if n < 0 {
		t.Fatalf("EPOQ_TEST_STEMCELL is %q, and the director has no stemcell of that operating system: %v", s.os, stemcells)
	}
	s.stemcell = stemcells[n]
	s.operator, err = newOperator(s.Options)
	must(err)
	info, err := s.operator.Info()
	must(err)
	t.Logf("director %s, version %s, CPI %s; the name of all that is made starts with %s", info.Name, info.Version, info.CPI, s.prefix)

	t.Cleanup(func() {
		if err := errors.Join(s.operator.removeDeployments(s.prefix, s.patience), s.operator.removeRelease(s.prefix)); err != nil {
			t.Errorf("the director may still have deployments, disks or a release named %s...: %v", s.prefix, err)
		}
	})
	for _, version := range []string{"1.0", "2.0"} {
		must(s.operator.uploadRelease(t.TempDir(), releaseTarball(s.prefix, version)))
	}
	return s
}

// simulate makes a simulator the target.
func (s *suite) simulate(t *testing.T) {
	s.os, s.network, s.vmType = "ubuntu-jammy", "default", "small"
	s.zone, s.otherZone, s.zonelessNetwork = "z1", "z2", "zoneless"
	sim, err := simulator.Start(simulator.Options{
		UAA: true, Workers: 8, Networks: []string{s.network, s.zonelessNetwork}, VMTypes: []string{s.vmType},
		Stemcells: []simulator.Stemcell{{Name: "jammy", OS: s.os, Version: "1.720"}},
		Tarballs:  s.tarballs(),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(sim.Close)
	s.sim, s.credHub, s.mayAddConfigs = sim, sim.CredHubURL(), true
	s.Options = director.Options{URL: sim.URL(), CACert: sim.CACert(), Client: sim.Client(), ClientSecret: sim.ClientSecret()}
	s.reader = login{sim.Client(), sim.ClientSecret()}
	s.team = s.reader
}

// A trial is one case of the suite. It has a directory, and deployments whose names start with its own.
type trial struct {
	*suite
	*installation
	name       string
	deployment string
	broker     *process
}

func (s *suite) newTrial(t *testing.T, name string) *trial {
	c := &trial{suite: s, installation: newDirectory(t), name: name, deployment: name + "_a"}
	c.installation.patience, c.interrupted = s.patience, s.ctx.Done()
	if s.ctx.Err() != nil {
		t.Fatal("interrupted")
	}
	t.Cleanup(func() {
		if err := s.operator.removeDeployments(name, s.patience); err != nil {
			t.Error(err)
		}
	})
	return c
}

// requires skips the case unless the environment gives what it needs.
func (c *trial) requires(given bool, need string) {
	c.t.Helper()
	if !given {
		c.t.Skip("it needs " + need)
	}
}

// withLogins prepares a case that calls as. A simulator has one client, so such a case gets its own.
func (c *trial) withLogins() {
	if c.sim != nil {
		c.suite = newSuite(c.t)
		c.name, c.deployment = c.prefix, c.prefix+"_a"
	}
	c.requires(c.reader.client != "", "a UAA client with only bosh.read: set EPOQ_TEST_READER and EPOQ_TEST_READER_SECRET")
}

// as acts with a login, which has one scope. Only the simulator is told which.
func (c *trial) as(who login, scope string, act func(*director.Client)) {
	c.t.Helper()
	client, err := director.New(director.Options{URL: c.URL, CACert: c.CACert, Client: who.client, ClientSecret: who.secret})
	c.must(err)
	if c.sim != nil {
		c.sim.SetScopes(scope)
		defer c.sim.SetScopes("bosh.admin")
	}
	act(client)
}

// scripts tells the simulator, which runs no job, what the release's scripts do with the
// properties that the case is about to deploy. The result ends that. A real director is told nothing.
func (c *trial) scripts(fault simulator.Fault) (end func()) {
	if c.sim == nil || fault.At == "" {
		return func() {}
	}
	fault.Deployment = c.deployment
	end = c.sim.Inject(fault)
	c.t.Cleanup(end)
	return end
}

func TestTheDirectorSuiteGuessesNothing(t *testing.T) {
	t.Parallel()
	whole := map[string]string{
		"BOSH_ENVIRONMENT": "https://127.0.0.1:25555", "BOSH_CLIENT": "a", "BOSH_CLIENT_SECRET": "b", "BOSH_CA_CERT": "-----BEGIN CERTIFICATE-----",
		"EPOQ_TEST_STEMCELL": "c", "EPOQ_TEST_NETWORK": "d", "EPOQ_TEST_VM_TYPE": "e",
	}
	with := func(changed, value string) error {
		_, err := targetIn(func(name string) string {
			if name == changed {
				return value
			}
			return whole[name]
		})
		return err
	}
	if err := with("", ""); err != nil {
		t.Fatal(err)
	}
	for name := range whole {
		if err := with(name, ""); err == nil || !strings.Contains(err.Error(), "set "+name+",") {
			t.Errorf("without %s: %v", name, err)
		}
	}
	if err := with("BOSH_ENVIRONMENT", "production"); err == nil {
		t.Error("an alias was taken for a host")
	}
	if err := with("EPOQ_TEST_ADD_CONFIGS", "false"); err == nil {
		t.Error("a word other than yes was taken for an answer")
	}
}
