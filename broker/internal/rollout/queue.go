package rollout

import (
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

const (
	queueLength = 1000
	// queueLife bounds how long an instance whose window has opened goes unnoticed, while others keep a rollout busy.
	queueLife = 20 * time.Second
)

// A queue holds the instances that came next when a replica last looked at the whole
// fleet, so that most steps need no such look. Each is judged anew at its turn: an old
// queue can change only the order. The zero value is empty.
type queue struct {
	rollout completion.Epoq
	ids     map[string][]string // by director
	expires time.Time
	// credHubs outlast a fill.
	credHubs credHubFailures
}

// fill takes the instances that could start now if there were room.
func (q *queue) fill(p *progress, svc *service.Service, now time.Time) {
	*q = queue{credHubs: q.credHubs}
	if _, doubtful := p.LeftBehind[unreadableReason]; doubtful || svc == nil {
		return
	}
	q.rollout, q.expires, q.ids = p.ID, now.Add(queueLife), map[string][]string{}
	for _, turn := range p.nextTurns(svc, now, queueLength) {
		q.ids[turn.DirectorName()] = append(q.ids[turn.DirectorName()], turn.InstanceID)
	}
}

// glance returns a rollout's progress with only the front of the queue waiting. It returns
// nil if it takes the whole fleet to know that, as when a record cannot be read or a step's has vanished.
func (q *queue) glance(v fleet.View, r record.Rollout) *progress {
	isCurrent := q.rollout == r.ID && v.Now.Before(q.expires) && len(r.FailedCanaries) == 0
	if _, doubtful := r.LeftBehind[unreadableReason]; doubtful || !isCurrent || !r.Ended.IsZero() {
		return nil
	}
	p := &progress{Rollout: r.Clone(), Deleted: r.Skipped, partial: true}
	ids := map[string]bool{}
	for id := range p.named() {
		ids[id] = true
	}
	for _, queued := range q.ids {
		for _, id := range frontOf(queued) {
			ids[id] = true
		}
	}
	instances, err := v.ListOpen(ids)
	for _, i := range instances {
		delete(ids, i.Record.InstanceID)
	}
	if err != nil || slices.ContainsFunc(slices.Concat(r.InFlight, r.Failed), func(step record.RolloutStep) bool { return ids[step.InstanceID] }) {
		return nil
	}
	addHealth(v, r, instances)
	p.look(instances, v.Now, nil)
	if p.allStalled && len(v.Directors()) > 1 { // the rest of the fleet may have work for another
		return nil
	}
	if p.State == record.RolloutRunning {
		p.Elsewhere = placesElsewhere(v, r, lifecycle.List{Instances: instances})
	}
	clear(ids)
	for _, w := range p.Waiting {
		ids[w.InstanceID] = true
	}
	for director, queued := range q.ids {
		front := frontOf(queued)
		q.ids[director] = append(slices.DeleteFunc(slices.Clone(front), func(id string) bool { return !ids[id] }), queued[len(front):]...)
	}
	return p
}

func frontOf(queued []string) []string { return queued[:min(len(queued), maxTries)] }
