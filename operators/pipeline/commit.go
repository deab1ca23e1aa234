package pipeline

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/repos"
)

// patientRefusals is how often in a row a commit is declined before its content is blamed.
const patientRefusals = 3

// commit makes a change to the secrets repository, provided that the report is still as seen.
// The subject that change gets has no models, so it cannot be rendered.
func (j *job) commit(ctx context.Context, seen completion.Report, change func(work.Subject) (gitstore.Change, error)) error {
	err := j.p.source.Stores.UpdateSecrets(ctx, time.Time{}, func(v repos.View) (gitstore.Change, error) {
		s, err := j.p.source.Find(v, j.id)
		if err != nil {
			return gitstore.Change{}, err
		}
		if !work.SameReport(s.Report(), seen) || s.Deployment() != j.deployment {
			return gitstore.Change{}, errOvertaken
		}
		return change(s)
	})
	if errors.Is(err, gitstore.ErrDeclined) {
		j.refusals++
	} else if err == nil {
		j.refusals = 0
	}
	return err
}

// stillNeeds reports whether a subject still asks for a goal, and has got no result since it was seen.
func (j *job) stillNeeds(s, seen work.Subject, g work.Goal) bool {
	if s.Asked(j.p.source.Now()) != g {
		return false
	}
	i, isInstance := s.(work.Instance)
	if !isInstance { // a run's only result is its report
		return true
	}
	before := seen.(work.Instance).Actual
	return i.Actual.Deployed == before.Deployed && i.Actual.Failed == before.Failed
}

// withNews returns the commit of an entry, with what else git has yet to hear.
func (j *job) withNews(s work.Subject, e work.Entry) (gitstore.Change, error) {
	if !j.gitDown.IsZero() {
		e.GitDelay += int(time.Since(j.gitDown)/time.Second) + 1
	}
	e.Disks, e.Applied = cmp.Or(j.steps.Disks, s.Report().Disks), j.steps.Applied
	if e.Applied != nil && j.refusals >= patientRefusals {
		e.Applied = work.Placeholder(s.(work.Instance).Record, work.MarkerOf(e.Applied).Epoq)
	}
	return s.Change(e, j.p.source.Now())
}

// newsCommitted forgets what withNews has added to a commit that git has accepted.
func (j *job) newsCommitted() { j.steps.Applied, j.gitDown, j.uncancelled = nil, time.Time{}, nil }
