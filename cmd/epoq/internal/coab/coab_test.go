package coab

import (
	"os"
	"path/filepath"
	"testing"
)

// The command's own tests cover what a manifest becomes.
func FuzzRead(f *testing.F) {
	manifest, err := os.ReadFile("../../testdata/coab/manifest.yml")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(manifest)
	f.Fuzz(func(t *testing.T, data []byte) {
		result, err := Read("manifest.yml", data)
		if err != nil {
			return
		}
		for _, broker := range result.Brokers {
			for _, file := range broker.Files {
				if !filepath.IsLocal(file.Path) {
					t.Errorf("%q would be written outside the directory", file.Path)
				}
			}
		}
	})
}
