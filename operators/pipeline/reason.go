package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates/record"
)

// A failure says why work failed. The director's text can quote secrets, addresses
// and other deployments, so a reason is composed here and never copied from it.
type failure struct {
	reason      string // for the tenant
	detail      string // for the operator, in the report and the log
	quoted      string // the part of detail that is the director's text
	output      string // an errand's, for the report alone
	superseding string // the director's manifest, when its epoq supersedes ours
	obstacle    completion.Obstacle
	// forgottenTask says that the evidence is a task, which the director will prune.
	forgottenTask bool
}

// fails reports whether f is a failure, and not the zero value.
func (f failure) fails() bool { return f.reason != "" }

const askOperator = " The service's operator has the details."

var (
	unmarked = failure{
		reason: "the director finished, but does not have the requested state.",
		detail: "The deploy task is done, but the director's manifest does not bear this epoq. Something else has changed the deployment.",
	}
	undeleted = failure{
		reason: "the director finished, but the deployment is still there.",
		detail: "The delete task is done, but the director has a deployment of this name.",
	}
)

func withdrawn(action completion.Action) failure {
	switch action {
	case completion.Delete:
		return failure{reason: "it was stopped, because the request timed out or was withdrawn. Parts of the instance may be gone."}
	case completion.Run:
		return failure{reason: "it timed out, and was stopped."}
	}
	return failure{reason: "it was stopped, because it is no longer what is asked for."}
}

// withdrawn is the function of that name, unless the job's task could not be cancelled.
func (j *job) withdrawn(action completion.Action) failure {
	if j.uncancelled == nil {
		return withdrawn(action)
	}
	f := lacksScope(j.uncancelled)
	f.reason = "it is no longer asked for, but its task could not be cancelled and ran to its end." + askOperator
	return f
}

func unrenderable(err error) failure {
	f := failure{reason: "the service's manifest cannot be rendered." + askOperator, detail: err.Error()}
	if variable, ok := errors.AsType[*manifests.VariableError](err); ok && strings.HasPrefix(variable.Name, "parameters.") {
		f.reason = "the service's manifest cannot be rendered: " + variable.Name + " " + variable.Problem + "."
	}
	return f
}

func rejected(err *director.RefusedError) failure {
	return failure{reason: "the director refused the request." + askOperator, detail: err.Error(), quoted: err.Description}
}

// refuse returns why a deployment with the given manifest on the director must be
// left alone by work on an instance at an epoq, or the zero failure.
func refuse(deployed []byte, rec *record.Record, epoq completion.Epoq) failure {
	if len(deployed) == 0 {
		return failure{}
	}
	m := markerOf(deployed)
	if why := m.Foreign(rec); why != "" {
		return failure{
			reason: "a deployment of the same name exists that is not this instance's, and was left untouched.",
			detail: "The director has a deployment of this name, but " + why + ". Check that the configuration names the right repositories and director.",
		}
	}
	if m.Epoq.Supersedes(epoq) {
		return failure{
			reason:      fmt.Sprintf("epoq %s is deployed, which supersedes this request, and was left untouched.", m.Epoq),
			detail:      "The director has a state that the templates repository does not know. That repository may have been rewound.",
			superseding: string(deployed),
		}
	}
	return failure{}
}

// missingCodes are the director's for a release, a release's version and a
// stemcell that it does not have.
var missingCodes = []int{30005, 30006, 50003}

// The director's codes for a task that meets an ignored or a stopped instance.
var (
	ignoredCodes = []int{190020, 190021}
	stoppedText  = regexp.MustCompile(`is stopped, unable to run errand`)
)

// knownFailures turn the director's messages into reasons. The first match counts.
var knownFailures = []struct {
	pattern *regexp.Regexp
	reason  string
}{
	{regexp.MustCompile(`'([\w-]{1,64})/[\w-]+ \((\d{1,4})\)' is not running after update`), "instance $1/$2 did not start."},
	{regexp.MustCompile(`is not running after update`), "an instance did not start."},
	{regexp.MustCompile(`(pre-start|post-start|post-deploy|pre-stop|post-stop|drain) scripts? failed`), "a $1 script failed."},
	{regexp.MustCompile(`Failed to (find|fetch|generate) variable`), "a credential that the service needs is not available."},
	{regexp.MustCompile(`Unable to render (instance groups|jobs|templates)`), "the configuration of a job could not be rendered; a parameter may be missing or wrong."},
	{regexp.MustCompile(`(?i)no more available|not enough capacity`), "the network has no free address."},
	{regexp.MustCompile(`Timed out (pinging|sending)`), "a machine did not answer in time."},
	{regexp.MustCompile(`(?i)quota`), "a quota of the infrastructure is used up."},
	{regexp.MustCompile(`CPI error|Bosh::Clouds::`), "the infrastructure refused an operation on a machine or disk."},
	{regexp.MustCompile(`references (?:an )?unknown (vm type|network|disk type|availability zone)`), "the service names a $1 that the director does not have."},
	{regexp.MustCompile(`Response exceeded maximum allowed length`), "an errand printed more than the director accepts, so its exit code is not known."},
	{regexp.MustCompile(`No instances match selection criteria`), "an errand of the service is for a machine that the instance does not have."},
	{regexp.MustCompile(`Errand '[^']*' doesn't exist`), "an errand of the service does not exist."},
}

// taskFailure explains a task that ended in any state but done. missing are the
// stemcells and releases that the director lacks.
func taskFailure(progress director.Progress, missing []string) failure {
	f := failure{detail: progress.Reason}
	switch {
	case progress.State == director.Cancelled:
		f.reason = "its task was cancelled on the director."
	case progress.State == director.TimedOut:
		f.reason = "the director lost track of its task."
	case slices.Contains(ignoredCodes, progress.Code):
		f = ignoredFailure(progress.Reason + " Run `bosh unignore`, and try again.")
	case stoppedText.MatchString(progress.Reason):
		f = stoppedFailure(progress.Reason + " Run `bosh start`, and try again.")
	case slices.Contains(missingCodes, progress.Code), len(missing) > 0:
		f.reason = "the director lacks " + cmp.Or(strings.Join(missing, " and "), "a stemcell or release") + "."
		f.detail += "\nUpload what is missing, or give its url and sha1 in the model."
	}
	for _, known := range knownFailures {
		if match := known.pattern.FindStringSubmatchIndex(progress.Reason); match != nil && f.reason == "" {
			f.reason = string(known.pattern.ExpandString(nil, known.reason, progress.Reason, match))
		}
	}
	if stage := plainStage(progress.Stage); f.reason == "" && stage != "" {
		f.reason = fmt.Sprintf("the director failed at the stage %q.", stage) + askOperator
	}
	f.reason, f.quoted = cmp.Or(f.reason, "the director's task failed."+askOperator), progress.Reason
	return f
}

// errandFailure judges the results of an errand whose task is done.
func errandFailure(errand string, progress director.Progress, results []director.ErrandResult) (failure, bool) {
	const tail = 2000
	for _, r := range results {
		if r.ExitCode != 0 {
			output := strings.TrimSpace(r.Stdout + "\n" + r.Stderr)
			return failure{
				reason: exitReason(errand, r.ExitCode),
				detail: fmt.Sprintf("The errand %s exited with code %d on %s.", errand, r.ExitCode, r.Instance),
				output: strings.ToValidUTF8(output[max(len(output)-tail, 0):], ""),
			}, true
		}
	}
	if progress.SkippedByErrand {
		return failure{
			reason: fmt.Sprintf("the errand %s did not run on every machine.", errand) + askOperator,
			detail: "The director skipped an instance that is ignored or has no VM, and the task's events name it. Run `bosh unignore`, `bosh start` or `bosh cloud-check`, and try again.",
		}, true
	}
	return failure{reason: fmt.Sprintf("the errand %s ran on no instance.", errand)}, len(results) == 0
}

func exitReason(errand string, code int) string {
	return fmt.Sprintf("the errand %s exited with code %d.", errand, code)
}

// stageOf is what the tenant sees of a step.
func stageOf(step completion.Step) string {
	switch {
	case isUpload(step):
		return "uploading the " + step.Name
	case step.IsErrand():
		return "running the errand " + step.Name
	}
	return "the director is at work"
}

// stageAt is stageOf, with the director's own stage where that says more.
func stageAt(step completion.Step, progress director.Progress) string {
	switch {
	case progress.State == director.Queued:
		return "waiting for a free worker on the director"
	case step == completion.DeployStep || step == completion.DeleteStep:
		return cmp.Or(plainStage(progress.Stage), stageOf(step))
	}
	return stageOf(step)
}

var plainWords = regexp.MustCompile(`^[A-Za-z][A-Za-z -]{0,59}$`)

// plainStage returns a director's stage if it is only words, and otherwise "".
func plainStage(stage string) string {
	if !plainWords.MatchString(stage) {
		return ""
	}
	return strings.ToLower(stage)
}

// summary is a failed report in one line, for an operator.
func summary(report completion.Report, rec *record.Record) string {
	text := cmp.Or(report.Reason, "no reason was given.")
	if report.Task != 0 {
		text += fmt.Sprintf(" Task %d:", report.Task)
	}
	first, _, _ := strings.Cut(report.Detail, "\n")
	return clipped(rec.Redact(strings.TrimSuffix(strings.TrimSpace(text+" "+first), ":")), 1000)
}
