package adoption_test

import (
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker/internal/adoption"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
)

func TestNoPasswordReachesGitWithinAParameter(t *testing.T) {
	for about, c := range map[string]struct{ model, running string }{
		"one in clear":         {"((parameters.note))", "log in with clear-SECRET"},
		"one in an object":     {"((parameters.note))", "{lines: [clear-SECRET]}"},
		"a copy of a variable": {"((parameters.note))", "odb-SECRET"},
		"a secret parameter's": {"((parameters.note)), pass: ((parameters.pass))", "has own-SECRET, pass: own-SECRET"},
		"among all parameters": {"((parameters))", "{size: 7, note: ((/shared))}"},
	} {
		t.Run(about, func(t *testing.T) {
			s := newSite(t, "# listed")
			s.director.SetCredential("/shared", "value", "shared-SECRET")
			s.Edit(brokertest.ModelFile, "kept: ((kept))", "kept: ((kept))\n      extra: {note: "+c.model+"}")
			s.Must(s.director.SetManifest(name, strings.Replace(running, "disk:", "extra: {note: "+c.running+"}, disk:", 1)))
			s.adopt(adoption.Refused, "the parameter note would be in git")
			s.Edit(brokertest.ServiceFile, "# listed", "secret_parameters: [note]")
			s.adopt(adoption.Adopted)
			s.isUntouched()
		})
	}
}
