package rollout_test

import (
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
)

func startAll(r *brokertest.Replica) error {
	_, err := r.Broker.Rollouts.StartTogether(r.T.Context(), broker.RolloutServices{All: true}, broker.RolloutRequest{Policy: oneAtATime})
	return err
}

func TestAChangeThatCanReachNoInstanceFailsTheStart(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	fleetOf(r, "a")
	r.Must(startAll(r))
	for _, version := range []string{"1.0.0+build.2", "1.0.0-rc1", "0.10.0"} {
		r.Edit(brokertest.ServiceFile, "version: 1.0.0", "version: "+version)
		r.FailsWith(startAll(r), version, "not higher than 1.0.0")
		r.Edit(brokertest.ServiceFile, "version: "+version, "version: 1.0.0")
	}
	r.Edit(brokertest.ModelFile, `"1.10"`, `"1.20"`)
	r.FailsWith(startAll(r), "reaches no instance", "template/db.yml")
}

func TestAServiceWithNoVersionIsPassedOverOnlyIfItHasNotChanged(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	versioned := r.Read(r.Templates, brokertest.ServiceFile)
	r.Edit(brokertest.ServiceFile, "maintenance_info:", "x-maintenance_info:")
	fleetOf(r, "a")
	r.FailsWith(startAll(r), "db has no version")

	r.Write(r.Templates, cacheFile, `{model: db, alias: c, maintenance_info: {version: 1.0.0},
  catalog: {id: cache, name: cache, description: c, bindable: false, plans: [{id: tiny, name: tiny, description: t}]}}`)
	r.Must(startAll(r))
	r.Edit(brokertest.ModelFile, `"1.10"`, `"1.20"`)
	r.FailsWith(startAll(r), "db: the change reaches no instance", "template/db.yml")
	r.Write(r.Templates, brokertest.ServiceFile, versioned)
	r.Must(startAll(r))
	advances(r, "a")
}
