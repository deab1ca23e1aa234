package pipeline

import (
	"fmt"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore/gittest"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// settle gives n instances the result of a successful deploy, and returns a view of them.
func (s *site) settle(p *Pipeline, n int, edits ...edit) repos.View {
	s.Helper()
	var records []*record.Record
	for id := range n {
		records = append(records, newRecord(fmt.Sprint("i", id), edits...))
	}
	s.place(records...)
	v, err := p.source.Stores.AsOf(s.Context(), time.Now())
	s.must(err)
	var files []string
	for _, r := range records {
		manifest, err := p.source.Render(work.Instance{View: v, Instance: lifecycle.Instance{Record: r}})
		s.must(err)
		report, err := completion.Report{Epoq: r.Desired.Epoq, Action: completion.Deploy, State: completion.Succeeded, Digest: work.DigestOf(manifest, nil)}.Encode()
		s.must(err)
		paths := s.reader.Paths(r.Deployment)
		files = append(files, paths.Manifest, string(manifest), paths.Report, string(report))
	}
	s.write(s.secrets, files...)
	v, err = p.source.Stores.AsOf(s.Context(), time.Now())
	s.must(err)
	return v
}

func TestLinkedFleetIsRenderedOnlyWhenItsModelChanges(t *testing.T) {
	s := newSite(t)
	p := s.worker()
	s.settle(p, 3, linked)
	scan := func(until time.Time) (ids []string, unfinished bool) {
		v, err := p.source.Stores.AsOf(t.Context(), time.Now())
		s.must(err)
		needs, complete, err := p.scan(v, until)
		s.must(err)
		for _, n := range needs {
			ids = append(ids, n.Instance)
		}
		return ids, !complete
	}
	noTimeToRender := time.Now()
	scan(time.Time{})
	s.create("new")
	ids, unfinished := scan(noTimeToRender)
	s.equal("after another commit", []any{ids, unfinished}, []any{[]string{"new"}, false})

	s.write(s.templates, modelPath, model+"tags: {v: two}\n")
	ids, unfinished = scan(noTimeToRender)
	s.equal("with no time", []any{ids, unfinished}, []any{[]string{"new"}, true})
	ids, _ = scan(time.Time{})
	s.equal("the tenant comes first", []any{ids[0], len(ids)}, []any{"new", 4})
}

// BenchmarkScan measures a look at 10,000 settled instances, by a worker that
// has just started and by one that has looked before.
func BenchmarkScan(b *testing.B) {
	for layout, edits := range map[string][]edit{"pinned": nil, "linked": {linked}} {
		s := openSite(b, gittest.Real, "secrets.git")
		p := s.worker()
		v := s.settle(p, 10000, edits...)
		for _, start := range []string{"cold", "warm"} {
			b.Run(layout+"/"+start, func(b *testing.B) {
				for b.Loop() {
					if start == "cold" {
						p = s.worker()
					}
					if needs, _, err := p.scan(v, time.Time{}); err != nil || len(needs) > 0 {
						b.Fatal(len(needs), err)
					}
				}
			})
		}
	}
}
