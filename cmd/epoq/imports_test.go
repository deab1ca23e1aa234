package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// TestPackagesImportOnlyWhatTheyMay is the table in docs/architecture.md. Above
// all, the broker and the pipeline meet only in git.
func TestPackagesImportOnlyWhatTheyMay(t *testing.T) {
	t.Parallel()
	const module = "github.com/epoq-broker/epoq/"
	shared := []string{"gitstore", "operators", "completion", "templates"}
	allowed := map[string][]string{
		"gitstore":           nil,
		"operators":          nil,
		"completion":         nil,
		"operators/director": nil,
		"templates":          {"completion"},
		"broker":             shared,
		"operators/pipeline": append([]string{"operators/director"}, shared...),
	}
	partOf := func(path string) (part string) {
		for name := range allowed {
			if strings.HasPrefix(path+"/", module+name+"/") && len(name) > len(part) {
				part = name
			}
		}
		return part
	}
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "../../...").Output()
	if err != nil || !strings.Contains(string(out), module+"operators/pipeline ") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		importer, part := paths[0], partOf(paths[0])
		for _, path := range paths[1:] {
			switch {
			case part != "" && strings.HasPrefix(path, module) && partOf(path) != part && !slices.Contains(allowed[part], partOf(path)),
				strings.Contains(path, "/bosh-cli/") && (!strings.HasPrefix(part, "operators") || strings.HasSuffix(importer, "/simulator")),
				strings.Contains(path, "/go-git/") && part != "gitstore",
				strings.HasSuffix(path, "/simulator") && !strings.HasSuffix(importer, "/demo"):
				t.Errorf("%s must not import %s", importer, path)
			}
		}
	}
}
