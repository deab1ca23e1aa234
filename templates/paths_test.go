package templates

import (
	"io/fs"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/epoq-broker/epoq/templates/internal/fixture"
	"github.com/epoq-broker/epoq/templates/internal/repofs"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

func TestDistinctIDsGetDistinctNamesAndPaths(t *testing.T) {
	legal := regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,61}[a-z0-9]$`)
	aliases := rapid.StringMatching(`[a-z0-9]([a-z0-9]{0,9}-[a-z0-9]{1,9})?`)
	ids := rapid.OneOf(rapid.StringMatching(`[aA._~-]{1,3}`), rapid.StringMatching(`a{35,120}[aA.]`), rapid.StringMatching(`[A-Za-z0-9._~-]{1,255}`))
	rapid.Check(t, func(t *rapid.T) {
		s := &service.Service{Alias: aliases.Draw(t, "alias")}
		owners := map[string]string{}
		for _, drawn := range rapid.SliceOfN(ids.Filter(record.ValidID), 2, 20).Draw(t, "ids") {
			// An id may be chosen to look like what another was turned into.
			for _, id := range []string{drawn, strings.TrimPrefix(s.DeploymentName(drawn), s.Alias+"_"), repofs.FileName(drawn)} {
				name, path := s.DeploymentName(id), recordPath(id)
				if !legal.MatchString(name) || !fs.ValidPath(path) || len(path) > 130 {
					t.Fatalf("%s has the name %s and the path %s", id, name, path)
				}
				// What the director compares, and what a case-insensitive disk does.
				for _, key := range []string{strings.ReplaceAll(name, "_", "-"), strings.ToLower(repofs.FileName(id))} {
					if owner, taken := owners[key]; taken && owner != id {
						t.Fatalf("%s and %s both give %s", owner, id, key)
					}
					owners[key] = id
				}
			}
		}
	})
}

func TestPaths(t *testing.T) {
	fixture.Equal(t, ".epoq/instances/ca/a.json", recordPath("a"))
	fixture.Equal(t, ".epoq/instances/55/_559aead08264d5795d3909718cdd05abd49572e84fe55590eef31a88a08fdffd.json", recordPath("A"))
	fixture.Equal(t, ".epoq/bindings/ca/a/b.json", bindingPath("a", "b"))
	fixture.Equal(t, Paths{
		Dir: "d/a", Template: "d/a/template", Vars: "d/a/template/coab-vars.yml",
		Enable: "d/a/enable-deployment.yml", Manifest: "d/a/a.yml", Failure: "d/a/a-last-deployment-failure.yml",
		Applied: ".epoq/applied/ca/a.yml", Report: ".epoq/reports/ca/a.json",
	}, NewReader("d", nil).Paths("a"))
}
