package record

import (
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/internal/repofs"
)

const (
	runReportsDir = ".epoq/run-reports" // in the secrets repository

	// keptRuns is how many runs of each extension an instance remembers.
	keptRuns = 10
)

// Runs are the errands, backups and restores that were asked for on one instance. They say all that a
// pipeline needs, since an instance that came from COAB may have no record.
type Runs struct {
	InstanceID   string `json:"instance_id"`
	Deployment   string `json:"deployment_name"`
	Service      string `json:"service"`
	Organization string `json:"organization"`
	Space        string `json:"space"`
	// Epoq is that of the instance's last operation at the latest request, or of a
	// delete that waits for that run. Once the record has a later one, no run may start.
	Epoq completion.Epoq `json:"epoq"`
	// Last is the latest id given out. It outlives the history, so that no id comes twice.
	Last completion.Epoq `json:"last"`
	// Ticks has, by extension, the latest time of its schedule that got a run.
	Ticks map[string]time.Time `json:"ticks,omitempty"`
	// Requests are the recent ones, with each extension's last success and last failure,
	// oldest first. Only the last may still start.
	Requests []RunRequest `json:"requests"`
}

// A RunRequest asks for one run of an errand, or else for a transfer.
type RunRequest struct {
	ID        completion.Epoq `json:"id"`
	Extension string          `json:"extension"`
	Errand    string          `json:"errand,omitempty"`
	Transfer  Transfer        `json:"transfer,omitzero"`
	Requested time.Time       `json:"requested"`
	Deadline  time.Time       `json:"deadline"`
	User      string          `json:"user,omitempty"`
	UserName  string          `json:"user_name,omitempty"` // as in Operation
	Login     string          `json:"login,omitempty"`     // likewise
	Operator  string          `json:"operator,omitempty"`  // likewise
	Scheduled bool            `json:"scheduled,omitempty"`
	// Withdrawn is when a delete of the instance cancelled the run.
	Withdrawn time.Time `json:"withdrawn,omitzero"`
}

// Token stands for the run on any worker, and is part of the id of the backup that it takes.
func (r RunRequest) Token(instanceID string) string { return instanceID + " " + r.ID.String() }

func (r RunRequest) isMalformed() bool {
	if r.ID.IsZero() {
		return true
	}
	switch r.Transfer.Kind {
	case "":
		return !repofs.PlainName.MatchString(r.Errand)
	case Restore:
		return r.Transfer.From == BackupRef{}
	}
	return r.Transfer.Kind != Backup
}

// Request returns the request with an id, or nil.
func (r *Runs) Request(id completion.Epoq) *RunRequest {
	if n := slices.IndexFunc(r.Requests, func(run RunRequest) bool { return run.ID == id }); n >= 0 {
		return &r.Requests[n]
	}
	return nil
}

// Add appends a request, and forgets the oldest of its extension beyond the bound.
func (r *Runs) Add(request RunRequest) { r.AddKeeping(request, nil) }

// AddKeeping is Add, but keeps the requests with some ids however old they are.
func (r *Runs) AddKeeping(request RunRequest, keep []completion.Epoq) {
	r.Last, r.Requests = request.ID, append(r.Requests, request)
	kept := 0
	for n := len(r.Requests) - 1; n >= 0; n-- {
		if r.Requests[n].Extension != request.Extension {
			continue
		}
		kept++
		if kept > keptRuns && !slices.Contains(keep, r.Requests[n].ID) {
			r.Requests = slices.Delete(r.Requests, n, n+1)
		}
	}
}

// ReportsDir returns the directory of the runs' reports in the secrets repository.
func (r *Runs) ReportsDir() string { return runReportsDir + "/" + repofs.ShardedName(r.Deployment) }

// ReportPath returns the place of one run's report in the secrets repository.
func (r *Runs) ReportPath(id completion.Epoq) string {
	return r.ReportsDir() + "/" + id.String() + ".json"
}

// Report returns the report of a run, which is zero when there is none.
func (r *Runs) Report(secrets fs.FS, id completion.Epoq) (completion.RunReport, error) {
	report, _, err := repofs.Parse(secrets, r.ReportPath(id), func(data []byte) (completion.RunReport, error) {
		report, err := completion.ParseRunReport(data)
		if err == nil && report.Epoq != id {
			err = errors.New("the report's epoq must be the run's id")
		}
		return report, err
	})
	return report, err
}

// Encode returns the content of the list's file.
func (r *Runs) Encode() ([]byte, error) {
	return encode(struct {
		header
		*Runs
	}{header{format}, r})
}

// ParseRuns reads the file of an instance's runs.
func ParseRuns(data []byte) (*Runs, error) {
	runs, err := decode[Runs](data)
	switch {
	case err != nil:
		return nil, err
	case !repofs.PlainName.MatchString(runs.Deployment):
		return nil, errors.New("deployment_name is missing or not valid")
	case slices.ContainsFunc(runs.Requests, RunRequest.isMalformed):
		return nil, errors.New("a request has no id, or no valid errand or transfer")
	}
	return runs, nil
}
