// Package demo runs the whole system on loopback, and plays Cloud Foundry and
// an operator against it. The director, its CredHub and Cloud Controller are simulated.
package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/databases/localserver"
	"github.com/epoq-broker/epoq/cmd/epoq/internal/scaffold"
	"github.com/epoq-broker/epoq/gitstore/gitserver"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/operators/director/simulator/foundation"
)

// Options configure a demo.
type Options struct {
	// Dir keeps the files. If it is empty they go in a temporary directory.
	Dir string
	// Serve leaves the system running with two instances, in place of the story.
	Serve bool
	// Postgres tells another story, of apps on a real PostgreSQL. It excludes Serve.
	Postgres bool
	Out      io.Writer
	// Broker runs `epoq serve` until ctx ends.
	Broker func(ctx context.Context, configPath string, listener net.Listener, log io.Writer) error
	// Command runs an epoq command line, and returns its exit code.
	Command func(ctx context.Context, args []string, stdout, stderr io.Writer) int
}

// An environment is the running broker, git server and simulators.
type environment struct {
	out            io.Writer
	dir            string
	gitURL         string
	brokerURL      string
	password       string // the platform's
	operator       string // the operator's password
	director       *simulator.Director
	cf             *foundation.Foundation
	healthInterval time.Duration
	command        func(ctx context.Context, args []string, stdout, stderr io.Writer) int
}

// Run runs the demo. It returns an error if any step does not go as it should.
func Run(ctx context.Context, o Options) (err error) {
	if _, err := exec.LookPath("git"); err != nil {
		return errors.New("the demo needs git: install it, or add it to PATH")
	}
	s := &environment{out: o.Out, password: rand.Text(), operator: rand.Text(), command: o.Command, healthInterval: 30 * time.Minute}
	example, play := "redis", s.runStory
	if o.Serve {
		play, s.healthInterval = s.serve, 5*time.Second // so that trouble shows while a person watches
	}
	if o.Postgres {
		var server *localserver.Server
		if server, err = startPostgres(ctx); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, server.Stop()) }()
		example, play = "postgres", func(ctx context.Context) error { return s.runPostgresStory(ctx, server) }
	}
	if o.Dir == "" {
		if s.dir, err = os.MkdirTemp("", "epoq-demo-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(s.dir)) }()
	} else if s.dir, err = filepath.Abs(o.Dir); err != nil {
		return err
	}
	if err := scaffold.Repositories(ctx, s.dir, example); err != nil {
		return err
	}
	gitServer := serveGit(s.dir)
	defer gitServer.Close()
	s.gitURL = gitServer.URL
	if s.director, err = simulator.Start(directorOptions); err != nil {
		return err
	}
	defer s.director.Close()
	s.cf = foundation.Start(foundation.Options{})
	defer s.cf.Close()
	stopBroker, err := s.startBroker(ctx, o)
	if err != nil {
		return err
	}
	err = play(ctx)
	if err = errors.Join(err, stopBroker()); err != nil && ctx.Err() == nil {
		log, _ := os.ReadFile(filepath.Join(s.dir, logFile)) // the error matters more than its log
		return fmt.Errorf("the demo went wrong: %w\n\nThe broker's log:\n%s", err, log)
	}
	return err
}

const (
	oldStemcell = "1.719"
	newStemcell = "1.720"
	logFile     = "epoq.log"
)

var directorOptions = simulator.Options{
	Name:         "demo",
	UAA:          true,
	TaskDuration: 400 * time.Millisecond,
	Stemcells:    []simulator.Stemcell{jammy(oldStemcell), jammy(newStemcell)},
	Releases:     []simulator.Release{{Name: "redis", Version: "15.3.5"}, {Name: "bpm", Version: "1.2.17"}},
}

func jammy(version string) simulator.Stemcell {
	return simulator.Stemcell{Name: "bosh-warden-boshlite-ubuntu-jammy-go_agent", OS: "ubuntu-jammy", Version: version}
}

// serveGit serves only the demo's repositories: the directory may be the user's, and hold others.
func serveGit(dir string) *httptest.Server {
	mux, git := http.NewServeMux(), gitserver.Handler(dir)
	mux.Handle("/"+scaffold.Templates+"/", git)
	mux.Handle("/"+scaffold.Secrets+"/", git)
	return httptest.NewServer(mux)
}

func (s *environment) startBroker(ctx context.Context, o Options) (stop func() error, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s.brokerURL = "http://" + listener.Addr().String()
	log, err := os.OpenFile(filepath.Join(s.dir, logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	var backups string
	if err == nil && (o.Serve || o.Postgres) {
		backups, err = scaffold.BackupStore(s.dir)
	}
	if err == nil {
		err = scaffold.WriteConfig(s.dir, s.config(listener.Addr().String())+s.dashboardConfig()+backups)
	}
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan error, 1)
	go func() {
		done <- o.Broker(ctx, filepath.Join(s.dir, scaffold.Config), listener, log)
		_ = listener.Close() // so that requests fail at once if the broker never started
	}()
	return func() error {
		cancel()
		return errors.Join(<-done, log.Close())
	}, nil
}

func (s *environment) config(listen string) string {
	d := s.director
	login := fmt.Sprintf("client: %q\n  client_secret: %q\n  ca_cert: |\n    %s",
		d.Client(), d.ClientSecret(), strings.ReplaceAll(strings.TrimSpace(d.CACert()), "\n", "\n    "))
	return fmt.Sprintf(`# Written by "epoq demo". Its servers last as long as that runs.
listen: %s
auth:
  platform:
  - username: cf
    password: %q
  operator:
  - username: admin
    password: %q
git:
  templates: {url: "%s/%s", branch: main}
  secrets: {url: "%[4]s/%[6]s", branch: main}
  root: coab-depls
  poll_interval: 500ms
pipeline:
  kind: builtin
director:
  url: %s
  %s
credhub:
  url: %s
  director_name: %s
  %[8]s
nested_brokers:
  mysql-cluster:
    username: %[11]q
    password: %[12]q
    ca_cert: %[13]q
cloud_foundry:
  default:
    api: %[14]s
    client: %[15]q
    client_secret: %[16]q
    ca_cert: %[17]q
health:
  interval: %[18]s
`, listen, s.password, s.operator, s.gitURL, scaffold.Templates, scaffold.Secrets, d.URL(), login, d.CredHubURL(), d.Name(),
		d.BrokerUsername(), d.BrokerPassword(), d.CACert(), s.cf.URL(), s.cf.Client(), s.cf.ClientSecret(), s.cf.CACert(), s.healthInterval)
}

func (s *environment) heading(format string, args ...any) {
	fmt.Fprintf(s.out, "\n== "+format+"\n", args...)
}

// say prints text, indented under the last heading.
func (s *environment) say(format string, args ...any) {
	for line := range strings.Lines(fmt.Sprintf(format, args...)) {
		fmt.Fprintln(s.out, "   "+strings.TrimSuffix(line, "\n"))
	}
}
