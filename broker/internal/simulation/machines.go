package simulation

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// The service's two commands.
const (
	dumpCommand = "dump-rows"
	loadCommand = "load-rows"
)

// A disk holds a database. It is known by the director's token for its content, so a deployment that is built anew has another.
type disk struct {
	rows string
	// halfLoaded says that the last restore command has changed the rows, and has not got to its end.
	halfLoaded bool
	// unreadable says that no dump can be made of it, until a restore has succeeded.
	unreadable bool
}

// A command is one run of a service's command on a machine.
type command struct {
	number           int
	text, deployment string
	user             string // of SSH, which is one run's own
	began, ended     time.Duration
	running          bool
	rows             string   // that a dump has found
	source           *command // the dump that a load has read
	whole            bool     // it has done all of its work
}

func (w *world) newCommand(text, deployment, user string) *command {
	c := &command{number: len(w.commands), text: text, deployment: deployment, user: user, began: w.now()}
	w.commands = append(w.commands, c)
	return c
}

func (c *command) String() string { return fmt.Sprintf("command %d (%s)", c.number, c.text) }

// heading is the first line of a dump's output, by which a backup shows where it is from.
func (c *command) heading() string { return fmt.Sprintf("dump %06d\n", c.number) }

func (c *command) output() string { return c.heading() + c.rows }

// dumpThatWrote returns the one whose output starts as some data does, or nil.
func (w *world) dumpThatWrote(data string) *command {
	for _, c := range w.commands {
		if c.text == dumpCommand && strings.HasPrefix(data, c.heading()) {
			return c
		}
	}
	return nil
}

func (w *world) commandsOn(deployment string, test func(*command) bool) (found []*command) {
	for _, c := range w.commands {
		if c.deployment == deployment && test(c) {
			found = append(found, c)
		}
	}
	return found
}

// diskOf returns that of an instance's first machine, or nil.
func (w *world) diskOf(in *instance) *disk {
	if disks := w.directorOf(in).Disks(in.deployment); len(disks) > 0 {
		return w.diskWith(disks[0].Content)
	}
	return nil
}

func (w *world) diskWith(token string) *disk {
	if w.disks[token] == nil {
		w.disks[token] = &disk{rows: "no rows"}
	}
	return w.disks[token]
}

// A connection is a process's to a machine.
type connection struct {
	net.Conn
	from string
}

// A dialer is a process's way to the machines of one director.
type dialer struct {
	link
	to *bosh
}

// DialContext connects to a machine. That takes no time, so a command that starts is on the latest connection.
func (l dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if l.alive.Err() != nil {
		return nil, errConnection
	}
	conn, err := l.to.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(l.alive, func() { _ = conn.Close() })
	l.w.mu.Lock()
	defer l.w.mu.Unlock()
	l.w.latestConnection = connection{conn, l.machine}
	return conn, nil
}

// answerScript is a machine that runs one.
func (w *world) answerScript(script simulator.Script) (exitCode int) {
	text := strings.TrimSpace(script.Text)
	if text != dumpCommand && text != loadCommand { // a clean-up looks for what BBR's scripts have left
		return 0
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	in, c, on := w.instanceOf(script.Deployment), w.newCommand(text, script.Deployment, script.User), w.diskWith(script.Data)
	w.counts["machine: "+text]++
	w.judgeCommand(in, c)
	fate := w.chooseCommandsFate(in, c)
	c.running = true
	if text == dumpCommand {
		w.dumpRows(script, c, on, fate)
	} else {
		w.loadRows(script, c, on, fate)
	}
	c.running, c.ended = false, w.now()
	w.tell(in, "%s ends; it has done all its work: %t", c, c.whole)
	if c.whole || fate.writesNothing {
		return 0
	}
	return 1
}

// works is the middle of a command. It reports whether the command gets beyond that.
func (w *world) works(script simulator.Script, fate commandsFate) (survives bool) {
	w.outside(func() { survives = wait(script.Context, fate.length) })
	return survives && !fate.fails
}

func (w *world) dumpRows(script simulator.Script, c *command, from *disk, fate commandsFate) {
	if c.rows = from.rows; fate.writesNothing {
		return
	}
	writes := func(text string) bool {
		var err error
		w.outside(func() { _, err = io.WriteString(script.Stdout, text) })
		return err == nil
	}
	c.whole = writes(c.heading()) && w.works(script, fate) && !from.unreadable && writes(c.rows)
}

func (w *world) loadRows(script simulator.Script, c *command, to *disk, fate commandsFate) {
	var data []byte
	var err error
	if w.outside(func() { data, err = io.ReadAll(script.Stdin) }); err != nil {
		return
	}
	c.source = w.dumpThatWrote(string(data))
	w.judgeLoad(c, string(data))
	to.rows, to.halfLoaded, to.unreadable = w.unique("some of the rows "), true, fate.ruins
	if c.whole = w.works(script, fate) && c.source != nil; c.whole {
		*to = disk{rows: c.source.rows}
	}
}

// A commandsFate is how a command goes, unless it is ended from outside.
type commandsFate struct {
	length        time.Duration
	fails         bool // half way
	writesNothing bool // and exits with 0
	ruins         bool // a restore that stops half way leaves a database that gives no dump
}

// chooseCommandsFate also causes the faults that are worst in the middle of a command. in is nil for a drill.
func (w *world) chooseCommandsFate(in *instance, c *command) commandsFate {
	d, over := w.dice(c.text, int64(c.number)), w.latestConnection
	fate := commandsFate{length: d.between(time.Second, 6*time.Second), ruins: d.chance(0.5)}
	w.tell(in, "%s starts %s on %s", over.from, c, c.deployment)
	rate := w.commandFaultRate
	if c.text == loadCommand { // which is the rarer one
		rate *= 2
	}
	if !w.inTurmoil() || !d.chance(rate) {
		return fate
	}
	halfWay := func(cause func()) {
		w.spawn(&w.actors, func() {
			if w.sleep(time.Second / 2) {
				cause()
			}
		})
	}
	var fault string
	switch roll := d.IntN(8); {
	case roll == 0 && c.text == dumpCommand:
		fault, fate.writesNothing = "a command writes nothing", true
	case roll < 3:
		fault, fate.fails = "a command fails half way", true
	case roll < 4:
		fault, fate.length = "a command is slow or hangs", d.between(backupTimeout/4, 2*backupTimeout)
	case roll < 5:
		fault = "a command's connection is cut"
		halfWay(func() { _ = over.Close() })
	case roll < 7:
		fault = "a command's worker is killed"
		halfWay(func() { w.crashFor(w.replicaCalled(over.from), w.lasting(d, 30*time.Second)) })
	default:
		fault, fate.length = "a command's worker loses git", d.between(time.Second, backupTimeout)
		w.troubles = append(w.troubles, &trouble{effect: down, host: secretsHost, from: over.from, since: w.now(), until: min(w.now()+backupTimeout, turmoil)})
	}
	w.counts["fault: "+fault]++
	w.tell(in, "%s; left alone, it would take %s", fault, fate.length.Round(time.Second))
	return fate
}

func (w *world) replicaCalled(name string) (found []*replica) {
	for _, r := range w.replicas {
		if r.name == name {
			found = append(found, r)
		}
	}
	return found
}

func (w *world) crashFor(victims []*replica, length time.Duration) {
	w.kill(victims)
	w.sleep(length)
	w.boot(victims)
}
