package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/epoq-broker/epoq/"

// imports returns what each package imports, but for the harnesses of tests.
func imports(t *testing.T) map[string][]string {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "../../...").Output()
	if err != nil || !strings.Contains(string(out), module+"operators/pipeline ") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	all := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		all[paths[0]] = paths[1:]
	}
	delete(all, module+"broker/internal/brokertest")
	delete(all, module+"broker/internal/brokertest/browser")
	delete(all, module+"broker/internal/simulation")
	delete(all, module+"broker/internal/simulation/datasafety")
	delete(all, module+"broker/databases/localserver/servertest")
	delete(all, module+"gitstore/gittest")
	delete(all, module+"templates/internal/fixture")
	return all
}

// Above all, the broker and the pipeline meet only in git.
func TestPackagesImportOnlyWhatTheyMay(t *testing.T) {
	t.Parallel()
	shared := []string{"gitstore", "operators/manifests", "operators/disks", "operators/backups", "completion", "templates/record", "templates/service", "templates", "templates/repos", "broker/lifecycle", "broker/assess"}
	allowed := map[string][]string{
		"gitstore":               nil,
		"operators/manifests":    nil,
		"operators/disks":        {"operators/manifests"},
		"completion":             nil,
		"operators/director":     nil,
		"operators/backups":      nil,
		"templates/internal":     {"completion"},
		"templates/yamlfile":     nil,
		"templates/record":       {"completion", "templates/internal", "templates/yamlfile"},
		"templates/service":      {"completion", "templates/internal", "templates/yamlfile", "templates/record"},
		"templates":              {"completion", "templates/internal", "templates/yamlfile", "templates/record", "templates/service"},
		"templates/repos":        {"gitstore", "completion", "templates/record", "templates/service", "templates"},
		"broker/lifecycle":       {"completion", "templates/record", "templates/service", "broker/internal/params"},
		"broker/assess":          {"completion", "templates/record", "templates/service", "templates", "broker/lifecycle"},
		"broker/databases":       nil,
		"broker/internal/params": {"templates/record", "templates/service", "operators/manifests"},
		"broker":                 append(slices.Clip(shared), "broker/internal/params", "broker/databases"),
		"operators/transfer":     {"operators/director", "operators/backups"},
		"operators/work":         shared,
		"operators/checks":       slices.Concat(shared, []string{"operators/director", "operators/work"}),
		"operators/ci":           slices.Concat(shared, []string{"operators/work", "operators/checks"}),
		"operators/steps":        slices.Concat(shared, []string{"operators/director", "operators/transfer", "operators/work", "operators/checks"}),
		"operators/health":       slices.Concat(shared, []string{"operators/director", "operators/work", "operators/checks"}),
		"operators/pipeline":     slices.Concat(shared, []string{"operators/director", "operators/transfer", "operators/work", "operators/checks", "operators/health", "operators/steps"}),
	}
	partOf := func(path string) (part string) {
		for name := range allowed {
			if strings.HasPrefix(path+"/", module+name+"/") && len(name) > len(part) {
				part = name
			}
		}
		return part
	}
	for importer, paths := range imports(t) {
		part := partOf(importer)
		for _, path := range paths {
			switch {
			case part != "" && strings.HasPrefix(path, module) && partOf(path) != part && !slices.Contains(allowed[part], partOf(path)),
				strings.Contains(path, "/bosh-cli/") && (!strings.HasPrefix(part, "operators") || strings.HasSuffix(importer, "/simulator")),
				path == "net/http" && (part == "broker/lifecycle" || part == "broker/assess"),
				strings.HasSuffix(path, "/servertest"),
				path == module+"gitstore/memgit", path == module+"gitstore/gittest",
				strings.Contains(path, "/go-git/") && part != "gitstore",
				strings.Contains(path, "/simulator") && !strings.HasSuffix(importer, "/demo") && !strings.HasSuffix(importer, "/bench"):
				t.Errorf("%s must not import %s", importer, path)
			}
		}
	}
}

// A package of the broker imports only from the rows before its own.
func TestTheBrokersPackagesImportOnlyFromAbove(t *testing.T) {
	t.Parallel()
	rows := [][]string{
		{"params", "outbound", "background", "web"}, {"credhub", "cloudcontroller"}, {"fleet", "describe", "openapi", "sso"}, {"render", "nested", "secret"},
		{"deployed", "adapter", "extension"}, {"archive"}, {"runs"}, {"cloudfoundry", "reconcile", "binding"},
		{"instances"}, {"rollout", "adoption"}, {"check", "osbapi", "dashboard"}, {"doctor", "bump", "journal"}, {"console", "metrics"},
	}
	const internal = module + "broker/internal/"
	rowOf := func(path string) int {
		return slices.IndexFunc(rows, func(row []string) bool { return slices.Contains(row, strings.TrimPrefix(path, internal)) })
	}
	for importer, paths := range imports(t) {
		if !strings.HasPrefix(importer, internal) {
			continue
		}
		if rowOf(importer) < 0 {
			t.Errorf("%s has no row", importer)
		}
		for _, path := range paths {
			switch {
			case strings.HasPrefix(path, internal) && (rowOf(path) < 0 || rowOf(path) >= rowOf(importer)),
				path == "net/http" && slices.Contains([]string{"fleet", "instances", "reconcile", "binding", "runs", "rollout"}, strings.TrimPrefix(importer, internal)):
				t.Errorf("%s must not import %s", importer, path)
			}
		}
	}
}
