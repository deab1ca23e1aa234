package instances

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/background"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// followersAtOnce bounds the linked instances that are updating, above which an edit starts no more. Each has a timeout.
const followersAtOnce = 4

// FollowModels redeploys, until ctx ends, the linked instances that cannot take an edit of their
// model with their desired values: those are of a failed update, or have a secret in clear.
func (c *Controller) FollowModels(ctx context.Context) {
	f := follower{Controller: c, firstSeen: map[string]string{}, notBefore: map[string]time.Time{}}
	for rest := time.Duration(0); background.Sleep(ctx, max(rest, 4*background.Tick)); {
		start := time.Now()
		due := f.due()
		rest = background.Rest(start)
		for _, rec := range due {
			f.follow(ctx, rec)
		}
	}
}

type follower struct {
	*Controller
	// firstSeen has the digests of the models when this replica first read them, for records that have none.
	firstSeen map[string]string
	// notBefore has the instances that were refused.
	notBefore map[string]time.Time
}

// modelDigest identifies what a linked model is now.
func modelDigest(v fleet.View, name string) (string, error) {
	model, err := v.Reader.Model(v.Templates, v.Models, nil, record.Values{Linked: name})
	if err != nil {
		return "", err
	}
	digest := model.Digest()
	return fmt.Sprintf("%x", digest[:8]), nil
}

// due returns the records of the instances to redeploy now.
func (f *follower) due() (due []*record.Record) {
	v, err := f.Fleet.Cached()
	if err != nil {
		return nil
	}
	records, _ := v.Reader.Records(v.Templates) // the main loop logs what cannot be read
	digests, room := map[string]string{}, followersAtOnce
	for _, rec := range records {
		name := rec.Desired.Linked
		if name == "" || rec.Last().Kind == record.Delete {
			continue
		}
		if _, known := digests[name]; !known {
			digests[name], _ = modelDigest(v, name) // the pipeline reports a model that cannot be read
		}
		edited, hasSecret := f.isEdited(rec, digests[name]), false
		if edited {
			hasSecret = f.Vaults.CanMove(rec, v.ServiceOf(rec))
		}
		if rec.Settled() && !hasSecret {
			continue
		}
		i, err := v.Observe(rec)
		switch state := i.State(v.Now); {
		case err != nil:
		case state == lifecycle.Updating && rec.Last().Origin == record.ByRedeploy:
			room--
		case !edited || v.Now.Before(f.notBefore[rec.InstanceID]):
		case i.DesiresFailedChange(), hasSecret && state == lifecycle.Ready && !i.EditFailed():
			due = append(due, rec)
		}
	}
	return due[:min(len(due), max(room, 0))]
}

// isEdited reports whether a record's model, which has a digest now, has changed since the latest operation.
func (f *follower) isEdited(rec *record.Record, digest string) bool {
	if digest == "" {
		return false
	}
	if then := rec.Last().Model; then != "" {
		return then != digest
	}
	if f.firstSeen[rec.Desired.Linked] == "" {
		f.firstSeen[rec.Desired.Linked] = digest
	}
	return f.firstSeen[rec.Desired.Linked] != digest
}

var errOvertaken = errors.New("it has had another operation meanwhile")

func (f *follower) follow(ctx context.Context, seen *record.Record) {
	id := seen.InstanceID
	_, err := f.repair(ctx, id, RepairOptions{}, func(i lifecycle.Instance, svc *service.Service, now time.Time) (lifecycle.Decision, error) {
		if i.Record.Last().Epoq != seen.Last().Epoq {
			return lifecycle.Decision{}, errOvertaken
		}
		return lifecycle.FollowModel(i, svc, now)
	})
	delete(f.notBefore, id)
	if err == nil || errors.Is(err, errOvertaken) || ctx.Err() != nil {
		return
	}
	f.notBefore[id] = f.Fleet.Now().Add(time.Minute)
	f.Fleet.Log.Warn("a linked instance was not redeployed for the edit of its model, and will be tried again", "instance_id", id, "error", err)
}
