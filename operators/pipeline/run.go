package pipeline

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// A run is work of one step, an errand. It is claimed, submitted and followed as
// a deploy is, with its id for an epoq and a report file of its own.

// maxOutput is how much of an errand's output a run's report keeps.
const maxOutput = 4 << 10

var errUnknownRun = errors.New("there is no such run: `epoq pending` lists those that wait")

// A run is what a view shows of one request.
type run struct {
	record.RunRequest
	all    *record.Runs
	report completion.RunReport
	// overtaken says that the broker has accepted another run or an operation since.
	overtaken bool
	// gone says that the deployment is deleted, and nobody reads its reports any more.
	gone bool
}

func (r *run) asked(now time.Time) goal {
	if r.overtaken || now.After(r.Deadline) {
		return goal{}
	}
	return goal{completion.Run, r.ID}
}

func (p *Pipeline) findRun(v repos.View, s subject) (instance, error) {
	runs, err := p.reader.Runs(v.Templates, s.id)
	if err != nil {
		return instance{}, err
	}
	request := runs.Request(s.runID)
	if request == nil || !p.reader.Serves(runs.Service) {
		return instance{}, errUnknownRun
	}
	return p.runOf(v, runs, *request)
}

func (p *Pipeline) runOf(v repos.View, runs *record.Runs, request record.RunRequest) (instance, error) {
	report, err := runs.Report(v.Secrets, request.ID)
	if err != nil {
		return instance{}, fmt.Errorf("%w; correct the report", err)
	}
	r := &run{RunRequest: request, all: runs, report: report, overtaken: request.ID != runs.Last}
	owner := &record.Record{InstanceID: runs.InstanceID, Deployment: runs.Deployment, Organization: runs.Organization, Space: runs.Space}
	rec, err := p.reader.Record(v.Templates, runs.InstanceID)
	if rec != nil {
		// To keep their values out of the log.
		owner.Desired, owner.History = rec.Desired, rec.History
		r.gone = !rec.Deletion.Gone.IsZero()
		r.overtaken = r.overtaken || r.gone || rec.Last().Epoq.Supersedes(runs.Epoq)
	}
	return instance{View: v, record: owner, actual: completion.Actual{Report: report.Report}, run: r}, err
}

// moveRun is the move for a run on which the built-in pipeline has no claim open.
// Another CI's claim is never taken over: its errand may have run.
func (j *job) moveRun(ctx context.Context, i instance) error {
	switch report, g := i.actual.Report, i.asked(j.p.now()); {
	case i.run.gone && idOf(i.Secrets, i.run.all.ReportsDir()) != contentID{}:
		return j.commit(ctx, i, goal{}, func(i instance) (gitstore.Change, error) {
			change := gitstore.Change{Message: "Remove the reports of the runs of " + j.deployment}
			if i.run.gone {
				change.Remove(i.run.all.ReportsDir())
			}
			return change, nil
		})
	case report.State == "" && g != goal{}:
		return j.startStep(ctx, i, i.firstClaim(g))
	case report.State == completion.Failed:
		j.failure = fmt.Errorf("the run %s of %s failed: %s", i.run.ID, i.run.Extension, summary(report, i.record))
	}
	j.finished = true
	return nil
}

// refuses is refuse for a claim. A run needs a deployment that is the
// instance's own, at whatever epoq.
func (i instance) refuses(deployed []byte, claim completion.Report) failure {
	switch {
	case i.run == nil:
		return refuse(deployed, i.record, claim.Epoq)
	case len(deployed) == 0:
		return failure{reason: "the instance is not deployed." + askOperator, detail: "The director has no manifest for this deployment."}
	}
	return refuse(deployed, i.record, completion.Next(time.Now(), markerOf(deployed).Epoq))
}

// afterRunTask writes the result of a run whose task has finished.
func (j *job) afterRunTask(ctx context.Context, i instance, claim completion.Report, progress director.Progress) error {
	stopped := i.asked(j.p.now()) != goalOf(claim)
	switch {
	case progress.State == director.Cancelled && stopped:
		return j.fail(ctx, i, claim, withdrawn(claim.Action))
	case progress.State != director.Done:
		return j.fail(ctx, i, claim, taskFailure(progress, nil))
	}
	results, err := j.errandResults(ctx, i, claim.Task)
	if err != nil && stopped && j.p.now().Sub(i.run.Deadline) > j.p.timing.patience {
		return j.fail(ctx, i, claim, failure{reason: "the errand ran, but its result cannot be read." + askOperator, detail: err.Error()})
	} else if err != nil {
		return err
	}
	i.run.report.ExitCode, i.run.report.Output = outcomeOf(results)
	if f, failed := errandFailure(i.run.Errand, progress, results); failed {
		f.output = "" // the report has it already
		return j.fail(ctx, i, claim, f)
	}
	return j.succeed(ctx, i, claim, nil)
}

// outcomeOf returns the first exit code that is not 0, and the end of the output.
func outcomeOf(results []director.ErrandResult) (exitCode *int, output string) {
	var text strings.Builder
	for _, r := range results {
		if exitCode == nil || *exitCode == 0 {
			exitCode = &r.ExitCode
		}
		if len(results) > 1 {
			fmt.Fprintf(&text, "[%s]\n", r.Instance)
		}
		for _, stream := range []string{r.Stdout, r.Stderr} {
			if stream != "" {
				fmt.Fprintln(&text, strings.TrimSuffix(stream, "\n"))
			}
		}
	}
	return exitCode, endOf(text.String())
}

func endOf(output string) string {
	const cut = "…"
	if len(output) > maxOutput {
		output = cut + output[len(output)-maxOutput+len(cut):]
	}
	return strings.ToValidUTF8(output, "")
}

// runReportChange is reportChange for a run.
func runReportChange(i instance, report completion.Report, verb string) (gitstore.Change, error) {
	whole := i.run.report
	whole.Report = report
	if whole.Started.IsZero() && report.State == completion.InProgress {
		whole.Started = report.At
	}
	var edits templates.Edits
	err := edits.PutRunReport(i.Secrets, i.run.all, whole)
	change := gitstore.Change{Message: fmt.Sprintf("%s run %s of %s on %s", verb, i.run.ID, i.run.Errand, i.record.Deployment)}
	repos.AddEdits(&change, edits)
	return change, err
}
