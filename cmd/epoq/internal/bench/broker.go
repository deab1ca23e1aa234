package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
)

const configFile = `listen: 127.0.0.1:0
auth:
  platform: [{username: cf, password: %q}]
  operator: [{username: admin, password: %q}]
git:
  templates: {url: %q}
  secrets: {url: %q}
  hook_secret: %[1]q
%[5]s
`

const external = "pipeline: {kind: external}"

// The deployment examples set a GOMEMLIMIT of so many MiB, for up to so many instances.
const exampleMemLimit, exampleFleet = 340, 10_000

// goMemLimit grows in proportion beyond the examples' fleet, as what the broker holds does.
// With a limit below that, the figures would be those of a collector that never rests.
func goMemLimit(instances int) string {
	return fmt.Sprintf("%dMiB", exampleMemLimit*max(instances, exampleFleet)/exampleFleet)
}

var listening = regexp.MustCompile(`msg=listening address=(\S+) `)

// A broker is a running `epoq serve`.
type broker struct {
	pid      int
	address  string
	password string
	client   *http.Client
	// startup is the seconds from starting the process until /readyz said yes.
	startup float64
	// cpu is the seconds of processor time that it has taken. It is set once the process has ended.
	cpu float64
}

// epoq prepares a command on a site that is configured.
func (l *lab) epoq(ctx context.Context, s site, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, l.binary, append(args, "--config", filepath.Join(s.dir, "epoq.yml"))...)
}

func (l *lab) configure(s site, password string) error {
	settings := fmt.Appendf(nil, configFile, password, rand.Text(), s.templates.url, s.secrets.url, cmp.Or(s.pipeline, external))
	return os.WriteFile(filepath.Join(s.dir, "epoq.yml"), settings, 0o600)
}

// withBroker starts a broker on a site, calls use once it is ready, and stops it.
func (l *lab) withBroker(ctx context.Context, s site, use func(*broker) error) error {
	b := &broker{
		password: rand.Text(),
		client:   &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: l.clients}, Timeout: waitTimeout},
	}
	if err := l.configure(s, b.password); err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(s.dir, "epoq.log"))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()

	cmd := l.epoq(ctx, s, "serve")
	cmd.Env = append(os.Environ(), "GOMEMLIMIT="+goMemLimit(l.large))
	cmd.Stderr = log
	exited := make(chan error, 1)
	b.startup, err = timed(func() error {
		if err := cmd.Start(); err != nil {
			return err
		}
		b.pid = cmd.Process.Pid
		go func() { exited <- cmd.Wait() }()
		return await(ctx, "the broker to be ready", func() (bool, error) {
			if len(exited) > 0 {
				return false, errors.New("the broker ended before it was ready")
			}
			return b.ready(ctx, log.Name())
		})
	})
	if cmd.Process == nil {
		return err
	}
	if err == nil {
		err = use(b)
	}
	b.client.CloseIdleConnections()
	_ = cmd.Process.Signal(syscall.SIGTERM) // if it has ended, exited says how
	err = errors.Join(err, <-exited)
	b.cpu = cpuOf(cmd)
	if err != nil {
		text, _ := os.ReadFile(log.Name())
		return fmt.Errorf("%w\nthe broker's log ends with:\n%s", err, text[max(0, len(text)-2000):])
	}
	return nil
}

func cpuOf(ended *exec.Cmd) float64 {
	return (ended.ProcessState.UserTime() + ended.ProcessState.SystemTime()).Seconds()
}

// announcePush calls the broker's webhook, as a git host would.
func (b *broker) announcePush(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+b.address+"/hooks/git", nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+b.password)
	status, reply, err := b.send(request)
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("the webhook got %d %s", status, reply)
	}
	return err
}

// ready learns the broker's address from its log, and then asks /readyz.
func (b *broker) ready(ctx context.Context, log string) (bool, error) {
	if b.address == "" {
		text, err := os.ReadFile(log)
		match := listening.FindSubmatch(text)
		if match == nil {
			return false, err
		}
		b.address = string(match[1])
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+b.address+"/readyz", nil)
	if err != nil {
		return false, err
	}
	status, _, err := b.send(request)
	return status == http.StatusOK, err
}
