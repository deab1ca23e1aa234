package instances

import (
	"cmp"
	"context"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates/record"
)

// Poll judges the operation that a token names. It answers from memory, unless the answer would be one that the
// platform cannot take back.
func (c *Controller) Poll(ctx context.Context, id, operation string) (lifecycle.Instance, lifecycle.Verdict, error) {
	if token, isOnDemand := lifecycle.ParseOnDemandToken(operation); isOnDemand {
		found, err := c.pollOnDemand(ctx, id, token)
		return lifecycle.Instance{}, found, err
	}
	token, coab := lifecycle.ParseToken(operation), lifecycle.ParseCOABToken(operation)
	resumes := coab.Kind == record.Create || coab.Kind == record.Update
	if v, err := c.Fleet.Cached(); err == nil {
		if i, err := v.For(ctx).CachedInstance(id); err == nil && !i.Ahead(token) && (!i.Adopted || coab.Kind == "") {
			if found := i.Poll(token, v.Now); c.trusted(i, found, v.Now) {
				return i, found, nil
			}
		}
	}
	v, i, err := c.bestInstance(ctx, id)
	if err == nil && i.Adopted && resumes {
		i, err = c.resume(ctx, v, i, coab)
	}
	switch {
	case err != nil:
		return i, lifecycle.Verdict{}, err
	case v.Stale != nil && i.Ahead(token):
		return i, lifecycle.Verdict{}, v.Stale
	}
	switch err := v.Vanished(i, id); {
	case err != nil:
		return i, lifecycle.Verdict{}, err
	case i.Record == nil && (token.Kind == record.Delete || coab.Kind == record.Delete):
		return i, lifecycle.Verdict{}, cmp.Or(v.ConfirmUnknown(ctx, id), error(lifecycle.Refuse(lifecycle.Gone, "The instance does not exist.")))
	case i.Record == nil:
		return i, lifecycle.Verdict{}, lifecycle.Missing(lifecycle.Absent)
	}
	found := i.Poll(token, v.Now)
	switch {
	case c.mustRecordCreate(i, found, v.Now):
		if recorded, verdict, err := c.recordVerdict(ctx, id, token); err == nil {
			return recorded, verdict, nil
		}
		return i, found.Unrecorded(), nil // the loop tries the same commit, and logs why it fails
	case i.BeforeTelling(found, v.Now) != nil && !c.Fleet.ReadOnly:
		return c.recordVerdict(ctx, id, token)
	case v.Stale == nil:
		c.Fleet.Confirm(id, found)
	case found.Cause == completion.Superseded:
		// A newer record that cannot be read now would explain the marker.
		return i, lifecycle.Verdict{}, v.Stale
	}
	return i, found, nil
}

// bestInstance reads an instance afresh, or from memory while git is down. A delete
// that only missing files show to be done needs secrets that were read after it was seen.
func (c *Controller) bestInstance(ctx context.Context, id string) (v fleet.View, i lifecycle.Instance, err error) {
	for before := (lifecycle.Token{}); ; {
		if v, err = c.Fleet.Best(ctx); err != nil {
			return v, lifecycle.Instance{}, err
		}
		i, err = v.Instance(id)
		switch absent := i.DeletedByAbsence(v.Now); {
		case err != nil, absent == lifecycle.Token{}:
			return v, i, err
		case v.Stale != nil, absent == before:
			return v, i, v.Stale
		default:
			before = absent
		}
	}
}

func (c *Controller) mustRecordCreate(i lifecycle.Instance, found lifecycle.Verdict, now time.Time) bool {
	return !c.Fleet.ReadOnly && i.TellsUnrecordedCreate(found, now)
}

// recordVerdict judges an operation again, and commits what must be in git before the platform hears of that.
func (c *Controller) recordVerdict(ctx context.Context, id string, token lifecycle.Token) (i lifecycle.Instance, found lifecycle.Verdict, _ error) {
	ctx, cancel := context.WithTimeout(ctx, fleet.FollowTimeout)
	defer cancel()
	err := c.Fleet.Commit(ctx, func(v fleet.View) (_ gitstore.Change, err error) {
		if i, err = v.Instance(id); err != nil || i.Record == nil {
			return gitstore.Change{}, cmp.Or(err, v.Vanished(i, id), error(lifecycle.Refuse(lifecycle.Gone, "The instance does not exist.")))
		}
		found = i.Poll(token, v.Now)
		rec := i.BeforeTelling(found, v.Now)
		if rec == nil {
			return gitstore.Change{}, nil
		}
		if found.State == completion.Succeeded {
			return fleet.RecordChange(rec, string(lifecycle.RecordOutcome))
		}
		return fleet.RecordChange(rec, "record timeout of")
	})
	return i, found, err
}

// trusted reports whether a verdict from memory can be given as it is. A failure,
// or a delete's success, that rests on files and not on the record must have
// been confirmed by a fresh read once.
func (c *Controller) trusted(i lifecycle.Instance, found lifecycle.Verdict, now time.Time) bool {
	if c.mustRecordCreate(i, found, now) {
		return false
	}
	deleted := found.Token.Kind == record.Delete && found.State == completion.Succeeded
	if found.Cause == "" && (!deleted || found.Token != lifecycle.TokenOf(i.Record) || i.Record.Last().Outcome == completion.Succeeded) {
		return true
	}
	return c.Fleet.Confirmed(i.Record.InstanceID, found)
}

// resume answers the poll of a create or update that COAB accepted. If that is
// still running, the poll writes: its token is the only sign of
// the operation, and the record lets the background loop finish it.
func (c *Controller) resume(ctx context.Context, v fleet.View, i lifecycle.Instance, token lifecycle.COABToken) (lifecycle.Instance, error) {
	resumed, err := asResumed(v, i, token)
	if err != nil {
		return resumed, err
	}
	canWrite := !c.Fleet.ReadOnly && v.Stale == nil
	if !canWrite || resumed.Status(v.Now).State != completion.InProgress {
		return resumed, nil
	}
	ctx, cancel := context.WithTimeout(ctx, fleet.FollowTimeout)
	defer cancel()
	return resumed, c.Fleet.CommitOnCachedSecrets(ctx, func(v fleet.View) (gitstore.Change, error) {
		i, err := v.Instance(i.Record.InstanceID)
		if err != nil || !i.Adopted {
			return gitstore.Change{}, err
		}
		if i, err = asResumed(v, i, token); err != nil {
			return gitstore.Change{}, err
		}
		return fleet.RecordChange(i.Record, "take over")
	})
}

// asResumed reads the manifest again, since what counts as deployed depends on the operation.
func asResumed(v fleet.View, i lifecycle.Instance, token lifecycle.COABToken) (_ lifecycle.Instance, err error) {
	i.Actual, err = v.Reader.ActualOf(v.Secrets, i.Resume(token, v.Now).Record)
	return i.Resume(token, v.Now), err
}
