package templates

import (
	"errors"
	"io/fs"
	"slices"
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

// AllRuns returns the runs of every service. They are shared, and must not be changed.
// Those that cannot be read are named in the error, so use the result in any case.
func (r *Reader) AllRuns(templates fs.FS) ([]*record.Runs, error) {
	shards, err := r.runShards.Shards(templates, runsDir, func(dir string) ([]*record.Runs, error) {
		return repofs.ReadAll(templates, dir, func(path string) (*record.Runs, error) { return readRuns(templates, path) })
	})
	return slices.Concat(shards...), err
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
