package simulation

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/ci"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/pipeline"
	"github.com/epoq-broker/epoq/operators/steps"
	"github.com/epoq-broker/epoq/templates"
)

// A clock is a machine's, and may be wrong.
type clock struct{ ahead atomic.Int64 }

func (c *clock) Now() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }

// A process is Epoq, wired as cmd/epoq does it.
type process struct {
	alive              context.Context
	kill               context.CancelFunc
	templates, secrets *gitstore.Store
	broker             *broker.Broker
	pipelines          []*pipeline.Pipeline // one for each director
	// ci and director are for the first, since only the built-in pipeline is given two.
	ci       *ci.Commands
	director *director.Client
}

var platformLogin = broker.Login{Username: "cf", Password: "platform-password"}

func (w *world) newProcess(machine string, clock *clock, hasDirector bool) *process {
	p := &process{}
	p.alive, p.kill = context.WithCancel(w.ctx)
	network, level := link{w, machine, p.alive}, slog.LevelWarn
	if w.verbose {
		level = slog.LevelInfo
	}
	log := slog.New(slog.NewTextHandler(logFile(network), &slog.HandlerOptions{Level: level}))
	var err error
	p.templates, err = gitstore.New(gitstore.Options{URL: "https://" + templatesHost + "/t.git", Transport: network, Logger: log})
	must(err)
	p.secrets, err = gitstore.New(gitstore.Options{URL: "https://" + secretsHost + "/s.git", Transport: network, Logger: log})
	must(err)
	reader := templates.NewReader(root, nil)
	options := broker.Options{
		Templates: p.templates, Secrets: p.secrets, Reader: reader, PollInterval: w.gitPoll, Platform: []broker.Login{platformLogin},
		NestedBrokers: map[string]broker.NestedLogin{serviceName: nestedLogin},
		Deployer:      w.deployer(), Transport: network, Logger: log, Now: clock.Now,
	}
	if w.has(backedUp) {
		options.Backups = w.store.mount(p.alive)
	}
	clients := make([]*director.Client, len(w.directors))
	for n, b := range w.directors {
		known := b.know(&options)
		if !hasDirector {
			continue
		}
		client, err := director.New(director.Options{URL: b.URL(), Client: b.Client(), ClientSecret: b.ClientSecret(), Transport: network, Dialer: dialer{network, b}})
		must(err)
		known.Clock, known.Has, known.Variables, known.Manifest = client.Clock, client.Has, client.Variables, client.Manifest
		known.OrphanedDisks, known.Reach = client.OrphanedDisks, checks.Reach(client)
		if w.has(adoptions) {
			known.TaskStates, known.DeleteConfigs = checks.TaskStates(client), client.DeleteConfigs
		}
		clients[n] = client
	}
	if w.has(dashboards) {
		options.Dashboard, options.ExternalURL = &dashboardOptions, "https://"+brokerHost
		options.CloudFoundry = map[string]broker.CloudFoundry{"default": {API: "https://" + loginHost}}
	}
	p.broker, err = broker.New(options)
	must(err)
	for n, b := range w.directors {
		p.pipelines = append(p.pipelines, pipeline.New(pipeline.Options{
			Templates: p.templates, Secrets: p.secrets, Reader: reader, Director: clients[n], Logger: log, Redactor: p.broker, Variables: p.broker, Clock: clock,
			DirectorName: b.name, Deployer: w.deployer(), Backups: steps.Backups{Catalog: options.Backups, Instances: p.broker.Archive},
		}))
	}
	p.ci, p.director = ci.New(p.pipelines[0].Checker()), clients[0]
	return p
}

// A logFile reads what a process logs.
type logFile link

func (l logFile) Write(line []byte) (int, error) {
	l.w.mu.Lock()
	defer l.w.mu.Unlock()
	_, text, _ := strings.Cut(strings.TrimSpace(string(line)), " ")
	if l.w.verbose && l.alive.Err() == nil {
		l.w.tell(nil, "    %s logs %s", l.machine, text)
	}
	l.w.judgeLog(text)
	return len(line), nil
}

// A replica is a machine that runs `epoq serve`.
type replica struct {
	*process
	name  string
	clock clock
}

func newReplica(w *world, n int) *replica {
	r := &replica{name: fmt.Sprint("replica ", n+1)}
	r.boot(w)
	return r
}

func (r *replica) boot(w *world) {
	p := w.newProcess(r.name, &r.clock, !w.has(noDirector))
	r.process = p
	// The loops start apart, as on a real machine, so that their timers never tie.
	d := w.dice(r.name, int64(w.now()))
	loops := []func(context.Context){
		func(ctx context.Context) { p.templates.Watch(ctx, w.gitPoll) },
		func(ctx context.Context) { p.secrets.Watch(ctx, w.gitPoll) },
		p.broker.Run,
	}
	switch {
	case w.has(builtinPipeline):
		for _, each := range p.pipelines {
			loops = append(loops, each.Run)
		}
	case w.has(underCOA):
		loops = append(loops, p.pipelines[0].OnlyRuns().Run)
	case w.has(backedUp):
		loops = append(loops, p.pipelines[0].OnlyBackups().Run)
	}
	for _, loop := range loops {
		delay := d.between(0, time.Millisecond)
		w.others.Go(func() {
			time.Sleep(delay)
			loop(p.alive)
		})
	}
}

// anyReplica picks one that is up, as a load balancer would, or nil.
func (w *world) anyReplica(d dice) *replica {
	var up []*replica
	for _, r := range w.replicas {
		if r.alive.Err() == nil {
			up = append(up, r)
		}
	}
	return oneOf(d, up...)
}
