package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestBench(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "epoq")
	if _, err := output(exec.Command("go", "build", "-ldflags=-w", "-o", binary, "../..")); err != nil {
		t.Fatal(err)
	}
	o, err := parseOptions([]string{"-epoq", binary, "-fleets=5,5,5", "-samples=1", "-clients=2", "-window=10ms", "-backup-mb=1"})
	must(t, err)
	o.measures = allMeasures
	o.skipDiskWaits, o.floodRequests = true, 2
	work := t.TempDir()
	t.Setenv("TMPDIR", work)
	must(t, errors.Join(os.Chmod(filepath.Dir(work), 0o755), os.Chmod(work, 0o755))) // root's PostgreSQL runs as nobody

	t.Run("prints every measure and leaves nothing behind", func(t *testing.T) {
		var table bytes.Buffer
		must(t, run(t.Context(), o, &table, t.Output()))
		for _, want := range []string{"| PUT until", "with git 20 ms away", "| GOMEMLIMIT=340MiB |", "| 2 concurrent PUTs", "| A bind", "| A backup", "| last_operation", "| Git requests", "| Start until", "| Peak memory", "| Commits of a round", "--dry-run`"} {
			if !strings.Contains(table.String(), want) {
				t.Errorf("the table lacks %q:\n%s", want, &table)
			}
		}
		if left, _ := os.ReadDir(work); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	})

	t.Run("fails on a wrong answer", func(t *testing.T) {
		ctx := t.Context()
		l, err := openLab(o, io.Discard)
		must(t, err)
		defer func() { must(t, l.close()) }()
		l.seedSnapshot, err = l.recordSeed(ctx)
		must(t, err)
		s, err := l.fleet(ctx, 5, "faults")
		must(t, err)
		decline := func(r repository) {
			must(t, os.WriteFile(filepath.Join(r.dir, "hooks", "pre-receive"), []byte("#!/bin/sh\nexit 1\n"), 0o755))
		}
		wantError := func(err error, text string) {
			t.Helper()
			if err == nil || !strings.Contains(err.Error(), text) {
				t.Errorf("got %v, want an error with %q", err, text)
			}
		}
		must(t, l.withBroker(ctx, s, func(b *broker) error {
			// The broker answers 202 once the templates are in, so only the receipt shows this.
			decline(s.secrets)
			_, got, err := timedPut(ctx, b, s, 5)
			if err != nil {
				return err
			}
			wantError(s.verify(ctx, l.seedSnapshot.accepted, []receipt{got}), "secrets.git lacks a file")

			wantError(b.pollEach(ctx, l.operations(6)), "does not say succeeded")
			polls, err := b.pollLoad(ctx, 6, l.seedSnapshot.operation)
			if err != nil {
				return err
			}
			_, err = polls.apply(ctx, 6, 0, 0)
			wantError(err, "lacks "+succeeded)

			decline(s.templates)
			_, err = b.create(ctx, 6)
			wantError(err, "not accepted: 503")
			return nil
		}))
	})
}

func TestTheBrokerRunsWithTheLimitOfTheDeploymentExamples(t *testing.T) {
	for name, want := range map[string]string{
		"manifest.yml":   "GOMEMLIMIT: " + goMemLimit(exampleFleet),
		"kubernetes.yml": "{name: GOMEMLIMIT, value: " + goMemLimit(exampleFleet) + "}",
		"Dockerfile":     "ENV GOMEMLIMIT=" + goMemLimit(exampleFleet),
	} {
		text, err := os.ReadFile("../../../../docs/examples/deploy/" + name)
		must(t, err)
		if !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %q", name, want)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
