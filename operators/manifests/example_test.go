package manifests

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the golden files")

var instanceKeys = []string{"epoq", "deployment_name", "instance_id", "service_id", "plan_id", "context", "parameters", "maintenance_info"}

const exampleModel = "../../docs/examples/redis/coab-depls/redis/template"

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func readDir(t testing.TB, dir string) Files {
	t.Helper()
	list, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	files := Files{}
	for _, entry := range list {
		files[entry.Name()] = readFile(t, filepath.Join(dir, entry.Name()))
	}
	return files
}

// example returns the files of an instance of the example service.
func example(t testing.TB, plan string) Files {
	t.Helper()
	files := readDir(t, exampleModel)
	files[instanceVars] = readFile(t, "testdata/redis/"+plan+"-coab-vars.yml")
	return files.ForPlan(plan).WithMarker(instanceKeys)
}

func checkGolden(t *testing.T, path string, got []byte) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, got, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(string(readFile(t, path)), string(got)); diff != "" {
		t.Errorf("%s differs (-want +got); run with -update to accept:\n%s", path, diff)
	}
}

func TestExampleRendersBothPlans(t *testing.T) {
	for _, plan := range []string{"small", "large"} {
		t.Run(plan, func(t *testing.T) {
			files := example(t, plan)
			got, err := files.Render("redis.yml")
			if err != nil {
				t.Fatal(err)
			}
			checkGolden(t, "testdata/redis/"+plan+".golden.yml", got)
			if warnings := files.Lint("redis.yml", true, instanceKeys); len(warnings) > 0 {
				t.Errorf("the example has warnings: %q", warnings)
			}
		})
	}
}
