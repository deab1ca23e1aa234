package pipeline

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"testing"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/ci"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// askForCertificate updates the instance to a model whose certificate has a name, and more keys.
func (s *site) askForCertificate(name, keys string) {
	s.write(s.templates, modelPath, model+fmt.Sprintf(`variables:
- {name: ca, type: certificate, options: {is_ca: true, common_name: ca}}
- {name: tls, type: certificate, options: {ca: ca, alternative_names: [%s]}, %s}
`, name, keys))
	s.update("a")
}

func (s *site) certificateNames() []string {
	tls, _ := s.sim.Credential("/simulator/r_a/tls")
	block, _ := pem.Decode([]byte(tls.Value.(map[string]any)["certificate"].(string)))
	certificate, err := x509.ParseCertificate(block.Bytes)
	s.must(err)
	return certificate.DNSNames
}

func TestACertificateWithANewNameIsIssuedAgainOrRefused(t *testing.T) {
	t.Parallel()
	for name, generate := range map[string]func(*site){
		"after a success": func(s *site) {
			s.must(s.once())
			s.must(s.sim.Restart("r_a"))
		},
		"after a failure": func(s *site) {
			s.sim.Inject(simulator.Fault{At: simulator.Deploy, Times: 1, Reason: "wrong name"})
			s.failsWith("")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.deployed("a")
			s.askForCertificate("old.example", "")
			generate(s)

			s.askForCertificate("new.example", "")
			_, err := ci.New(s.worker().checks).RenderOver(t.Context(), "a", []byte(s.sim.Manifest("r_a")))
			s.contains("another CI's error", err, "variable tls", "update_mode: converge")
			s.failsWith(completion.StaleVariable, "variable tls", "alternative_names", "update_mode: converge")
			s.update("a")
			s.failsWith(completion.StaleVariable, "variable tls")
			s.equal("tasks", len(s.tasks()), 2)

			s.askForCertificate("new.example", "update_mode: converge")
			s.must(s.once())
			s.equal("names", s.certificateNames(), []string{"new.example"})
		})
	}
}
