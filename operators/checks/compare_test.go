package checks

import (
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/operators/work"
)

func TestOnlyEpoqsOwnDeploymentIsAdvisedToGo(t *testing.T) {
	for manifest, want := range map[string]bool{
		"":                         false,
		"name: service-instance_a": false,
		"coab_completion_marker: {instance_id: a}":       false,
		`coab_completion_marker: {epoq: "1.1798190000"}`: true,
	} {
		if finding := unrecorded("service-instance_a", work.MarkerOf([]byte(manifest))); strings.Contains(finding.Detail, "delete") != want {
			t.Errorf("%q gets: %s", manifest, finding.Detail)
		}
	}
}
