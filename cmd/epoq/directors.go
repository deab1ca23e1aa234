package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/cmd/epoq/internal/config"
	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/ci"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/pipeline"
	"github.com/epoq-broker/epoq/operators/steps"
	"github.com/epoq-broker/epoq/templates"
)

// A wiredDirector is one of the configuration's, with the parts that see only its instances.
type wiredDirector struct {
	name     string
	config   config.NamedDirector
	client   *director.Client // nil if the configuration has no address
	pipeline *pipeline.Pipeline
	ci       *ci.Commands
}

func (s *system) openDirectors() (err error) {
	for _, name := range s.config.DirectorNames() {
		c := s.config.Directors[name]
		d := &wiredDirector{name: name, config: c}
		if c.HasAddress() {
			d.client, err = director.New(director.Options{
				URL: c.URL, CACert: c.CACert, Client: c.Client, ClientSecret: c.ClientSecret, Jumpbox: c.Jumpbox, JumpboxHostKey: c.JumpboxHostKey,
			})
			if err != nil {
				return s.atKey(c.Key+".", err)
			}
		}
		s.directors = append(s.directors, d)
	}
	return nil
}

func (d *wiredDirector) forBroker() broker.Director {
	known := broker.Director{Parallel: d.config.Parallel, Closed: d.config.Closed, MaxInstances: d.config.MaxInstances, CredHub: d.config.CredHub, CredHubKey: d.config.CredHubKey}
	if client := d.client; client != nil {
		known.DialCredHub = client.DialContext
		known.DirectorCalls = broker.DirectorCalls{
			Clock: client.Clock, Has: client.Has, OrphanedDisks: client.OrphanedDisks, DiskSizes: client.DiskSizes,
			Variables: client.Variables, Reach: checks.Reach(client), Scopes: client.Scopes,
			IPs: client.IPs, Manifest: client.Manifest, Dial: client.Dial, Artifacts: checks.Artifacts(client),
			TaskStates: checks.TaskStates(client), DeleteConfigs: client.DeleteConfigs,
		}
	}
	return known
}

func (s *system) openPipelines(reader *templates.Reader) {
	for _, d := range s.directors {
		log := s.log
		if len(s.directors) > 1 {
			log = log.With("director", d.name)
		}
		d.pipeline = pipeline.New(pipeline.Options{
			Templates: s.templates, Secrets: s.secrets, Models: s.models, Reader: reader,
			Director: d.client, DirectorName: d.name, Parallel: d.config.Parallel, Logger: log, Redactor: s.broker, Variables: s.broker,
			Backups:  steps.Backups{Catalog: s.backups, Instances: s.broker.Archive},
			Deployer: broker.Deployer(s.config.Pipeline.Kind),
		})
		d.ci = ci.New(d.pipeline.Checker())
		d.ci.Sign = broker.SignReport
	}
}

// directorNamed returns the director that a --director names.
func (s *system) directorNamed(name string) (*wiredDirector, error) {
	n := slices.IndexFunc(s.directors, func(d *wiredDirector) bool { return d.name == name })
	if n < 0 {
		return nil, fmt.Errorf("the configuration has no director %.70q: give --director one of %s", name, strings.Join(s.config.DirectorNames(), ", "))
	}
	return s.directors[n], nil
}

// directorsNamed is directorNamed for a flag that means all of them when it is empty.
func (s *system) directorsNamed(name string) ([]*wiredDirector, error) {
	if name == "" {
		return s.directors, nil
	}
	d, err := s.directorNamed(name)
	return []*wiredDirector{d}, err
}

// directorOf reads git afresh, and returns an instance's director.
func (s *system) directorOf(ctx context.Context, id string) (*wiredDirector, error) {
	name, err := s.broker.DirectorOf(ctx, id)
	if err != nil {
		return nil, err
	}
	return s.directorNamed(name)
}

// requireAddresses names those of some directors that the configuration gives no way to.
func (s *system) requireAddresses(directors []*wiredDirector, advice string) (err error) {
	for _, d := range directors {
		key := d.config.Key
		if key != "director" {
			key += ".url"
		}
		if d.client == nil {
			err = errors.Join(err, s.config.Errorf(key, "is required %s", advice))
		}
	}
	return err
}

// reachableDirectors returns those that the configuration has an address for.
func (s *system) reachableDirectors() []*wiredDirector {
	return slices.DeleteFunc(slices.Clone(s.directors), func(d *wiredDirector) bool { return d.client == nil })
}

// onEach works on some directors side by side, so that none waits for another, and says whose each error is.
func (s *system) onEach(directors []*wiredDirector, do func(*wiredDirector) error) error {
	errs := make([]error, len(directors))
	var all sync.WaitGroup
	for n, d := range directors {
		all.Go(func() {
			if errs[n] = do(d); errs[n] != nil && len(s.directors) > 1 {
				errs[n] = fmt.Errorf("director %s: %w", d.name, errs[n])
			}
		})
	}
	all.Wait()
	return errors.Join(errs...)
}

// compareDirectors is Checker.Compare for all that can be reached.
func (s *system) compareDirectors(ctx context.Context) (findings []assess.Finding, _ error) {
	var mu sync.Mutex
	byName := map[string][]assess.Finding{}
	err := s.onEach(s.reachableDirectors(), func(d *wiredDirector) error {
		found, err := d.pipeline.Checker().Compare(ctx)
		mu.Lock()
		defer mu.Unlock()
		byName[d.name] = found
		return err
	})
	for _, d := range s.directors {
		for _, finding := range byName[d.name] {
			if len(s.directors) > 1 {
				finding.Detail = "On the director " + d.name + ": " + finding.Detail
			}
			findings = append(findings, finding)
		}
	}
	return findings, err
}
