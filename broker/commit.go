package broker

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
)

const (
	// A write and what follows it stay well inside the 60 s that platforms wait.
	writeTimeout  = 25 * time.Second
	followTimeout = 10 * time.Second
)

// commit runs decide on the tip of the templates repository, with the rest of v,
// and commits what it returns. decide runs again whenever the race is lost.
func (b *Broker) commit(ctx context.Context, v view, decide func(view) (gitstore.Change, error)) error {
	_, err := b.options.Templates.Update(ctx, func(snapshot *gitstore.Snapshot) (gitstore.Change, error) {
		return decide(b.withTemplates(v, snapshot))
	})
	return err
}

// commitFresh is commit on a view that is fresh throughout.
func (b *Broker) commitFresh(ctx context.Context, decide func(view) (gitstore.Change, error)) error {
	v, err := b.freshButTemplates(ctx, true)
	if err != nil {
		return err
	}
	return b.commit(ctx, v, decide)
}

// changeOf turns edits into a commit, with a subject as COAB's. It holds no tenant's
// text: ids have no spaces or brackets, so they cannot say "[skip ci]".
func changeOf(edits templates.Edits, record *templates.Record, verb string) gitstore.Change {
	subject := fmt.Sprintf("%s broker: %s instance id=%s", cmp.Or(record.Terms.DisplayName, record.Service), verb, record.InstanceID)
	change := gitstore.Change{Message: fmt.Sprintf("%s\n\nEpoq: %s\n", subject, record.Last().Epoq)}
	addEdits(&change, edits)
	return change
}

func addEdits(change *gitstore.Change, edits templates.Edits) {
	for _, path := range edits.Remove {
		change.Remove(path)
	}
	for _, path := range slices.Sorted(maps.Keys(edits.Write)) {
		change.Write(path, edits.Write[path].Data, edits.Write[path].Mode)
	}
}

// recordChange is the commit of a record and nothing else.
func recordChange(record *templates.Record, verb string) (gitstore.Change, error) {
	var edits templates.Edits
	err := edits.PutRecord(record)
	return changeOf(edits, record, verb), err
}

// An acceptance is a decision, with what the answer needs.
type acceptance struct {
	lifecycle.Decision
	dashboard string
}

func (a acceptance) operation() string {
	if !a.Async {
		return ""
	}
	return lifecycle.TokenOf(a.Record).String()
}

// A decider decides a request for an instance, and returns its service if known.
type decider func(view, lifecycle.Instance) (lifecycle.Decision, *templates.Service, error)

// accept decides a request that may change an instance, commits the decision, and
// takes the step that follows it. It returns once git has the commit, or has
// confirmed the state on which there was nothing to commit.
func (b *Broker) accept(ctx context.Context, id string, decide decider) (acceptance, error) {
	if err := b.writable(); err != nil {
		return acceptance{}, err
	}
	defer b.jobs.hold(id)()
	var accepted acceptance
	var tried []acceptance
	attempt := func(v view) (change gitstore.Change, err error) {
		// A push whose reply was lost may have landed, with more on top of it since.
		for _, accepted = range tried {
			if record, _ := b.reader.Record(v.templates, id); accepted.LandedIn(record) {
				return change, nil
			}
		}
		if accepted, change, err = b.decide(v, id, decide); err == nil {
			tried = append(tried, accepted)
		}
		return change, err
	}
	writeCtx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	done, err := b.commitIfNew(writeCtx, id, attempt, &accepted)
	if !done {
		err = b.commitFresh(writeCtx, attempt)
	}
	if err != nil {
		return acceptance{}, err
	}
	b.follow(ctx, accepted.Decision)
	return accepted, nil
}

// commitIfNew saves a create the check of the secrets repository, since nothing
// there bears on an id that has neither a past nor a parent. done is false if
// the request turns out to be any other, or is refused: that needs a fresh view.
func (b *Broker) commitIfNew(ctx context.Context, id string, attempt func(view) (gitstore.Change, error), accepted *acceptance) (done bool, err error) {
	if !b.seemsAbsent(id) {
		return false, nil
	}
	v, err := b.freshButTemplates(ctx, false)
	if err != nil {
		return true, err
	}
	err = b.commit(ctx, v, func(v view) (gitstore.Change, error) {
		change, refused := attempt(v)
		done = refused == nil && accepted.Write == lifecycle.DesiredState && len(accepted.Record.Operations) == 1 && accepted.Record.Parent.InstanceID == ""
		if !done {
			return gitstore.Change{}, nil
		}
		return change, nil
	})
	return done || err != nil, err
}

func (b *Broker) seemsAbsent(id string) bool {
	v, err := b.cached()
	if err != nil {
		return false
	}
	i, err := b.instance(v, id)
	return i.Record == nil && err == nil
}

func (b *Broker) decide(v view, id string, decide decider) (acceptance, gitstore.Change, error) {
	i, err := b.instanceWithValues(v, id)
	if err != nil {
		return acceptance{}, gitstore.Change{}, err
	}
	decision, service, err := decide(v, i)
	if err != nil {
		return acceptance{}, gitstore.Change{}, err
	}
	accepted := acceptance{Decision: decision}
	if service != nil {
		accepted.dashboard = service.Dashboard(decision.Record, decision.Record.Desired)
	}
	var edits templates.Edits
	verb := string(decision.Record.Last().Kind)
	switch decision.Write {
	case lifecycle.Nothing:
		return accepted, gitstore.Change{}, nil
	case lifecycle.RecordOnly:
		err = edits.PutRecord(decision.Record)
		if !decision.Async {
			verb = "record context of"
		}
	case lifecycle.DesiredState:
		edits, err = b.place(v, i, decision.Record, service)
	}
	if err == nil && decision.Async {
		err = b.excludeRuns(v, i, decision.Record.Last().Kind, &edits)
	}
	if err != nil {
		return acceptance{}, gitstore.Change{}, err
	}
	return accepted, changeOf(edits, decision.Record, verb), nil
}

// follow takes the step in git that an accepted request needs next, so that a
// pipeline can start at once. The request stands even if this fails: its record
// is committed, and the background loop finishes it.
func (b *Broker) follow(ctx context.Context, decision lifecycle.Decision) {
	v, err := b.cached()
	if !decision.Async || err != nil {
		return
	}
	i, err := b.instance(v, decision.Record.InstanceID)
	if err != nil {
		return
	}
	// A repeated DELETE leaves the step to the first, as each try makes a commit.
	if step := i.Next(v.now); step == lifecycle.Enable || step == lifecycle.Dismantle && decision.Write != lifecycle.Nothing {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), followTimeout)
		defer cancel()
		b.perform(ctx, dueStep(i, step))
	}
}

func (b *Broker) writable() error {
	if !b.options.ReadOnly {
		return nil
	}
	return lifecycle.Refuse(http.StatusServiceUnavailable, "%s",
		cmp.Or(b.options.ReadOnlyMessage, "The broker is read-only for now: instances cannot be created, updated or deleted. Try again later."))
}
