package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/templates/record"
)

// idleHintAfter is how long a rollout may start nothing before --wait asks whether a broker is running.
const idleHintAfter = 15 * time.Second

// idsOf returns the ids of rollouts, by service.
func idsOf(rollouts []broker.RolloutStatus) map[string]string {
	ids := map[string]string{}
	for _, r := range rollouts {
		ids[r.Service] = r.ID
	}
	return ids
}

// watchRollouts follows rollouts, given as by idsOf, until each has ended or stopped. It writes nothing to git.
func (c *cli) watchRollouts(ctx context.Context, s *system, ids map[string]string, asList bool) error {
	services := slices.Sorted(maps.Keys(ids))
	watches := make([]*rolloutWatch, len(services))
	for n, service := range services {
		watches[n] = newRolloutWatch(c.textOutput())
		if len(services) > 1 {
			watches[n].prefix, watches[n].terminal = service+": ", false
		}
	}
	for {
		all, err := s.broker.Rollouts.List(ctx)
		var ended []broker.RolloutStatus
		for i, w := range watches {
			switch n := slices.IndexFunc(all, func(r broker.RolloutStatus) bool { return r.Service == services[i] }); {
			case ctx.Err() != nil:
				w.clear()
				return errors.New("stopped watching; the rollout goes on")
			case w.over && (n < 0 || all[n].ID != w.last.ID):
				ended = append(ended, w.last)
			case n < 0 && err != nil:
				w.showReadError(err) // git may be down for a while, so keep watching
			case n < 0 || all[n].ID != ids[services[i]]:
				w.clear()
				return fmt.Errorf("%sthe record of this rollout has been replaced or removed; when last seen it had %s", w.prefix, describeCounts(w.last.Counts))
			case w.show(all[n], time.Now()):
				ended = append(ended, all[n])
			}
		}
		if len(ended) == len(watches) {
			return c.sumUp(ended, asList)
		}
		s.pause(ctx)
	}
}

// sumUp prints how rollouts have ended, and returns an error unless they have moved every instance.
func (c *cli) sumUp(rollouts []broker.RolloutStatus, asList bool) error {
	var errs []error
	if c.json {
		errs = append(errs, printOneOrList(c.stdout, rollouts, asList))
	} else {
		fmt.Fprintln(c.stdout)
		printRollouts(c.stdout, rollouts, wholeList)
	}
	for _, r := range rollouts {
		errs = append(errs, incompleteRolloutError(r))
	}
	return errors.Join(errs...)
}

// incompleteRolloutError names the first few instances that a rollout did not move.
// It returns nil if the rollout finished and moved them all.
func incompleteRolloutError(r broker.RolloutStatus) error {
	var parts []string
	for i, steps := range [][]record.RolloutStep{r.Failed, r.LeftBehind} {
		var ids []string
		for _, step := range steps {
			ids = append(ids, step.InstanceID)
		}
		if len(ids) > 0 {
			parts = append(parts, []string{"failed: ", "left behind: "}[i]+firstFew(ids))
		}
	}
	if len(r.Waiting) > 0 {
		parts = append(parts, count(len(r.Waiting), "instance")+" not started")
	}
	if len(parts) == 0 && r.State == record.RolloutFinished {
		return nil
	}
	return errors.New(strings.Join(append([]string{fmt.Sprintf("the %s is %s", goalOf(r), r.State)}, parts...), "; "))
}

// A rolloutWatch prints what changes from one status to the next. On a terminal
// the counts are one line that is redrawn; elsewhere each change of them is a line.
type rolloutWatch struct {
	out      io.Writer
	terminal bool
	prefix   string // tells its lines from those of other services

	over           bool
	last           broker.RolloutStatus
	changed        time.Time
	hinted         bool
	readErrorShown bool
}

func newRolloutWatch(out io.Writer) *rolloutWatch {
	w := &rolloutWatch{out: out}
	if file, ok := out.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		w.terminal = term.IsTerminal(int(file.Fd()))
	}
	return w
}

func (w *rolloutWatch) clear() {
	if w.terminal {
		fmt.Fprint(w.out, "\r\x1b[K")
	}
}

func (w *rolloutWatch) showReadError(err error) {
	if !w.readErrorShown {
		w.clear()
		fmt.Fprintln(w.out, w.prefix+"The rollout cannot be read; still watching:", printable(err.Error()))
	}
	w.readErrorShown = true
}

// show prints a status, and reports whether it is the last.
func (w *rolloutWatch) show(r broker.RolloutStatus, now time.Time) (over bool) {
	w.clear()
	for _, news := range w.news(r, now) {
		fmt.Fprintln(w.out, now.UTC().Format(time.TimeOnly), printable(w.prefix+news))
	}
	if w.terminal && !isOver(r) {
		fmt.Fprint(w.out, describeCounts(r.Counts))
	}
	w.last, w.over, w.readErrorShown = r, isOver(r), false
	return w.over
}

// isOver reports whether a rollout has ended or stopped, and its last upgrade has too.
func isOver(r broker.RolloutStatus) bool {
	return len(r.InFlight) == 0 && r.State != record.RolloutRunning && r.State != record.RolloutPaused
}

// news returns what there is to say since the last status.
func (w *rolloutWatch) news(r broker.RolloutStatus, now time.Time) []string {
	lines := instanceNews(w.last, r)
	if isOver(r) {
		return lines
	}
	if state := describeRolloutState(r); state != describeRolloutState(w.last) {
		lines = append(lines, "the rollout is "+state)
	}
	if r.Counts != w.last.Counts && !w.terminal {
		lines = append(lines, describeCounts(r.Counts))
	}
	if r.Counts != w.last.Counts || r.State != w.last.State || r.Reason != w.last.Reason {
		w.changed = now
	}
	idle := r.State == record.RolloutRunning && r.Reason == "" && len(r.InFlight) == 0
	if idle && !w.hinted && now.Sub(w.changed) > idleHintAfter {
		lines, w.hinted = append(lines, "nothing has started for a while: is `epoq serve` running?"), true
	}
	return lines
}

// instanceNews says which instances are done, have failed and have started between two statuses.
func instanceNews(before, after broker.RolloutStatus) (lines []string) {
	has := func(steps []record.RolloutStep, id string) bool {
		return slices.ContainsFunc(steps, func(step record.RolloutStep) bool { return step.InstanceID == id })
	}
	notMoved := slices.Concat(after.InFlight, after.Failed, after.LeftBehind)
	for _, step := range before.InFlight {
		if !has(notMoved, step.InstanceID) && !slices.Contains(after.Waiting, step.InstanceID) {
			lines = append(lines, stepName(step, before.Names)+" is done")
		}
	}
	for _, step := range after.Failed {
		if !has(before.Failed, step.InstanceID) {
			lines = append(lines, fmt.Sprintf("%s failed. %s", stepName(step, after.Names), step.Reason))
		}
	}
	for _, step := range after.InFlight {
		if !has(before.InFlight, step.InstanceID) {
			lines = append(lines, fmt.Sprintf("%s has started, as epoq %s", stepName(step, after.Names), step.Epoq))
		}
	}
	return lines
}
