package director_test

import (
	"slices"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func TestWhatGoesWrongBetweenDeploysIsListed(t *testing.T) {
	sim, c := start(t, simulator.Options{})
	const manifest = `{name: db, instance_groups: [{name: db, instances: 1, persistent_disk: 1024, properties: {tls: ((tls))}}],
  variables: [{name: tls, type: certificate, options: {is_ca: true, common_name: db}}]}`
	must(t, sim.SetManifest("db", manifest))
	machine := func() director.Instance { return ok(c.Instances(t.Context(), "db"))[0] }

	must(t, sim.StopProcess("db", "", true))
	must(t, sim.FillDisk("db", "db", 90))
	if m := machine(); !m.Failing || m.Silent || !slices.Equal(m.FailingProcesses, []string{"db"}) || m.DiskUse["persistent"] != 90 {
		t.Errorf("with a stopped process and a full disk: %+v", m)
	}
	must(t, sim.SilenceAgent("db", "", true))
	if m := machine(); !m.Failing || !m.Silent || len(m.DiskUse) > 0 {
		t.Errorf("with a silent agent: %+v", m)
	}
	finish(t, c, ok(c.Recreate(t.Context(), "x", []byte(manifest))), director.Done)
	if m := machine(); m.Failing || m.DiskUse["persistent"] != 90 {
		t.Errorf("recreated: %+v", m)
	}

	must(t, sim.AgeCertificates("db", time.Hour))
	if got := ok(c.Certificates(t.Context(), "db")); len(got) != 1 || got[0].Name != "/simulator/db/tls" || time.Until(got[0].Ends) > time.Hour {
		t.Errorf("certificates = %+v", got)
	}
}
