package simulation

import (
	"context"
	"errors"
	"strings"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/ci"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// The second director, which has a limit. Its hosts are the first one's with a prefix.
const (
	secondDirector = "south"
	secondPrefix   = secondDirector + "."
	secondLimit    = 2
)

// A bosh is one of the world's directors.
type bosh struct {
	*simulator.Director
	name, prefix string
	tasks        []*task
}

// directorAt returns the one that a host is, or nil.
func (w *world) directorAt(host string) *bosh {
	for _, b := range w.directors {
		if host == b.prefix+directorHost {
			return b
		}
	}
	return nil
}

// directorOf returns the one that has had an instance's tasks, or else the first. in may be nil.
func (w *world) directorOf(in *instance) *bosh {
	if in == nil || in.host().director == nil {
		return w.directors[0]
	}
	return in.host().director
}

// kindOf returns the same for the hosts of both directors, and of both CredHubs.
func kindOf(host string) string { return strings.TrimPrefix(host, secondPrefix) }

// eitherOf returns a host or, with two directors, perhaps the second one's of that kind.
func (w *world) eitherOf(d dice, host string) string {
	hasTwin := w.has(twoDirectors) && (host == directorHost || host == credHubHost)
	if hasTwin && d.chance(0.5) {
		return secondPrefix + host
	}
	return host
}

// judgePlacement judges on which director an instance's task is submitted.
func (w *world) judgePlacement(t *task, b *bosh) {
	in := t.in
	if in.director != nil && in.director != b && !in.restored {
		w.violate(in, staysOnDirector, "task %d is on %s, and its earlier ones on %s", t.ID, b.name, in.director.name)
	}
	in.director = b
	if parent := in.parent; parent != nil && parent.director != nil && parent.director != b {
		w.violate(in, staysOnDirector, "task %d is on %s, and its parent on %s", t.ID, b.name, parent.director.name)
	}
	if b.name != secondDirector || t.Kind != simulator.Deploy {
		return
	}
	w.counts["task: a deploy on the second director"]++
	others := w.instancesWhere(func(other *instance) bool { return other != in && other.director == b && other.present })
	if len(others) >= secondLimit && w.restoredAt == 0 {
		w.violate(in, limitsHold, "task %d gives %s more than its %d deployments", t.ID, b.name, secondLimit)
	}
}

// know adds a director and its CredHub to a broker's options.
func (b *bosh) know(options *broker.Options) *broker.Director {
	known := options.Director(b.name)
	known.CredHub = &broker.CredHub{URL: b.CredHubURL(), Client: b.Client(), ClientSecret: b.ClientSecret(), DirectorName: b.Name()}
	if b.name == secondDirector {
		known.MaxInstances = new(secondLimit)
	}
	return known
}

// reportDeleted is `epoq report --deleted`.
func (p *process) reportDeleted(id string, epoq completion.Epoq) error {
	commands := p.ci
	if len(p.pipelines) > 1 {
		name, err := p.broker.DirectorOf(p.alive, id)
		if err != nil {
			return err
		}
		if name == secondDirector {
			commands = ci.New(p.pipelines[1].Checker())
		}
	}
	return commands.Report(p.alive, id, epoq, ci.Outcome{Deleted: true})
}

// compareDirectors is what doctor does with them.
func (p *process) compareDirectors(ctx context.Context) (findings []assess.Finding, err error) {
	for _, each := range p.pipelines {
		found, compareErr := each.Checker().Compare(ctx)
		findings, err = append(findings, found...), errors.Join(err, compareErr)
	}
	return findings, err
}
