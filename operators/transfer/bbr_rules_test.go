package transfer

import (
	"errors"
	"fmt"
	"testing"

	"gopkg.in/yaml.v2"

	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/operators/director"
)

func jobOn(index int, name string, scripts ...string) *bbrJob {
	return &bbrJob{on: &machine{Instance: director.Instance{Group: "g", Index: index}}, name: name, release: "r", scripts: scripts}
}

func TestLockOrder(t *testing.T) {
	addon := jobOn(0, "addon")
	addon.release = ""
	jobs := []*bbrJob{jobOn(0, "a"), addon, jobOn(0, "b"), jobOn(1, "b")}
	for want, before := range map[string]map[string][]jobName{
		"[[a on g/0 addon on g/0 b on g/0 b on g/1]]":     {"a": {{"b", "another release"}, {"absent", "r"}}},
		"[[b on g/0 b on g/1] [a on g/0] [addon on g/0]]": {"b": {{"a", "r"}}, "a": {{"addon", "any"}}},
		"[]": {"a": {{"b", "r"}}, "b": {{"a", "r"}}},
	} {
		waves, err := lockOrder(jobs, func(j *bbrJob) []jobName { return before[j.name] })
		if got := fmt.Sprint(waves); got != want || errors.Is(err, ErrMetadata) != (want == "[]") {
			t.Errorf("%v: got %s and %v, want %s", before, got, err, want)
		}
	}
}

func TestWhichPartIsRestoredWhere(t *testing.T) {
	db := func(indexes ...int) (jobs []*bbrJob) {
		for _, index := range indexes {
			jobs = append(jobs, jobOn(index, "db", backupScript, restoreScript))
		}
		return jobs
	}
	parts := func(indexes ...int) (parts []backups.Part) {
		for _, index := range indexes {
			parts = append(parts, backups.JobPart("g", index, "db"))
		}
		return parts
	}
	shared, named := db(0), db(0)
	shared[0].oneForAll, named[0].RestoreName = true, "old"
	logs := backups.JobPart("g", 0, "logs")
	for name, c := range map[string]struct {
		jobs  []*bbrJob
		parts []backups.Part
		want  string
		err   error
	}{
		"the same indexes":    {jobs: db(2, 10), parts: parts(10, 2), want: "[g-2-db.tar g-10-db.tar]"},
		"a replaced instance": {jobs: db(1, 2), parts: parts(0, 1), want: "[g-1-db.tar g-0-db.tar]"},
		"more instances":      {jobs: db(0, 1), parts: parts(0), err: ErrMismatch},
		"fewer instances":     {jobs: db(0), parts: parts(0, 1), err: ErrMismatch},
		"another group":       {jobs: db(0), parts: []backups.Part{backups.JobPart("h", 0, "db")}, err: ErrMismatch},
		"a job has gone":      {jobs: db(0), parts: append(parts(0), logs), err: ErrMismatch},
		"a job only backs up": {jobs: append(db(0), jobOn(0, "logs", backupScript)), parts: append(parts(0), logs), want: "[g-0-db.tar]"},
		"one for all":         {jobs: shared, parts: append(parts(1, 2), shared[0].sharedPart()), want: "[db-r-backup-one-restore-all.tar]"},
		"none for all":        {jobs: shared, parts: parts(0), err: ErrMismatch},
		"no restore script":   {jobs: []*bbrJob{jobOn(0, "db", backupScript)}, parts: parts(0), err: ErrNoScripts},
		"a discontinued name": {jobs: named, parts: parts(0), err: ErrMetadata},
	} {
		artifacts, err := artifactsToRestore(c.jobs, c.parts)
		var got []string
		for _, a := range artifacts {
			got = append(got, a.part.Name)
		}
		if !errors.Is(err, c.err) || err == nil && fmt.Sprint(got) != c.want {
			t.Errorf("%s: got %v and %v", name, got, err)
		}
	}
}

func TestWhichInstancesBBRVisits(t *testing.T) {
	var m manifest
	if err := yaml.Unmarshal([]byte(`
stemcells: [{alias: linux, os: ubuntu-noble}, {alias: other, os: windows2019}]
instance_groups: [{name: db, stemcell: linux}, {name: smoke, lifecycle: errand}, {name: cell, stemcell: other}]`), &m); err != nil {
		t.Fatal(err)
	}
	instances := []director.Instance{{Group: "cell", HasVM: true}, {Group: "db", HasVM: true}, {Group: "smoke"}}
	if got := m.withScripts(instances); len(got) != 1 || got[0].Group != "db" {
		t.Errorf("got %v", got)
	}
}

func TestParseListing(t *testing.T) {
	jobs := parseListing("b/bin/bbr/backup\x00mysql-backup/bin/bbr/backup\x00a job/bin/bbr/restore\x00b/bin/bbr/restore\x00")
	if len(jobs) != 2 || jobs[0].name != "a job" || fmt.Sprint(jobs[1].scripts) != "[backup restore]" {
		t.Errorf("got %d jobs: %+v", len(jobs), jobs)
	}
}
