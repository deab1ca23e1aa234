package fleet

import (
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

// seenRecords are the latest records that a replica has seen, by instance id. A
// restore is known by records that vanish or go back, whatever the commits are.
type seenRecords struct {
	mu      sync.Mutex
	records map[string]*record.Record
	// groups are those of the last view, by the address of their first element.
	groups map[**record.Record][]*record.Record
	// missed are the ids of the records that the last view lacked, or had in an earlier state.
	missed map[string]bool
}

// Regressions compares a view with the earlier ones that it was called on. It returns
// the records that have vanished or gone back, until git has a note of that.
func (v View) Regressions() (lost []*record.Record) {
	s := &v.fleet.seen
	groups, _ := v.Reader.RecordGroups(v.Templates) // one that cannot be read stays as last seen
	s.mu.Lock()
	defer s.mu.Unlock()
	s.compare(groups)
	for id := range s.missed {
		switch loss, err := v.LossOf(s.records[id]); {
		case loss != nil:
			lost = append(lost, s.records[id])
		case err == nil:
			delete(s.missed, id)
			delete(s.records, id)
			if rec, _ := v.Reader.Record(v.Templates, id); rec != nil && v.Reader.Serves(rec.Service) { // LossOf has read it
				s.records[id] = rec
			}
		}
	}
	return lost
}

// compare takes in the groups that have changed.
func (s *seenRecords) compare(groups [][]*record.Record) {
	if s.records == nil {
		s.records, s.missed = map[string]*record.Record{}, map[string]bool{}
	}
	before := s.groups
	s.groups = make(map[**record.Record][]*record.Record, len(groups))
	for _, group := range groups {
		s.groups[&group[0]] = group
	}
	was, is := recordsOutside(before, s.groups), recordsOutside(s.groups, before)
	for rec := range was {
		if !is[rec] {
			s.missed[rec.InstanceID] = true
		}
	}
	for rec := range is {
		if was[rec] {
			continue
		}
		if seen := s.records[rec.InstanceID]; seen == nil || seen == rec || !wentBack(seen, rec) {
			s.records[rec.InstanceID] = rec
			delete(s.missed, rec.InstanceID)
		}
	}
}

// recordsOutside returns the records of those groups that others lacks.
func recordsOutside(groups, others map[**record.Record][]*record.Record) map[*record.Record]bool {
	records := map[*record.Record]bool{}
	for key, group := range groups {
		if others[key] == nil {
			for _, rec := range group {
				records[rec] = true
			}
		}
	}
	return records
}

// LossOf returns the note that a view needs about a record from an earlier one, or nil.
func (v View) LossOf(before *record.Record) (*record.Loss, error) {
	id := before.InstanceID
	rec, err := v.Reader.Record(v.Templates, id)
	if err != nil || rec != nil && !wentBack(before, rec) || rec == nil && !before.Deletion.Gone.IsZero() {
		return nil, err
	}
	if rec == nil {
		adopted, _ := v.adopt(id) // one that cannot be read counts as gone
		rec = adopted.Record
	}
	if noted, err := v.Reader.StandingLoss(v.Templates, id, rec); err != nil || noted != nil {
		return nil, err
	}
	loss := record.LossOf(before, v.Now)
	if rec != nil {
		loss.Left = rec.Last().Epoq
	}
	return loss, nil
}

// lossBehind returns the loss that has left a record as it is, whether or not git has a note of it yet.
func (v View) lossBehind(rec *record.Record) (*record.Loss, error) {
	if noted, err := v.Reader.LossOf(v.Templates, v.Secrets, rec.InstanceID, rec); err != nil || noted != nil {
		return noted, err
	}
	if before := v.fleet.seen.last(rec.InstanceID); before != nil {
		return v.LossOf(before)
	}
	return nil, nil
}

func (s *seenRecords) last(id string) *record.Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.records[id]
}

// wentBack reports whether a record lacks an operation that it once had, and is too recent to have been dropped,
// or the note of what the platform was told: that the operation has failed, or that a create has succeeded.
func wentBack(before, rec *record.Record) bool {
	last, oldest := before.Last().Epoq, rec.Operations[0]
	if gone := before.Deletion.Gone; !gone.IsZero() && oldest.Started.After(gone) {
		return false // the record expired, and the id is in use again
	}
	n := slices.IndexFunc(rec.Operations, func(op record.Operation) bool { return op.Epoq == last })
	if n < 0 {
		return last.Supersedes(oldest.Epoq)
	}
	if wasCreated := before.Last().Kind == record.Create && before.Last().Outcome == completion.Succeeded; wasCreated {
		return rec.Last().Epoq == last && rec.Last().Outcome != completion.Succeeded
	}
	return before.Last().ToldFailed && !rec.Operations[n].ToldFailed
}

// Vanished returns an error if an instance seems absent only because its record is
// lost. The platform must not hear that it is gone, while its deployment runs on.
func (v View) Vanished(i lifecycle.Instance, id string) error {
	if i.Record != nil {
		return nil
	}
	if foreign, err := v.Reader.Record(v.Templates, id); foreign != nil || err != nil {
		return err
	}
	if err := v.KnownLost(id); err != nil {
		return err
	}
	catalog, err := v.Catalog()
	if err != nil {
		return err
	}
	var enabled []string
	adopted := record.OnDemandPrefix + id
	if _, err := fs.Lstat(v.Secrets, v.Reader.Paths(adopted).Enable); err == nil && catalog.Owner(adopted) == nil {
		return fmt.Errorf("%s was adopted, and has no record: restore the templates repository", adopted)
	}
	for _, svc := range catalog.Services {
		if _, err := fs.Lstat(v.Secrets, v.Reader.Paths(svc.DeploymentName(id)).Enable); err == nil {
			enabled = append(enabled, svc.DeploymentName(id))
		}
	}
	if names := v.Orphans(v.Reader, catalog, enabled); len(names) > 0 {
		return fmt.Errorf("%s is enabled but has no record: restore the templates repository, or remove %s and delete the deployment by hand", names[0], v.Reader.Paths(names[0]).Enable)
	}
	return nil
}

// KnownLost returns an error if a replica has seen a record for an id that has none now.
func (v View) KnownLost(id string) error {
	before := v.fleet.seen.last(id)
	loss, err := v.Reader.LossOf(v.Templates, v.Secrets, id, nil)
	if loss != nil {
		return vanished(loss)
	}
	if before != nil && before.Deletion.Gone.IsZero() {
		return vanished(&record.Loss{InstanceID: id})
	}
	return err
}

func vanished(loss *record.Loss) error {
	cleanUp := "delete its deployment by hand"
	if loss.ParentID != "" {
		cleanUp = "delete it by hand from its parent " + loss.ParentID
	}
	return fmt.Errorf("the record of instance %s has vanished, as by a restore of the templates repository: restore the lost commits, or if nobody needs the instance, %s and remove %s", loss.InstanceID, cleanUp, templates.SignOf(loss))
}
