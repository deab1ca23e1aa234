package templates

import (
	"errors"
	"io/fs"
	"strings"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/internal/repofs"
	"github.com/epoq-broker/epoq/templates/record"
)

func runsOf(instanceID string) string {
	return runsDir + "/" + repofs.ShardedName(instanceID) + ".json"
}

// Runs returns an instance's runs, which are empty when it has had none. The caller may change them.
func (r *Reader) Runs(templates fs.FS, instanceID string) (*record.Runs, error) {
	return readRuns(templates, runsOf(instanceID))
}

func readRuns(templates fs.FS, path string) (*record.Runs, error) {
	runs, found, err := repofs.Parse(templates, path, func(data []byte) (*record.Runs, error) {
		runs, err := record.ParseRuns(data)
		if err == nil && runsOf(runs.InstanceID) != path {
			err = errors.New("instance_id is not the one that the file is named for")
		}
		return runs, err
	})
	if !found {
		return &record.Runs{}, nil
	}
	return runs, err
}

// PutRuns writes an instance's runs.
func (e *Edits) PutRuns(runs *record.Runs) error {
	return e.put(runsOf(runs.InstanceID), runs.Encode)
}

// A RunLister lists the runs of all instances, and reads again only the
// directories that have changed. Its zero value is ready, and safe for concurrent use.
type RunLister struct {
	shards repofs.Memo[runShard]
}

type runShard struct {
	runs []*record.Runs
	errs []error
}

// List returns the runs of every service. They are shared, and must not be changed.
// Those that cannot be read are named in the error, so use the result in any case.
func (l *RunLister) List(templates fs.FS) ([]*record.Runs, error) {
	dirs, err := repofs.List(templates, runsDir)
	var all []*record.Runs
	errs := []error{err}
	for _, dir := range dirs {
		if !dir.IsDir() {
			continue
		}
		path := runsDir + "/" + dir.Name()
		shard, _, err := l.shards.Load(templates, path, func(fs.FileInfo) (runShard, error) { return readRunShard(templates, path) })
		all = append(all, shard.runs...)
		errs = append(append(errs, err), shard.errs...)
	}
	return all, errors.Join(errs...)
}

func readRunShard(templates fs.FS, dir string) (shard runShard, err error) {
	files, err := repofs.List(templates, dir)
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

// PutRunReport writes a run's report, and removes those that have left the history.
func (e *Edits) PutRunReport(secrets fs.FS, runs *record.Runs, report completion.RunReport) error {
	files, err := repofs.List(secrets, runs.ReportsDir())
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
	return e.put(runs.ReportPath(report.Epoq), report.Encode)
}
