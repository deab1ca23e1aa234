package templates

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/completion"
)

const (
	runsDir       = ".epoq/runs"        // in the templates repository
	runReportsDir = ".epoq/run-reports" // in the secrets repository

	// keptRuns is how many runs of each extension an instance remembers.
	keptRuns = 10
)

// Runs are the errands that were asked for on one instance. They say all that a
// pipeline needs, since an instance that came from COAB may have no record.
type Runs struct {
	InstanceID   string `json:"instance_id"`
	Deployment   string `json:"deployment_name"`
	Service      string `json:"service"`
	Organization string `json:"organization"`
	Space        string `json:"space"`
	// Epoq is that of the instance's last operation at the latest request. Once
	// the record has a later one, no run may start.
	Epoq completion.Epoq `json:"epoq"`
	// Last is the latest id given out. It outlives the history, so that no id comes twice.
	Last completion.Epoq `json:"last"`
	// Ticks has, by extension, the latest time of its schedule that got a run.
	Ticks map[string]time.Time `json:"ticks,omitempty"`
	// Requests are the recent ones, oldest first. Only the last may still start.
	Requests []RunRequest `json:"requests"`
}

// A RunRequest asks for one run of an errand.
type RunRequest struct {
	ID        completion.Epoq `json:"id"`
	Extension string          `json:"extension"`
	Errand    string          `json:"errand"`
	Requested time.Time       `json:"requested"`
	Deadline  time.Time       `json:"deadline"`
	User      string          `json:"user,omitempty"`
	Scheduled bool            `json:"scheduled,omitempty"`
}

// Request returns the request with an id, or nil.
func (r *Runs) Request(id completion.Epoq) *RunRequest {
	if n := slices.IndexFunc(r.Requests, func(run RunRequest) bool { return run.ID == id }); n >= 0 {
		return &r.Requests[n]
	}
	return nil
}

// Add appends a request, and forgets the oldest of its extension beyond the bound.
func (r *Runs) Add(request RunRequest) {
	r.Last, r.Requests = request.ID, append(r.Requests, request)
	kept := 0
	for n := len(r.Requests) - 1; n >= 0; n-- {
		if r.Requests[n].Extension != request.Extension {
			continue
		}
		if kept++; kept > keptRuns {
			r.Requests = slices.Delete(r.Requests, n, n+1)
		}
	}
}

type runsFile struct {
	Format int `json:"format"`
	*Runs
}

func runsOf(instanceID string) string { return runsDir + "/" + sharded(instanceID) + ".json" }

// Runs returns an instance's runs, which are empty when it has had none. The caller may change them.
func (r *Reader) Runs(templates fs.FS, instanceID string) (*Runs, error) {
	return readRuns(templates, runsOf(instanceID))
}

func readRuns(templates fs.FS, path string) (*Runs, error) {
	runs := &Runs{}
	data, err := fs.ReadFile(templates, path)
	if errors.Is(err, fs.ErrNotExist) {
		return runs, nil
	} else if err == nil {
		err = readJSON(data, &runsFile{Runs: runs})
	}
	switch {
	case err != nil:
	case runsOf(runs.InstanceID) != path:
		err = errors.New("instance_id is not the one that the file is named for")
	case !plainName.MatchString(runs.Deployment):
		err = errors.New("deployment_name is missing or not valid")
	case slices.ContainsFunc(runs.Requests, func(run RunRequest) bool { return run.ID.IsZero() || !plainName.MatchString(run.Errand) }):
		err = errors.New("a request has no id, or no valid errand")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return runs, nil
}

// PutRuns writes an instance's runs.
func (e *Edits) PutRuns(runs *Runs) error {
	return e.writeJSON(runsOf(runs.InstanceID), runsFile{format, runs})
}

// A RunLister lists the runs of all instances, and reads again only the
// directories that have changed. Its zero value is ready, and safe for concurrent use.
type RunLister struct {
	shards memo[runShard]
}

type runShard struct {
	runs []*Runs
	errs []error
}

// List returns the runs of every service. They are shared, and must not be changed.
// Those that cannot be read are named in the error, so use the result in any case.
func (l *RunLister) List(templates fs.FS) ([]*Runs, error) {
	dirs, err := list(templates, runsDir)
	var all []*Runs
	errs := []error{err}
	for _, dir := range dirs {
		if !dir.IsDir() {
			continue
		}
		path := runsDir + "/" + dir.Name()
		shard, _, err := l.shards.load(templates, path, func(fs.FileInfo) (runShard, error) { return readRunShard(templates, path) })
		all = append(all, shard.runs...)
		errs = append(append(errs, err), shard.errs...)
	}
	return all, errors.Join(errs...)
}

func readRunShard(templates fs.FS, dir string) (shard runShard, err error) {
	files, err := list(templates, dir)
	for _, file := range files {
		if !strings.HasSuffix(file.Name(), ".json") {
			continue
		}
		if runs, err := readRuns(templates, dir+"/"+file.Name()); err != nil {
			shard.errs = append(shard.errs, err)
		} else {
			shard.runs = append(shard.runs, runs)
		}
	}
	return shard, err
}

// ReportsDir returns the directory of the runs' reports in the secrets repository.
func (r *Runs) ReportsDir() string { return runReportsDir + "/" + sharded(r.Deployment) }

func (r *Runs) reportPath(id completion.Epoq) string {
	return r.ReportsDir() + "/" + id.String() + ".json"
}

// Report returns the report of a run, which is zero when there is none.
func (r *Runs) Report(secrets fs.FS, id completion.Epoq) (report completion.RunReport, err error) {
	data, err := fs.ReadFile(secrets, r.reportPath(id))
	if errors.Is(err, fs.ErrNotExist) {
		return report, nil
	} else if err == nil {
		report, err = completion.ParseRunReport(data)
	}
	if err == nil && report.Epoq != id {
		err = errors.New("the report's epoq must be the run's id")
	}
	if err != nil {
		return completion.RunReport{}, fmt.Errorf("%s: %w", r.reportPath(id), err)
	}
	return report, nil
}

// PutRunReport writes a run's report, and removes those that have left the history.
func (e *Edits) PutRunReport(secrets fs.FS, runs *Runs, report completion.RunReport) error {
	files, err := list(secrets, runs.ReportsDir())
	if err != nil {
		return err
	}
	for _, file := range files {
		// A later id belongs to a request that this view of the runs does not have yet.
		id, err := completion.ParseEpoq(strings.TrimSuffix(file.Name(), ".json"))
		if err == nil && runs.Request(id) == nil && !id.Supersedes(runs.Last) {
			e.Remove = append(e.Remove, runs.ReportsDir()+"/"+file.Name())
		}
	}
	data, err := report.Encode()
	e.write(runs.reportPath(report.Epoq), regular(data))
	return err
}
