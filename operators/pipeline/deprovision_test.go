package pipeline

import (
	"testing"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestADeploymentStaysUntilTheBrokerHasDeprovisioned(t *testing.T) {
	s := newSite(t)
	s.deployed("a", func(r *record.Record) { r.Settings.Errands.PreDelete = []string{"backup"} })
	epoq := s.delete("a", succeeded, func(r *record.Record) { lastOf(r).Nested, r.Settings.Timeout = true, record.Duration(time.Millisecond) })
	s.contains("error", s.once(), "never told to let it go")
	s.wantTasks("deploy done", "errand backup done")
	s.equal("the step", s.actual("a").Report.Says(epoq, completion.Failed) && s.actual("a").Report.Step == completion.DeleteStep, true)
}
