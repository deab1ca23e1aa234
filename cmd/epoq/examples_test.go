package main

import (
	"path/filepath"
	"testing"
)

func TestTheExamplesHaveNoWarning(t *testing.T) {
	in := newDirectory(t)
	for _, example := range []string{"nested-broker", "postgres", "redis"} {
		dir, err := filepath.Abs(filepath.Join("../../docs/examples", example))
		in.must(err)
		in.epoq(0, "check", "--dir", dir, "--strict")
	}
}
