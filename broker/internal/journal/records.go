package journal

import (
	"cmp"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/describe"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/runs"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// The records know how recent work stands now, and who asked for it where the commits do not say or are gone.

func (b *book) readRecord(v fleet.View, i lifecycle.Instance) error {
	rec := i.Record
	described := describe.Operations(i, v.Now) // newest first
	for n, op := range rec.Operations {
		now := described[len(described)-1-n]
		e := b.recorded(rec, op)
		e.Result = cmp.Or(Result(now.State), e.Result)
		if now.State == completion.Failed {
			e.Reason = rec.Redact(now.Description)
		}
	}
	if rec.QueuedDelete != nil {
		b.recorded(rec, *rec.QueuedDelete).Result = Result(completion.Pending)
	}
	list, err := runs.List(v, rec.InstanceID)
	for _, r := range list {
		e := b.begin(key{run, rec.InstanceID, r.ID}, Entry{Time: r.Requested, InstanceID: rec.InstanceID, Who: nobodyKnown, Action: "run", Detail: r.Extension, ID: r.ID})
		if e.Who == nobodyKnown {
			e.Who = whoRan(r)
		}
		if i.DeploymentIsGone() { // the reports go with it, and only the history of the secrets has them
			continue
		}
		if e.Result = Result(r.State); r.State == completion.Failed {
			e.Reason = rec.Redact(r.Description)
		}
	}
	return err
}

// recorded returns the entry of an operation, which it adds if no commit has.
func (b *book) recorded(rec *record.Record, op record.Operation) *Entry {
	k := key{operation, rec.InstanceID, op.Epoq.String()}
	if step := (key{rolloutStep, rec.InstanceID, op.Rollout}); b.byKey[k] == nil && b.byKey[step] != nil {
		b.byKey[k] = b.byKey[step]
		delete(b.byKey, step)
	}
	e := b.begin(k, Entry{Time: op.Started, InstanceID: rec.InstanceID, Who: nobodyKnown})
	e.ID, e.Action = k.id, actionOf(string(op.Kind), op.Origin.String())
	if e.Who == nobodyKnown {
		e.Who = whoBegan(op)
	}
	return e
}

func whoBegan(op record.Operation) Who {
	switch op.Origin {
	case record.ByPlatform, record.ByDashboard:
		return Who{"tenant", op.User, op.Login}
	case record.ByRollout:
		return whoIs(fleet.Caller{Loop: "rollout"})
	}
	if op.Operator == "" { // it may have followed the edit of a linked model
		return nobodyKnown
	}
	return whoIs(fleet.Caller{Operator: op.Operator})
}

func whoRan(r runs.Run) Who {
	switch {
	case r.Scheduled:
		return whoIs(fleet.Caller{Loop: "schedule"})
	case r.Operator != "":
		return whoIs(fleet.Caller{Operator: r.Operator})
	case r.User != "":
		return Who{Kind: "tenant", Name: r.User}
	}
	return nobodyKnown
}

func (b *book) readRollouts(v fleet.View) error {
	latest, err := v.Reader.Rollouts(v.Templates)
	for _, r := range latest {
		e := b.begin(key{rollout, r.Service, r.ID.String()}, Entry{Time: r.Started, Service: r.Service, Who: nobodyKnown, Action: "start rollout", ID: r.ID.String()})
		e.Result, e.Reason = Result(r.State), strings.TrimSpace(r.Reason)
	}
	return err
}
