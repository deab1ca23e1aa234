package brokertest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// Simulate starts a director that can deploy the fixture's model.
func (w *World) Simulate(options simulator.Options) *simulator.Director {
	w.T.Helper()
	options.Stemcells = []simulator.Stemcell{{Name: "jammy", OS: "ubuntu-jammy", Version: "1.10"}}
	options.Releases = []simulator.Release{{Name: "db", Version: "1"}}
	d, err := simulator.Start(options)
	w.Must(err)
	w.T.Cleanup(d.Close)
	return d
}

// CredHubOf says how to reach a simulated director's CredHub.
func CredHubOf(d *simulator.Director) broker.CredHub {
	return broker.CredHub{URL: d.CredHubURL(), CACert: d.CACert(), Client: d.Client(), ClientSecret: d.ClientSecret(), DirectorName: d.Name()}
}

// WithCredHub gives a replica a simulated director's CredHub.
func WithCredHub(d *simulator.Director) func(*broker.Options) {
	return func(o *broker.Options) { o.Director(broker.DefaultDirector).CredHub = new(CredHubOf(d)) }
}

// Nesting is a replica whose service has a nested broker, in a simulated director.
type Nesting struct {
	*Replica
	Director *simulator.Director
}

// NewNesting adds more to the service's nested_broker.
func NewNesting(t *testing.T, options simulator.Options, more string) Nesting {
	w := NewWorld(t)
	n := Nesting{Director: w.Simulate(options)}
	w.Edit(ServiceFile, "credentials: {", fmt.Sprintf("nested_broker: {url: \"%s/((deployment_name))\"%s}\n#", n.Director.BrokerURL(), more))
	n.Replica = w.Replica(n.Login, WithCredHub(n.Director))
	return n
}

// Login gives a replica the login of the nested brokers.
func (n Nesting) Login(o *broker.Options) {
	o.NestedBrokers = map[string]broker.NestedLogin{"db": {Username: n.Director.BrokerUsername(), Password: n.Director.BrokerPassword(), CACert: n.Director.CACert()}}
}

// Deploy also starts the deployment's broker.
func (n Nesting) Deploy(id string) {
	n.T.Helper()
	d := n.Director
	client, err := director.New(director.Options{URL: d.URL(), CACert: d.CACert(), Client: d.Client(), ClientSecret: d.ClientSecret()})
	n.Must(err)
	manifest := n.Manifest(id)
	_, err = client.Deploy(n.T.Context(), "", []byte(manifest))
	n.Must(err)
	n.Eventually("the deploy is done", func() bool { return d.Manifest("d_"+id) == manifest && d.Tasks()[len(d.Tasks())-1].State == "done" })
	n.Write(n.Secrets, n.Paths(id).Manifest, manifest)
	n.Sync()
}

// Ready makes no poll, since the work must not depend on one.
func (n Nesting) Ready(id string, fields ...string) {
	n.T.Helper()
	n.Put(id, fields...).Token()
	n.Deploy(id)
	n.Recorded(id)
}

// Calls lists the nested brokers' requests that have the given method, one to a line.
func (n Nesting) Calls(method string) string {
	var lines strings.Builder
	for _, r := range n.Director.Requests(simulator.BrokerRequest) {
		if r.Method == method && r.Path != "/v2/catalog" {
			fmt.Fprintln(&lines, r.Status, r.Deployment, r.Path, r.Query.Encode(), r.Header.Get("X-Broker-API-Originating-Identity"), r.Body)
		}
	}
	return lines.String()
}

// Inject adds a fault to the nested brokers.
func (n Nesting) Inject(f simulator.Fault) (lift func()) {
	f.At = simulator.BrokerRequest
	return n.Director.Inject(f)
}
