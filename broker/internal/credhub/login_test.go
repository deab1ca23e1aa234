package credhub_test

import (
	"testing"

	"github.com/epoq-broker/epoq/broker/internal/credhub"
	"github.com/epoq-broker/epoq/broker/internal/outbound"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func TestASecretWithSignsLogsIn(t *testing.T) {
	for _, legacy := range []bool{false, true} {
		sim, err := simulator.Start(simulator.Options{ClientSecret: "a+b %2F:100%", LegacyUAA: legacy})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(sim.Close)
		sim.SetCredential("/a", "value", "b")
		client, err := credhub.New(sim.CredHubURL(), sim.Client(), sim.ClientSecret(), outbound.Route{CACert: sim.CACert()})
		if err != nil {
			t.Fatal(err)
		}
		if value, err := client.Get(t.Context(), "/a"); value != "b" {
			t.Errorf("with LegacyUAA %t: value = %v, error = %v", legacy, value, err)
		}
	}
}
