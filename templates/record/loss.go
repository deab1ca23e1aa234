package record

import (
	"errors"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/completion"
)

// A Loss is a broker's note that an instance's record has vanished or gone back,
// as by a restore. Once both repositories are restored, nothing else in git shows that.
// The broker removes the note once the record has moved on.
type Loss struct {
	InstanceID string `json:"instance_id"`
	Deployment string `json:"deployment_name"`
	Service    string `json:"service"`
	// Kind and Epoq are those of the last operation that the broker had seen.
	Kind    Kind            `json:"kind"`
	Epoq    completion.Epoq `json:"epoq"`
	Noticed time.Time       `json:"noticed"`
	// Left is the epoq of the last operation that the record still had, if it had not vanished.
	Left completion.Epoq `json:"left,omitzero"`
	// PlanIDs are the plans that the platform may have been left with by what is lost.
	PlanIDs []string `json:"plan_ids,omitempty"`
	// Traced says that no note shows the loss, but a Trace. That has a child's ParentID too.
	Traced   bool   `json:"-"`
	ParentID string `json:"-"`
}

// LossOf returns the note for a record that has vanished or gone back from this state.
func LossOf(before *Record, noticed time.Time) *Loss {
	last := before.Last()
	plans := append([]string{before.ToldPlanID, last.PlanID}, before.OtherToldPlanIDs...)
	plans = slices.DeleteFunc(plans, func(id string) bool { return id == "" })
	slices.Sort(plans)
	return &Loss{
		InstanceID: before.InstanceID, Deployment: before.Deployment, Service: before.Service,
		Kind: last.Kind, Epoq: last.Epoq, Noticed: noticed.UTC(), PlanIDs: slices.Compact(plans),
	}
}

// Stands reports whether the instance's record, which may be nil, is still as the loss left it.
func (l *Loss) Stands(rec *Record) bool {
	if rec == nil {
		return true
	}
	last := rec.Last()
	isMadeGood := l.OfSuccessOnly() && last.Outcome == completion.Succeeded
	return last.Epoq == l.Left && !isMadeGood
}

// OfSuccessOnly reports whether the record was left with its create, and has lost that this had succeeded.
func (l *Loss) OfSuccessOnly() bool { return l.Kind == Create && l.Epoq == l.Left }

// ParseLoss reads the note of a loss.
func ParseLoss(data []byte) (*Loss, error) {
	loss, err := decode[Loss](data)
	if err == nil && (!ValidID(loss.InstanceID) || loss.Epoq.IsZero()) {
		return nil, errors.New("instance_id or epoq is missing or not valid")
	}
	return loss, err
}

// Encode returns the content of the note's file.
func (l *Loss) Encode() ([]byte, error) {
	return encode(struct {
		header
		*Loss
	}{header{format}, l})
}
