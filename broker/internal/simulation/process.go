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
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/pipeline"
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
	pipeline           *pipeline.Pipeline
}

var platformLogin = broker.Login{Username: "cf", Password: "platform-password"}

func (w *world) newProcess(machine string, clock *clock) *process {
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
	bosh, reader := w.director, templates.NewReader(root, nil)
	client, err := director.New(director.Options{URL: bosh.URL(), Client: bosh.Client(), ClientSecret: bosh.ClientSecret(), Transport: network})
	must(err)
	p.broker, err = broker.New(broker.Options{
		Templates: p.templates, Secrets: p.secrets, Reader: reader, PollInterval: w.gitPoll, Platform: []broker.Login{platformLogin},
		CredHub:       &broker.CredHub{URL: bosh.CredHubURL(), Client: bosh.Client(), ClientSecret: bosh.ClientSecret(), DirectorName: bosh.Name()},
		DirectorClock: client.Clock, DirectorHas: client.Has, DirectorVariables: client.Variables, DirectorOrphanedDisks: client.OrphanedDisks,
		DirectorReach: checks.Reach(client),
		Deployer:      broker.Builtin, Transport: network, Logger: log, Now: clock.Now,
	})
	must(err)
	p.pipeline = pipeline.New(pipeline.Options{
		Templates: p.templates, Secrets: p.secrets, Reader: reader, Director: client, Logger: log, Redactor: p.broker, Variables: p.broker, Clock: clock,
	})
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
	p := w.newProcess(r.name, &r.clock)
	r.process = p
	// The loops start apart, as on a real machine, so that their timers never tie.
	d := w.dice(r.name, int64(w.now()))
	for _, loop := range []func(context.Context){
		func(ctx context.Context) { p.templates.Watch(ctx, w.gitPoll) },
		func(ctx context.Context) { p.secrets.Watch(ctx, w.gitPoll) },
		p.broker.Run, p.pipeline.Run,
	} {
		delay := d.between(0, time.Millisecond)
		w.others.Go(func() {
			time.Sleep(delay)
			loop(p.alive)
		})
	}
}
