package assess

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// This file words the conditions that health checks find.

func (a Assessment) missingDeployment() Condition {
	return a.Obstructed(Obstruction{
		Obstacle: completion.MissingDeployment,
		Detail:   "A health check found that the director has no such deployment. Check that this is the right director.",
	})
}

func (a Assessment) drift() Condition {
	detail := "A health check found that someone has changed the director's manifest. `epoq doctor` lists the changes."
	if a.look().LosesData {
		detail += " Deploying over them is destructive."
	}
	return a.Obstructed(Obstruction{
		Obstacle: completion.Drift, LosesData: a.look().LosesData,
		Detail: detail + " To keep them, make the model, an override or the parameters say the same.",
	})
}

func (a Assessment) faults() Condition {
	var facts, steps []string
	for _, f := range a.look().Faults {
		fact, step := a.explainFault(f)
		facts = append(facts, fact)
		if !slices.Contains(steps, step) {
			steps = append(steps, step)
		}
	}
	return Condition{Unhealthy, sentences(firstFew(facts)...), advise(sentences(firstFew(steps)...), a.offerUndoingUpgrade())}
}

func (a Assessment) explainFault(f record.MachineFault) (fact, step string) {
	name, bosh := machineName(f.Machine), "bosh -d "+a.seen.Record.Deployment
	target := "" // every machine
	if f.Group != "" {
		target = " " + name
	}
	switch f.Fault {
	case record.SilentAgent:
		return fmt.Sprintf("The agent of %s does not answer.", name), fmt.Sprintf("Run `%s cloud-check`.", bosh)
	case record.LostVM:
		return fmt.Sprintf("There is no VM for %s.", name), fmt.Sprintf("Run `%s cloud-check`.", bosh)
	case record.StoppedByHand:
		return fmt.Sprintf("An operator has stopped %s.", name), fmt.Sprintf("Run `%s start%s`.", bosh, target)
	}
	return fmt.Sprintf("Not running on %s: %s.", name, cmp.Or(strings.Join(f.Processes, ", "), "a process")),
		fmt.Sprintf("Find the cause with `%[1]s logs%[2]s`, then run `%[1]s restart%[2]s`.", bosh, target)
}

// offerUndoingUpgrade offers a rollback if the instance's last change was an upgrade that succeeded.
func (a Assessment) offerUndoingUpgrade() []Remedy {
	previous := a.seen.History(a.now).Previous()
	if a.Phase != lifecycle.Ready || previous.Epoq.IsZero() || a.Running.CompareVersion(previous) <= 0 {
		return nil
	}
	return a.Offer(Rollback, fmt.Sprintf("If its upgrade to %s is the cause", a.Running.Version))
}

func (a Assessment) fullDisks() Condition {
	var facts []string
	for _, d := range a.look().FullDisks {
		facts = append(facts, fmt.Sprintf("The %s disk of %s is %d%% full.", d.Disk, machineName(d.Machine), d.Percent))
	}
	advice := "Look for logs and temporary files with `bosh -d " + a.seen.Record.Deployment + " ssh`."
	if slices.ContainsFunc(a.look().FullDisks, func(d record.FullDisk) bool { return d.Disk == "persistent" }) {
		advice = "Have the tenant delete data, or choose a plan or a parameter with a larger disk."
	}
	return Condition{Disk, sentences(firstFew(facts)...), advise(advice)}
}

func (a Assessment) certificates() Condition {
	var facts []string
	for _, c := range a.endingCertificates() {
		subject, verb := "A certificate", "ends"
		if c.Name != "" {
			subject = "The certificate " + c.Name
		}
		if c.Ends.Before(a.now) {
			verb = "ended"
		}
		facts = append(facts, fmt.Sprintf("%s %s on %s.", subject, verb, c.Ends.UTC().Format(time.DateOnly)))
	}
	renew := fmt.Sprintf("Renew each with `credhub regenerate`, at the path that `bosh -d %s variables` shows. "+
		"After a new CA, apps need new bindings.", a.seen.Record.Deployment)
	deploy := a.offerOr(Redeploy, "Then, to deploy the new ones", "It cannot be deployed as it is")
	return Condition{Certificate, sentences(firstFew(facts)...), advise(sentences(renew, deploy.ByHand), deploy.Remedies)}
}

var afterMiss = map[record.MissReason]string{
	record.MissedBusy:     "A deploy or another task was under way each time: look at `bosh tasks`.",
	record.MissedScope:    "The director's client may not read the deployment: give it the scope bosh.read.",
	record.MissedForeign:  "The director, or its deployment of that name, is not the instance's: run `epoq doctor`.",
	record.MissedNoAnswer: "The director does not list its instances. The pipeline's log says why.",
}

func (a Assessment) unseen() Condition {
	sightings := a.seen.Sightings
	if !a.isUnseen() {
		return Condition{
			Unseen, fmt.Sprintf("The director has failed to list its certificates since %s.", sightings.Look.CertificatesUnread.Format(time.RFC3339)),
			advise("Check that the director can read the deployment's variables from CredHub."),
		}
	}
	detail := "No health check has seen it since its last deploy."
	if sightings.Current {
		detail = fmt.Sprintf("No health check has seen it since %s.", sightings.LastSeen().Format(time.RFC3339))
	}
	return Condition{Unseen, detail, advise(a.whyNotSeen())}
}

// whyNotSeen says what keeps health checks from a watched instance, and what to do.
func (a Assessment) whyNotSeen() string {
	sightings := a.seen.Sightings
	if sightings.Round == nil {
		return fmt.Sprintf("A running pipeline replaces what cannot be read: %v.", sightings.Unreadable)
	}
	if a.awaitsLookSince().Sub(a.now) > lifecycle.SkewTolerance {
		return "The pipeline's clock is ahead of this machine's. Correct the one that is wrong."
	}
	if since := sightings.Round.DirectorDown; !since.IsZero() {
		return fmt.Sprintf("The director has not answered since %s. The pipeline's log says why.", since.Format(time.RFC3339))
	}
	if miss, missed := sightings.Miss(a.seen.Record.Deployment); missed && !a.isOverdue(sightings.Round.Written) {
		return afterMiss[miss.Why]
	}
	return "Check that `epoq serve` or `epoq pipeline` runs with the director in its configuration. " +
		"If none is meant to, remove " + sightings.RoundPath + " from the secrets repository."
}

// machineName is as the bosh CLI takes it.
func machineName(m record.Machine) string {
	if m.Group == "" {
		return "a machine"
	}
	return fmt.Sprintf("%s/%d", m.Group, m.Index)
}

func firstFew(texts []string) []string {
	const most = 5
	if len(texts) <= most {
		return texts
	}
	return append(texts[:most:most], fmt.Sprintf("There are %d more.", len(texts)-most))
}
