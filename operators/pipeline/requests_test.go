package pipeline

import (
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

// This file plays the broker: it writes to git what a tenant's requests would.

type edit = func(*record.Record)

func linked(r *record.Record) { r.Desired.Frozen, r.Desired.Linked = "", "redis" }

func withErrands(r *record.Record) {
	r.Settings.Errands = record.Errands{PostDeploy: []string{"smoke", "warm"}, PreDelete: []string{"backup"}}
}

func withParameters(parameters map[string]any) edit {
	return func(r *record.Record) { r.Desired.Parameters = parameters }
}

func begin(r *record.Record, kind record.Kind) completion.Epoq {
	now, last := time.Now(), completion.Epoq{}
	if len(r.Operations) > 0 {
		last = r.Last().Epoq
	}
	epoq := completion.Next(now, last)
	r.Operations = append(slices.Clone(r.Operations), record.Operation{Kind: kind, Epoq: epoq, Started: now, Deadline: now.Add(time.Hour)})
	r.Deletion = (record.Deletion{})
	if kind != record.Delete {
		r.Desired.Epoq = epoq
	}
	return epoq
}

func newRecord(id string, edits ...edit) *record.Record {
	r := &record.Record{
		InstanceID: id, Deployment: "r_" + id, Service: "redis", ServiceID: "redis-service", Organization: "o1", Space: "s1",
		Desired: record.Values{PlanID: "small", Frozen: "redis/1", Parameters: map[string]any{}},
	}
	begin(r, record.Create)
	for _, edit := range edits {
		edit(r)
	}
	return r
}

// placing returns the edits that give an instance its templates. A pinned
// instance gets copies of the live model, which is all that freezing comes to here.
func (s *site) placing(tip *gitstore.Snapshot, r *record.Record) templates.Edits {
	s.Helper()
	m, err := s.reader.Model(tip, tip, nil, record.Values{Linked: "redis"})
	s.must(err)
	vars, keys, err := r.Vars(func(name string) string { return name })
	s.must(err)
	files := manifests.Files(m.Template()).ForPlan(r.Desired.PlanID).WithMarker(keys)
	files[record.VarsFile] = vars
	edits, err := s.reader.Place(tip, r, m, files)
	s.must(err)
	for path, file := range edits.Write {
		if file.Mode == fs.ModeSymlink && r.Desired.Linked == "" {
			data, err := tip.ReadFile(filepath.Join(filepath.Dir(path), string(file.Data)))
			s.must(err)
			edits.Write[path] = templates.File{Data: data, Mode: 0o644}
		}
	}
	return edits
}

func (s *site) place(records ...*record.Record) {
	s.Helper()
	var edits []templates.Edits
	var enable []string
	tip := s.tip(s.templates)
	for _, r := range records {
		edits = append(edits, s.placing(tip, r))
		enable = append(enable, s.reader.Paths(r.Deployment).Enable, "---\n")
	}
	s.commit(s.templates, edits...)
	s.write(s.secrets, enable...)
}

func (s *site) create(id string, edits ...edit) completion.Epoq {
	s.Helper()
	r := newRecord(id, edits...)
	s.place(r)
	return r.Desired.Epoq
}

// deployed creates an instance and has it deployed.
func (s *site) deployed(id string, edits ...edit) completion.Epoq {
	s.Helper()
	epoq := s.create(id, edits...)
	s.must(s.once())
	return epoq
}

func (s *site) record(id string) *record.Record {
	s.Helper()
	shared, err := s.reader.Record(s.tip(s.templates), id)
	s.must(err)
	r := *shared
	r.Operations = slices.Clone(r.Operations)
	return &r
}

func (s *site) update(id string, edits ...edit) completion.Epoq {
	s.Helper()
	r := s.record(id)
	epoq := begin(r, record.Update)
	for _, edit := range edits {
		edit(r)
	}
	s.place(r)
	return epoq
}

// delete takes an instance as far as the broker does before a pipeline may act.
func (s *site) delete(id string, edits ...edit) completion.Epoq {
	s.Helper()
	r := s.record(id)
	epoq := begin(r, record.Delete)
	r.Deletion = record.Deletion{Dismantled: true, Cleared: true}
	for _, edit := range edits {
		edit(r)
	}
	s.write(s.secrets, s.reader.Paths(r.Deployment).Enable, "")
	dismantle, err := s.reader.Dismantle(s.tip(s.templates), r)
	s.must(err)
	s.commit(s.templates, dismantle)
	return epoq
}

// amend changes a record and nothing else.
func (s *site) amend(id string, change edit) {
	s.Helper()
	r := s.record(id)
	change(r)
	var edits templates.Edits
	s.must(edits.PutRecord(r))
	s.commit(s.templates, edits)
}

func lastOf(r *record.Record) *record.Operation { return &r.Operations[len(r.Operations)-1] }

func succeeded(r *record.Record) { lastOf(r).Outcome = completion.Succeeded }
func overdue(r *record.Record)   { lastOf(r).Deadline = time.Now().Add(-time.Second) }
func buried(r *record.Record)    { succeeded(r); r.Deletion.Gone = time.Now() }

func retained(r *record.Record) {
	succeeded(r)
	r.Deletion.Cleared, r.Deletion.RetainUntil = false, time.Now().Add(time.Hour)
}
