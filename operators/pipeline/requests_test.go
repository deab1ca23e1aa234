package pipeline

import (
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators"
	"github.com/epoq-broker/epoq/templates"
)

// This file plays the broker: it writes to git what a tenant's requests would.

type edit = func(*templates.Record)

func linked(r *templates.Record) { r.Desired.Frozen, r.Desired.Linked = "", "redis" }

func withErrands(r *templates.Record) {
	r.Terms.Errands = templates.Errands{PostDeploy: []string{"smoke", "warm"}, PreDelete: []string{"backup"}}
}

func withParameters(parameters map[string]any) edit {
	return func(r *templates.Record) { r.Desired.Parameters = parameters }
}

func begin(r *templates.Record, kind templates.Kind) completion.Epoq {
	now, last := time.Now(), completion.Epoq{}
	if len(r.Operations) > 0 {
		last = r.Last().Epoq
	}
	epoq := completion.Next(now, last)
	r.Operations = append(slices.Clone(r.Operations), templates.Operation{Kind: kind, Epoq: epoq, Started: now, Deadline: now.Add(time.Hour)})
	if r.Deletion = (templates.Deletion{}); kind != templates.Delete {
		r.Desired.Epoq = epoq
	}
	return epoq
}

func newRecord(id string, edits ...edit) *templates.Record {
	r := &templates.Record{
		InstanceID: id, Deployment: "r_" + id, Service: "redis", ServiceID: "redis-service", Organization: "o1", Space: "s1",
		Desired: templates.Values{PlanID: "small", Frozen: "redis/1", Parameters: map[string]any{}},
	}
	begin(r, templates.Create)
	for _, edit := range edits {
		edit(r)
	}
	return r
}

// placing returns the edits that give an instance its templates. A pinned
// instance gets copies of the live model, which is all that freezing comes to here.
func (s *site) placing(tip *gitstore.Snapshot, r *templates.Record) templates.Edits {
	s.Helper()
	m, err := s.reader.Model(tip, tip, nil, templates.Values{Linked: "redis"})
	s.must(err)
	vars, keys, err := r.Vars(func(name string) string { return name })
	s.must(err)
	files := operators.Files(m.Template()).ForPlan(r.Desired.PlanID).WithMarker(keys)
	files[templates.VarsFile] = vars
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

func (s *site) place(records ...*templates.Record) {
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

func (s *site) record(id string) *templates.Record {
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
	epoq := begin(r, templates.Update)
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
	epoq := begin(r, templates.Delete)
	r.Deletion = templates.Deletion{Dismantled: true, Cleared: true}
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

func lastOf(r *templates.Record) *templates.Operation { return &r.Operations[len(r.Operations)-1] }

func succeeded(r *templates.Record) { lastOf(r).Outcome = completion.Succeeded }
func overdue(r *templates.Record)   { lastOf(r).Deadline = time.Now().Add(-time.Second) }
func buried(r *templates.Record)    { succeeded(r); r.Deletion.Gone = time.Now() }

func retained(r *templates.Record) {
	succeeded(r)
	r.Deletion.Cleared, r.Deletion.RetainUntil = false, time.Now().Add(time.Hour)
}
