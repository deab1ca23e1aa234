package steps

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/director"
)

// Withdrawn is the failure of work that is no longer asked for.
func Withdrawn(action completion.Action) checks.Failure {
	switch action {
	case completion.Delete:
		return checks.Failure{Reason: "it was stopped, because the request timed out or was withdrawn. Parts of the instance may be gone."}
	case completion.Run:
		return checks.Failure{Reason: "it timed out, and was stopped."}
	}
	return checks.Failure{Reason: "it was stopped, because it is no longer what is asked for."}
}

// Rejected is the failure of a request that the director has refused.
func Rejected(err *director.RefusedError) checks.Failure {
	return checks.Failure{Reason: "the director refused the request." + checks.AskOperator, Detail: err.Error(), Quoted: err.Description}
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
func taskFailure(progress director.Progress, missing []string) checks.Failure {
	f := checks.Failure{Detail: progress.Reason}
	switch {
	case progress.State == director.Cancelled:
		f.Reason = "its task was cancelled on the director."
	case progress.State == director.TimedOut:
		f.Reason = "the director lost track of its task."
	case slices.Contains(ignoredCodes, progress.Code):
		f = checks.Ignored(progress.Reason + " Run `bosh unignore`, and try again.")
	case stoppedText.MatchString(progress.Reason):
		f = checks.Stopped(progress.Reason + " Run `bosh start`, and try again.")
	case slices.Contains(missingCodes, progress.Code), len(missing) > 0:
		f.Reason = "the director lacks " + cmp.Or(strings.Join(missing, " and "), "a stemcell or release") + "."
		f.Detail += "\nUpload what is missing, or give its url and sha1 in the model."
	}
	for _, known := range knownFailures {
		if match := known.pattern.FindStringSubmatchIndex(progress.Reason); match != nil && f.Reason == "" {
			f.Reason = string(known.pattern.ExpandString(nil, known.reason, progress.Reason, match))
		}
	}
	if stage := plainStage(progress.Stage); f.Reason == "" && stage != "" {
		f.Reason = fmt.Sprintf("the director failed at the stage %q.", stage) + checks.AskOperator
	}
	f.Reason, f.Quoted = cmp.Or(f.Reason, "the director's task failed."+checks.AskOperator), progress.Reason
	return f
}

// StageOf is what the tenant sees of a step.
func StageOf(step completion.Step) string {
	switch {
	case step.Kind == completion.UploadTask:
		return "uploading the " + step.Name
	case step.IsTransfer():
		return "starting the " + string(step.Kind)
	case step.IsErrand():
		return "running the errand " + step.Name
	}
	return "the director is at work"
}

// StageAt is StageOf, with the director's own stage where that says more.
func StageAt(step completion.Step, progress director.Progress) string {
	switch {
	case progress.State == director.Queued:
		return "waiting for a free worker on the director"
	case step == completion.DeployStep || step == completion.DeleteStep:
		return cmp.Or(plainStage(progress.Stage), StageOf(step))
	}
	return StageOf(step)
}

var plainWords = regexp.MustCompile(`^[A-Za-z][A-Za-z -]{0,59}$`)

// plainStage returns a director's stage if it is only words, and otherwise "".
func plainStage(stage string) string {
	if !plainWords.MatchString(stage) {
		return ""
	}
	return strings.ToLower(stage)
}
