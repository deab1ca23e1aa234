package pipeline

import (
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestCompare(t *testing.T) {
	s := newSite(t)
	var records []*record.Record
	for _, id := range []string{"fine", "missing", "marker", "foreign", "retained", "deleting", "buried", "updating", "failed"} {
		records = append(records, newRecord(id))
	}
	s.sim.Inject(simulator.Fault{At: simulator.PostDeploy, Deployment: "r_failed", Reason: "no"})
	s.place(records...)
	p := s.worker()
	p.parallel = len(records)
	s.contains("error", s.onceWith(p), "instance failed")
	kinds := func() (found []string) {
		findings, err := p.checks.Compare(t.Context())
		s.must(err)
		for _, f := range findings {
			found = append(found, f.Deployment+" "+f.InstanceID+" "+string(f.Kind))
		}
		return found
	}
	s.equal("findings", kinds(), []string(nil))

	_, err := p.director.Delete(t.Context(), "by-hand", "r_missing")
	s.must(err)
	s.awaitTask("delete done")
	s.byHand(strings.Replace(s.sim.Manifest("r_marker"), `epoq: "1.`, `epoq: "2.`, 1))
	for _, name := range []string{"r_foreign", "r_orphan", "r_shared", "r_coab", "cf"} {
		s.byHand("name: " + name + "\n")
	}
	s.delete("retained", retained)
	s.delete("deleting")
	s.delete("buried", buried)
	s.update("updating")
	s.place(newRecord("waiting"), newRecord("shared", func(r *record.Record) { r.Service = "another-brokers" }))
	s.write(s.templates, s.reader.Paths("r_coab").Vars, "instance_id: coab\n")
	p.source.Reader = templates.NewReader(root, []string{"redis"})

	tasks, commits := len(s.tasks()), len(s.history())
	s.equal("findings", kinds(), []string{"r_buried buried orphan", "r_foreign foreign foreign", "r_marker marker marker", "r_missing missing missing", "r_orphan  orphan"})
	s.equal("tasks and commits", []int{len(s.tasks()), len(s.history())}, []int{tasks, commits})

	s.sim.Inject(simulator.Fault{At: simulator.DirectorRequest, Match: "GET /deployments/", Status: 502})
	findings, err := p.checks.Compare(t.Context())
	s.contains("error", err, "director unavailable")
	s.equal("findings", findings, []assess.Finding{})
}
