package main

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/cmd/epoq/internal/config"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/templates"
)

// A system is the parts of Epoq, wired as a configuration says. Making one
// checks all of the configuration, and neither starts nor contacts anything.
type system struct {
	config *config.Config
	log    *slog.Logger
	tls    *tls.Config // nil for plain HTTP

	backups *backups.Catalog // nil without a store

	templates, secrets, models *gitstore.Store
	broker                     *broker.Broker
	directors                  []*wiredDirector // in the order of their names
}

// open makes the system of a command that prints its own results, and so logs only trouble.
func (c *cli) open() (*system, error) { return openSystem(c.configPath, c.stderr, slog.LevelWarn) }

// openSystem logs at the configured level, but not below floor.
func openSystem(path string, logTo io.Writer, floor slog.Level) (*system, error) {
	cfg, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	var level slog.Level
	if err := level.UnmarshalText([]byte(cfg.Log.Level)); err != nil {
		return nil, cfg.Errorf("log.level", "%w", err)
	}
	options := &slog.HandlerOptions{Level: max(level, floor)}
	s := &system{config: cfg, log: slog.New(slog.NewTextHandler(logTo, options))}
	if cfg.Log.Format == "json" {
		s.log = slog.New(slog.NewJSONHandler(logTo, options))
	}
	if cfg.TLS != nil {
		if s.tls, err = cfg.TLS.ServerConfig(s.log); err != nil {
			return nil, cfg.Errorf("tls", "cert and key must be a certificate chain and its own key, with no passphrase (%w)", err)
		}
	}
	if err := s.openBackups(); err != nil {
		return nil, err
	}
	if err := s.openStores(); err != nil {
		return nil, err
	}
	reader := templates.NewReader(cfg.Git.Root, cfg.Services)
	if err := s.openDirectors(); err != nil {
		return nil, err
	}
	if err := s.openBroker(reader); err != nil {
		return nil, err
	}
	s.openPipelines(reader)
	return s, nil
}

func (s *system) openStores() (err error) {
	git := s.config.Git
	stores := map[[2]string]*gitstore.Store{}
	// One Store for each branch: two would race each other at every commit.
	open := func(key string, repo config.Repository, branch, startFrom string) (*gitstore.Store, error) {
		id := [2]string{strings.TrimSuffix(repo.URL, "/"), branch}
		if stores[id] != nil {
			return stores[id], nil
		}
		store, err := gitstore.New(gitstore.Options{
			URL: repo.URL, Branch: branch, StartFrom: startFrom,
			Username: repo.Username, Password: repo.Password, CACert: repo.CACert,
			PasswordFile: repo.PasswordFile, GitHubApp: repo.GitHubApp.Login(), SigningKey: git.SigningKey,
			SSHKey: repo.SSHKey, KnownHosts: repo.KnownHosts,
			Timeout: git.Timeout, AuthorName: git.Author.Name, AuthorEmail: git.Author.Email,
			ReadOnly: s.config.ReadOnly, Logger: s.log,
		})
		if err != nil {
			return nil, s.config.Errorf(key, "%w", err)
		}
		stores[id] = store
		return store, nil
	}
	modelsBranch := git.Templates.ModelsBranch
	if modelsBranch == git.Templates.Branch {
		modelsBranch = ""
	}
	if s.templates, err = open("git.templates", git.Templates, git.Templates.Branch, modelsBranch); err != nil {
		return err
	}
	s.models = s.templates
	if modelsBranch != "" {
		if s.models, err = open("git.templates.models_branch", git.Templates, modelsBranch, ""); err != nil {
			return err
		}
	}
	s.secrets, err = open("git.secrets", git.Secrets, git.Secrets.Branch, "")
	return err
}

func (s *system) openBroker(reader *templates.Reader) (err error) {
	cfg := s.config
	options := broker.Options{
		Templates: s.templates, Secrets: s.secrets, Models: s.models, Reader: reader, Backups: s.backups,
		PollInterval: cfg.Git.PollInterval, HookSecret: cfg.Git.HookSecret, Deployer: broker.Deployer(cfg.Pipeline.Kind),
		ReadOnly: cfg.ReadOnly, ReadOnlyMessage: cfg.ReadOnlyMessage,
		NestedBrokers: cfg.NestedBrokers, Adapters: cfg.Adapters, Dashboard: cfg.Dashboard, ExternalURL: cfg.ExternalURL,
		CloudFoundry: map[string]broker.CloudFoundry{}, PlatformCredHubs: map[string]broker.CredHub{}, Logger: s.log,
	}
	for _, login := range cfg.Auth.Platform {
		options.Platform = append(options.Platform, broker.Login(login))
	}
	for _, login := range cfg.Auth.Operator {
		options.Operator = append(options.Operator, broker.Login(login))
	}
	for name, platform := range cfg.CloudFoundry {
		if platform.API != "" {
			options.CloudFoundry[name] = broker.CloudFoundry{
				API: platform.API, CACert: platform.CACert, Client: platform.Client, ClientSecret: platform.ClientSecret, BrokerName: platform.BrokerName,
			}
		}
		if h := platform.CredHub; h != nil {
			options.PlatformCredHubs[name] = broker.CredHub{URL: h.URL, CACert: h.CACert, Client: h.Client, ClientSecret: h.ClientSecret}
		}
	}
	for _, d := range s.directors {
		*options.Director(d.name) = d.forBroker()
	}
	if s.broker, err = broker.New(options); err != nil {
		return s.atKey("", err)
	}
	return nil
}

// atKey adds the configuration file to a constructor's error, and the line too if
// the error is about one option. prefix leads to that option's section of the file.
func (s *system) atKey(prefix string, err error) error {
	var wrong interface{ Option() (key, problem string) }
	if !errors.As(err, &wrong) {
		return s.config.Errorf("", "%w", err)
	}
	key, problem := wrong.Option()
	return s.config.Errorf(prefix+key, "%s", problem)
}

// start runs loops in the background, and keeps the repositories fresh for them.
// The result stops them all and waits.
func (s *system) start(ctx context.Context, loops ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	for store := range map[*gitstore.Store]bool{s.templates: true, s.secrets: true, s.models: true} {
		running.Go(func() { store.Watch(ctx, s.config.Git.PollInterval) })
	}
	for _, loop := range loops {
		running.Go(func() { loop(ctx) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}
