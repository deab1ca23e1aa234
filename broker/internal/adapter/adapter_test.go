package adapter

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/epoq-broker/epoq/templates/record"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// script returns an adapter. Its directory has a named pipe, "alive".
func script(t *testing.T, text string) *Program {
	t.Helper()
	dir := t.TempDir()
	must(t, syscall.Mkfifo(filepath.Join(dir, "alive"), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "adapter"), []byte("#!/bin/sh\n"+text+"\n"), 0o700))
	return &Program{Command: filepath.Join(dir, "adapter"), Timeout: MaxTimeout}
}

// hang starts a child that keeps the named pipe open for longer than tests may take.
const hang = "sleep 1000 >alive & wait"

// started waits until a child has opened the named pipe. The result waits until it has ended.
func started(t *testing.T, p *Program) (ended func()) {
	t.Helper()
	pipe, err := os.Open(filepath.Join(filepath.Dir(p.Command), "alive"))
	must(t, err)
	return func() {
		_, err := io.Copy(io.Discard, pipe)
		must(t, errors.Join(err, pipe.Close()))
	}
}

func TestWhatAnAdapterIsGiven(t *testing.T) {
	t.Setenv("DIRECTOR_SECRET", "hunter2")
	p := script(t, `printf '{"credentials": {"said": "%s|%s|%s", "input": %s}}' "$*" "$DIRECTOR_SECRET" "$OWN" "$(cat)"`)
	p.Env = map[string]string{"OWN": "a b"}
	got, err := p.CreateBinding(t.Context(), Call{
		Deployment: Deployment{IPs: map[string][]string{"db": {"10.0.0.1"}}, Manifest: []byte("name: d\n"), Secrets: map[string]string{"((a))": "b"}},
		BindingID:  "$(id)", Request: map[string]any{"parameters": map[string]any{"n": json.Number("12345678901234567890")}},
	})
	must(t, err)
	want := map[string]any{"said": "create-binding||a b", "input": map[string]any{"create_binding": map[string]any{
		"binding_id": "$(id)", "bosh_vms": `{"db":["10.0.0.1"]}`, "manifest": "name: d\n", "secrets": `{"((a))":"b"}`,
		"dns_addresses": "{}", "request_parameters": `{"parameters":{"n":12345678901234567890}}`,
	}}}
	if diff := cmp.Diff(want, got.Credentials); diff != "" {
		t.Error(diff)
	}
}

func TestHowARunFails(t *testing.T) {
	for text, want := range map[string]Failure{
		"echo no; echo why >&2; exit 1":       {Code: 1, Cause: "exited with 1", Stdout: "no\n", Stderr: "why\n"},
		"exit 49":                             {Code: Exists, Cause: "exited with 49"},
		"echo password; kill -9 $$":           {Code: -1, Cause: "ended with signal: killed"},
		"echo password | tee /dev/stderr":     {Cause: "exited with 0, but what it printed is not one JSON object whose credentials are an object"},
		`echo '{"credentials": "password"}'`:  {Cause: "exited with 0, but what it printed is not one JSON object whose credentials are an object"},
		`echo '{"backup_agent_url": "here"}'`: {Cause: "exited with 0, but what it printed has no credentials, syslog_drain_url or route_service_url"},
		"yes":                                 {Cause: "printed more than 1 MiB, and was killed"},
		"yes >&2; sleep 1000":                 {Cause: "printed more than 1 MiB, and was killed"},
	} {
		_, err := script(t, text).CreateBinding(t.Context(), Call{})
		if got, ok := errors.AsType[*Failure](err); !ok || *got != want {
			t.Errorf("%s: got %#v, want %#v", text, err, want)
		}
	}
	missing := &Program{Command: filepath.Join(t.TempDir(), "missing"), Timeout: MaxTimeout}
	if err := missing.DeleteBinding(t.Context(), Call{}); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing program: %v", err)
	}
	must(t, script(t, `grep -q '^{"delete_binding"' && [ "$1" = delete-binding ] && exit 41`).DeleteBinding(t.Context(), Call{}))
}

func TestATimeoutKills(t *testing.T) {
	p := script(t, hang)
	p.Timeout = 100 * time.Millisecond
	if err := p.DeleteBinding(t.Context(), Call{}); err == nil || !strings.Contains(err.Error(), "did not finish in time") {
		t.Errorf("got %v", err)
	}
}

func TestAHungRunDelaysOnlyItsOwnDeploymentAndEndsWithItsChildren(t *testing.T) {
	p := script(t, "if grep -q hung; then "+hang+"; fi")
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error)
	go func() { result <- p.DeleteBinding(ctx, Call{Deployment: Deployment{Name: "a"}, BindingID: "hung"}) }()
	ended := started(t, p)

	must(t, p.DeleteBinding(t.Context(), Call{Deployment: Deployment{Name: "b"}}))
	impatient, stop := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer stop()
	if err := p.DeleteBinding(impatient, Call{Deployment: Deployment{Name: "a"}}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a second run on the deployment: %v", err)
	}
	cancel()
	if err := <-result; err == nil {
		t.Error("the hung run has succeeded")
	}
	ended()
	must(t, p.DeleteBinding(t.Context(), Call{Deployment: Deployment{Name: "a"}}))
}

func TestASuccessLeavesNoChild(t *testing.T) {
	p := script(t, "exec 4>alive; sleep 1000 >/dev/null 2>&1 &")
	result := make(chan error)
	go func() { result <- p.DeleteBinding(t.Context(), Call{}) }()
	started(t, p)()
	must(t, <-result)
}

func TestAnAdapterAndItsChildrenDieWithTheBroker(t *testing.T) {
	if command := os.Getenv("ADAPTER"); command != "" { // this process stands for the broker
		must(t, (&Program{Command: command, Timeout: time.Hour}).DeleteBinding(t.Context(), Call{}))
	}
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can do that")
	}
	p := script(t, "cat >/dev/null; "+hang)
	broker := exec.Command(os.Args[0], "-test.run="+t.Name())
	broker.Env = append(os.Environ(), "ADAPTER="+p.Command)
	must(t, broker.Start())
	ended := started(t, p)
	must(t, broker.Process.Kill())
	_ = broker.Wait()
	ended()
}

func TestSecretsAreKeyedAsTheManifestSpellsThem(t *testing.T) {
	values := map[string]any{"pw": "p", "/all/n": json.Number("7"), "tls": map[string]any{"ca": "c", "deep": map[string]any{"on": true}}}
	read := func(name string) (any, error) {
		if values[name] == nil {
			return nil, os.ErrNotExist
		}
		return values[name], nil
	}
	got, err := SecretsIn([]byte(`# ((comment))
properties: {a: ((pw)), b: "x:((!pw))@((/all/n))", c: ((tls)), d: ((tls.ca)), e: ((tls.deep.on))}
coab_completion_marker: {previous_values: ((old.value))}`), read)
	must(t, err)
	want := map[string]string{"((pw))": "p", "((!pw))": "p", "((/all/n))": "7", "((tls))": `{"ca":"c","deep":{"on":true}}`, "((tls.ca))": "c", "((tls.deep.on))": "true"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	for _, manifest := range []string{"a: ((lost))", "a: ((tls.key))", "a: ((pw.key))"} {
		if _, err := SecretsIn([]byte(manifest), read); err == nil {
			t.Errorf("%s: no error", manifest)
		}
	}
}

func TestQuote(t *testing.T) {
	var secrets record.Redaction
	p := &Program{Env: map[string]string{"LICENSE": "long-enough", "DB_PASSWORD": "abc", "DEBUG": "1"}}
	p.AddSecrets(&secrets, Deployment{Manifest: []byte("x: &x aliased\njobs: [{password: 4711, host: plain-host, admin_password: *x, root_password: ((pw))}]")})
	if got, want := Quote(&secrets, "\x1b1 long-enough abc 4711 aliased plain-host ((pw))\n"), "1 [secret] [secret] [secret] [secret] plain-host ((pw))"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := Quote(&secrets, "long-enough"+strings.Repeat("é", maxQuoted-1)); !strings.HasPrefix(got, "…]é") {
		t.Errorf("a cut has left %.20q", got)
	}
}
