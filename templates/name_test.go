package templates

import (
	"io/fs"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestValidID(t *testing.T) {
	for id, want := range map[string]bool{
		"aZ09._~-": true, "..a": true, strings.Repeat("a", 255): true,
		"": false, ".": false, "...": false, "a/b": false, "a b": false, "é": false, "a\n": false, strings.Repeat("a", 256): false,
	} {
		if ValidID(id) != want {
			t.Errorf("ValidID(%q) = %t", id, !want)
		}
	}
}

func TestDeploymentName(t *testing.T) {
	s := serviceOf(t, edit("alias: r", "alias: redis"))
	equal(t, "redis_x--559aead08264d5795d3909718cdd05ab", s.DeploymentName("A"))
	for id, kept := range map[string]bool{
		"7c1d6f0e-2b4a-4c57-9d3e-5a8b1f0c9e21": true, strings.Repeat("a", 57): true, "operators": true,
		strings.Repeat("a", 58): false, "a-": false, "a.b": false, "x--559aead08264d5795d3909718cdd05ab": false,
		"a-operators": false, "a-vars": false, "a-tpl": false, "large": false,
	} {
		if name := s.DeploymentName(id); (name == "redis_"+id) != kept {
			t.Errorf("%s is named %s", id, name)
		}
	}
}

func TestDistinctIDsGetDistinctNamesAndPaths(t *testing.T) {
	legal := regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,61}[a-z0-9]$`)
	aliases := rapid.StringMatching(`[a-z0-9]([a-z0-9]{0,9}-[a-z0-9]{1,9})?`)
	ids := rapid.OneOf(rapid.StringMatching(`[aA._~-]{1,3}`), rapid.StringMatching(`a{35,120}[aA.]`), rapid.StringMatching(`[A-Za-z0-9._~-]{1,255}`))
	rapid.Check(t, func(t *rapid.T) {
		s := &Service{Alias: aliases.Draw(t, "alias")}
		owners := map[string]string{}
		for _, drawn := range rapid.SliceOfN(ids.Filter(ValidID), 2, 20).Draw(t, "ids") {
			// An id may be chosen to look like what another was turned into.
			for _, id := range []string{drawn, strings.TrimPrefix(s.DeploymentName(drawn), s.Alias+"_"), fileName(drawn)} {
				name, path := s.DeploymentName(id), recordPath(id)
				if !legal.MatchString(name) || !fs.ValidPath(path) || len(path) > 130 {
					t.Fatalf("%s has the name %s and the path %s", id, name, path)
				}
				// What the director compares, and what a case-insensitive disk does.
				for _, key := range []string{strings.ReplaceAll(name, "_", "-"), strings.ToLower(fileName(id))} {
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
	equal(t, ".epoq/instances/ca/a.json", recordPath("a"))
	equal(t, ".epoq/instances/55/_559aead08264d5795d3909718cdd05abd49572e84fe55590eef31a88a08fdffd.json", recordPath("A"))
	equal(t, ".epoq/bindings/ca/a/b.json", bindingPath("a", "b"))
	equal(t, Paths{
		Dir: "d/a", Template: "d/a/template", Vars: "d/a/template/coab-vars.yml",
		Enable: "d/a/enable-deployment.yml", Manifest: "d/a/a.yml", Failure: "d/a/a-last-deployment-failure.yml", Report: ".epoq/reports/ca/a.json",
	}, NewReader("d", nil).Paths("a"))
}
