package simulation

import "strings"

// The invariants.
const (
	nothingLost      = "nothing acknowledged is lost"
	noHarmUnasked    = "no deployment is deleted, rebuilt, shrunk or downgraded unasked"
	knownToPlatform  = "no deployment is unknown to the platform without a finding"
	answersStand     = "no final answer is taken back without a finding"
	limitsHold       = "limits, holds and windows hold"
	staysOnDirector  = "an instance stays on its director, and a child on its parent's"
	tasksOnce        = "no task is submitted twice"
	enabledHasFiles  = "nothing is enabled without templates"
	noSecretInGit    = "no secret is in git, a log or an answer"
	nestedAgrees     = "a nested broker holds exactly what the platform believes"
	parentOutlives   = "a parent outlives its children"
	errandsProtect   = "no errand that protects data is skipped"
	adoptionInPlace  = "an adoption touches no machine, and nothing is called gone before it"
	remedyWorks      = "doctor's remedy works"
	everythingSettle = "once faults stop, everything settles"
	noPanic          = "nothing panics"

	backupsHoldData   = "every listed backup holds what was there"
	backupComesFirst  = "no backup before a change is skipped"
	transfersApart    = "a backup or a restore has its deployment to itself"
	restoresAreTrue   = "a restore does what it says, once"
	newestBackupStays = "the newest backup is never pruned"
	transfersTidyUp   = "backups, restores and drills leave nothing behind"
)

func (w *world) judgeText(where, text string) {
	if at := strings.Index(text, secretMark); at >= 0 {
		w.violate(nil, noSecretInGit, "%s has %q", where, text[max(at-200, 0):min(at+40, len(text))])
	}
}

func (w *world) judgeLog(line string) {
	w.judgeText("a log", line)
	if strings.Contains(line, "panic") {
		w.violate(nil, noPanic, "%s", line)
	}
}

// judgeEnabled is asked after each commit. What a restore has brought about needs a finding in the end.
func (w *world) judgeEnabled() {
	for _, in := range w.instances {
		if !in.restored && w.lacksTemplates(in) {
			w.violate(in, enabledHasFiles, "it has enable-deployment.yml and no coab-vars.yml")
		}
	}
}

func (w *world) lacksTemplates(in *instance) bool {
	dir := root + "/" + in.deployment
	return w.secrets.Has(dir+"/enable-deployment.yml") && !w.templates.Has(dir+"/template/coab-vars.yml")
}
