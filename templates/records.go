package templates

import (
	"fmt"
	"io/fs"
	"slices"

	"github.com/epoq-broker/epoq/templates/internal/repofs"
	"github.com/epoq-broker/epoq/templates/record"
)

// PutRecord writes an instance's record.
func (e *Edits) PutRecord(rec *record.Record) error {
	return e.put(recordPath(rec.InstanceID), rec.Encode)
}

// Forget removes an instance's record and those of its bindings, runs and actions.
func (e *Edits) Forget(id string) {
	e.Remove = append(e.Remove, recordPath(id), bindingsOf(id), runsOf(id), actionsOf(id))
}

// Children returns the records that name an instance as their parent, whatever
// their service and state. The error is as for Records.
func (r *Reader) Children(templates fs.FS, id string) ([]*record.Record, error) {
	return r.recordsThat(templates, func(rec *record.Record) bool { return rec.Parent.InstanceID == id })
}

// Recorded returns the deployments that a readable record names, whatever its service.
func (r *Reader) Recorded(templates fs.FS) map[string]bool {
	records, _ := r.recordsThat(templates, func(*record.Record) bool { return true }) // Records names the others
	names := make(map[string]bool, len(records))
	for _, rec := range records {
		names[rec.Deployment] = true
	}
	return names
}

// Record returns an instance's record, whatever its service, or nil when there
// is none. A record that cannot be read is an error, never an absent instance.
func (r *Reader) Record(templates fs.FS, id string) (*record.Record, error) {
	return r.recordAt(templates, recordPath(id))
}

func (r *Reader) recordAt(templates fs.FS, path string) (*record.Record, error) {
	rec, _, err := r.records.Parse(templates, path, func(data []byte) (*record.Record, error) {
		rec, err := record.Parse(data)
		if err == nil && recordPath(rec.InstanceID) != path {
			return nil, fmt.Errorf("the record of %s belongs at %s", rec.InstanceID, recordPath(rec.InstanceID))
		}
		return rec, err
	})
	return rec, err
}

// A shard is one directory of records.
type shard struct {
	all    []*record.Record
	served []*record.Record // of the reader's services
	open   []*record.Record // served, and not Settled
}

// Records returns the records of the reader's services. Those that cannot be
// read are left out and named in the error, so use the result in any case.
func (r *Reader) Records(templates fs.FS) ([]*record.Record, error) {
	groups, err := r.RecordGroups(templates)
	return slices.Concat(groups...), err
}

// RecordGroups is Records in groups, none of them empty. A group is the same slice
// for as long as its records stay the same, and must not be changed.
func (r *Reader) RecordGroups(templates fs.FS) (groups [][]*record.Record, _ error) {
	shards, err := r.allShards(templates)
	for _, s := range shards {
		if len(s.served) > 0 {
			groups = append(groups, s.served)
		}
	}
	return groups, err
}

// OpenRecords is Records without those that are Settled, and takes no time for them.
func (r *Reader) OpenRecords(templates fs.FS) (records []*record.Record, _ error) {
	shards, err := r.allShards(templates)
	for _, s := range shards {
		records = append(records, s.open...)
	}
	return records, err
}

func (r *Reader) recordsThat(templates fs.FS, match func(*record.Record) bool) (records []*record.Record, _ error) {
	shards, err := r.allShards(templates)
	for _, s := range shards {
		for _, rec := range s.all {
			if match(rec) {
				records = append(records, rec)
			}
		}
	}
	return records, err
}

func (r *Reader) allShards(templates fs.FS) ([]shard, error) {
	shards, _, err := r.shardLists.Load(templates, instancesDir, func(fs.FileInfo) ([]shard, error) {
		// Several loops wake at each commit, and would all parse what it has changed.
		r.readingShards.Lock()
		defer r.readingShards.Unlock()
		return r.shards.Shards(templates, instancesDir, func(dir string) (shard, error) { return r.readShard(templates, dir) })
	})
	return shards, err
}

func (r *Reader) readShard(templates fs.FS, dir string) (s shard, err error) {
	s.all, err = repofs.ReadAll(templates, dir, func(path string) (*record.Record, error) { return r.recordAt(templates, path) })
	for _, rec := range s.all {
		if !r.Serves(rec.Service) {
			continue
		}
		s.served = append(s.served, rec)
		if !rec.Settled() {
			s.open = append(s.open, rec)
		}
	}
	for _, old := range r.shards.Last(dir).all {
		if !slices.ContainsFunc(s.all, func(rec *record.Record) bool { return rec.InstanceID == old.InstanceID }) {
			r.records.Forget(recordPath(old.InstanceID))
		}
	}
	return s, err
}
