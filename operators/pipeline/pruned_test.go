package pipeline

import (
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates/record"
)

const modelWithDisk = model + "  persistent_disk: 100\n"

func (s *site) growDiskByHand() {
	s.must(s.sim.FailDeploy("r_a", strings.Replace(s.sim.Manifest("r_a"), "persistent_disk: 100", "persistent_disk: 900", 1)))
}

// forgetDisks leaves the report as an earlier release wrote it.
func (s *site) forgetDisks() {
	report := s.actual("a").Report
	report.Disks = ""
	data, err := report.Encode()
	s.must(err)
	s.write(s.secrets, s.reader.Paths("r_a").Report, string(data))
}

func (s *site) doctorFinds(kinds ...string) {
	s.Helper()
	findings, err := s.worker().checks.Compare(s.Context())
	s.must(err)
	var found []string
	for _, f := range findings {
		found = append(found, string(f.Kind))
	}
	s.equal("findings", found, kinds)
}

func TestDoctorAndTheCheckAgreeOnADeployByHandThatFailed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		happen func(*site)
		detail string
	}{
		"its task is there":  {(*site).growDiskByHand, "That was task 2"},
		"its task is pruned": {func(s *site) { s.growDiskByHand(); s.sim.PruneTasks(0) }, "disks are not those"},
		"no disks are noted": {func(s *site) { s.forgetDisks(); s.growDiskByHand(); s.sim.PruneTasks(0) }, "is not running"},
		"it was seen, and changed no disk's id": {func(s *site) {
			s.failByHand(simulator.Deploy)
			s.update("a")
			s.failsWith(completion.Drift)
			s.sim.PruneTasks(0)
		}, "failed among the machines"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.write(s.templates, modelPath, modelWithDisk)
			s.deployed("a")
			c.happen(s)
			s.doctorFinds("drift")
			s.update("a")
			s.failsWith(completion.Drift, c.detail, "--overwrite-drift --force")
			s.doctorFinds("drift")
			s.overwriteDrift()
			s.failsWith(completion.Drift, "may shrink a disk that it has grown, or take back a release that it has brought.")
			s.overwriteDrift()
			s.amend("a", func(r *record.Record) { r.Operations[len(r.Operations)-1].Allow.Destructive = true })
			s.must(s.once())
			s.sim.PruneTasks(0)
			s.doctorFinds()
		})
	}
}

func TestPrunedTasksStopNoInstanceThatGitAccountsFor(t *testing.T) {
	t.Parallel()
	for name, happen := range map[string]func(*site){
		"it is healthy":      func(*site) {},
		"no disks are noted": (*site).forgetDisks,
		"its own deploy has grown a disk and failed": func(s *site) {
			s.write(s.templates, modelPath, model+"  persistent_disk: 900\n")
			s.sim.Inject(simulator.Fault{At: simulator.StartJobs, Times: 1, Reason: "not running"})
			s.update("a")
			s.failsWith("")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.write(s.templates, modelPath, modelWithDisk)
			s.deployed("a")
			happen(s)
			s.sim.PruneTasks(0)
			s.doctorFinds()
			s.update("a")
			s.must(s.once())
		})
	}
}

func TestScriptsThatFailedStillCountOnceTheirTaskIsPruned(t *testing.T) {
	s := newSite(t)
	s.deployed("a")
	s.sim.Inject(simulator.Fault{At: simulator.PostDeploy, Times: 1, Reason: "script failed"})
	s.update("a")
	s.failsWith("")
	s.sim.PruneTasks(0)
	for range 2 {
		s.update("a")
		s.failsWith("", "bosh -d r_a restart")
	}
	_, err := s.worker().director.Recreate(t.Context(), "by-hand", []byte(s.sim.Manifest("r_a")))
	s.must(err)
	s.await("the scripts have run", func() bool { return s.sim.Tasks()[4].State == "done" })
	s.update("a")
	s.must(s.once())
}
