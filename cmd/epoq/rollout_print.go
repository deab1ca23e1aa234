package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/templates/record"
)

// How many instances a list names.
const (
	briefList = 10
	wholeList = math.MaxInt
)

// printOneOrList prints JSON: a list for several services, and otherwise the one item.
func printOneOrList[T broker.RolloutPlan | broker.RolloutStatus](out io.Writer, items []T, list bool) error {
	if list {
		return printJSON(out, items)
	}
	return printJSON(out, items[0])
}

func goalOf(r broker.RolloutStatus) string {
	switch {
	case r.Recreate:
		return "recreation of " + r.Service
	case r.Redeploy:
		return "redeploy of " + r.Service
	}
	return "rollout of " + r.Service + " to " + r.Version
}

func rolloutTime(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

func describePolicy(p record.RolloutPolicy) string {
	canaries := fmt.Sprintf("%d canaries", p.Canaries)
	if p.Canaries == 1 {
		canaries = "1 canary"
	}
	if p.CanaryOrganization != "" {
		canaries += " from " + p.CanaryOrganization
	}
	if p.Soak > 0 {
		canaries += fmt.Sprintf(", a soak of %s", time.Duration(p.Soak))
	}
	text := fmt.Sprintf("%s, %d in flight, %s allowed", canaries, p.MaxInFlight, count(p.MaxFailures, "failure"))
	if p.Window.Cron != "" {
		text += fmt.Sprintf(", in windows of %s at %q", time.Duration(p.Window.Length), p.Window.Cron)
	}
	if p.IgnoreTenantWindows {
		text += ", ignoring tenants' windows"
	}
	if p.Deadline > 0 && !p.IgnoreTenantWindows {
		text += fmt.Sprintf(", waiting for tenants' windows up to %s from the start", time.Duration(p.Deadline))
	}
	if p.SkipPreUpgrade {
		text += ", without pre_upgrade errands"
	}
	if p.SkipBackup {
		text += ", without backups first"
	}
	if p.AllowDestructive {
		text += ", destructive changes allowed"
	}
	return printable(text)
}

func printPlans(out io.Writer, plans []broker.RolloutPlan, req broker.RolloutRequest) {
	dryRun := req.DryRun
	var services, moves, left int
	started := false
	for n, plan := range plans {
		if n > 0 && dryRun {
			fmt.Fprintln(out)
		}
		printPlan(out, plan, req)
		services, moves, left = services+min(len(plan.Moves), 1), moves+len(plan.Moves), left+len(plan.LeftBehind)
		started = started || plan.ID != ""
	}
	if hasSum := len(plans) > 1 && moves > 0; hasSum && (dryRun || started) {
		fmt.Fprintf(out, "\nIn all: %s of %s to move, %d at once, and %d left behind.\n", count(moves, "instance"), count(services, "service"), plans[0].Policy.MaxInFlight, left)
	}
	if started {
		fmt.Fprintln(out, "It is recorded in git, and a running `epoq serve` advances it.")
	} else if dryRun && moves > 0 {
		fmt.Fprintln(out, "\nThis was a dry run: nothing was written.")
	}
}

func printPlan(out io.Writer, plan broker.RolloutPlan, req broker.RolloutRequest) {
	dryRun, none := req.DryRun, "no instance"
	if req.Scope != (record.RolloutScope{}) {
		none = "no chosen instance"
	}
	goal := goalOf(broker.RolloutStatus{Service: plan.Service, Version: plan.Version, Redeploy: plan.Redeploy, Recreate: plan.Recreate})
	instances := count(len(plan.Moves), "instance")
	switch {
	case len(plan.Moves) == 0 && len(plan.LeftBehind) > 0:
	case plan.Version == "" && !plan.Redeploy:
		fmt.Fprintf(out, "Passed over: %s has no version.\n", plan.Service)
	case len(plan.Moves) == 0 && plan.Redeploy:
		fmt.Fprintf(out, "Nothing to do: %s has %s to redeploy.\n", plan.Service, none)
	case len(plan.Moves) == 0:
		fmt.Fprintf(out, "Nothing to do: %s of %s is below version %s.\n", none, plan.Service, plan.Version)
	case dryRun:
		fmt.Fprintf(out, "A %s would move %s: %s.\n\n", goal, instances, describePolicy(plan.Policy))
		printMoves(out, plan)
	case plan.ID != "":
		fmt.Fprintf(out, "Started a %s for %s: %s.\n", goal, instances, describePolicy(plan.Policy))
	}
	if dryRun && len(plan.Moves) > 0 && len(plan.LeftBehind) > 0 {
		fmt.Fprintln(out)
	}
	printByReason(out, "Left behind", plan.LeftBehind, plan.Names, wholeList)
}

func printMoves(out io.Writer, plan broker.RolloutPlan) {
	shared := make([]int, len(plan.Differences))
	rows := [][]string{{"ORDER", "INSTANCE", "NAME", "PLAN", "FROM", "TO", "DIFFERENCE", "NOTE"}}
	for n, move := range plan.Moves {
		var notes []string
		if move.Canary {
			notes = append(notes, "canary")
		}
		if move.Busy {
			notes = append(notes, "busy now")
		}
		if move.PreUpgrade != "" {
			notes = append(notes, "first runs "+move.PreUpgrade)
		}
		if move.Destructive != "" {
			notes = append(notes, "destructive: "+move.Destructive)
		}
		if !move.NotBefore.IsZero() {
			notes = append(notes, "window opens "+rolloutTime(move.NotBefore))
		}
		shared[move.Difference-1]++
		name := strings.Join(strings.Fields(printable(move.Name)), " ")
		rows = append(rows, []string{
			strconv.Itoa(n + 1), move.InstanceID, fmt.Sprintf("%.40s", name), move.Plan,
			move.From, move.To, strconv.Itoa(move.Difference), strings.Join(notes, "; "),
		})
	}
	printRows(out, "", rows)
	for n, lines := range plan.Differences {
		fmt.Fprintf(out, "\nDifference %d, for %s:\n", n+1, count(shared[n], "instance"))
		if len(lines) == 0 {
			fmt.Fprintln(out, "  Only the completion marker changes.")
		}
		for _, line := range lines {
			fmt.Fprintln(out, " ", printable(line))
		}
	}
}

// printByReason lists instances under each of their reasons.
func printByReason(out io.Writer, heading string, steps []record.RolloutStep, names broker.RolloutNames, limit int) {
	var reasons []string
	ids := map[string][]string{}
	for _, step := range steps {
		if ids[step.Reason] == nil {
			reasons = append(reasons, step.Reason)
		}
		ids[step.Reason] = append(ids[step.Reason], stepName(step, names))
	}
	for _, reason := range reasons {
		printInstanceList(out, heading+": "+reason, ids[reason], limit)
	}
}

func printInstanceList(out io.Writer, heading string, ids []string, limit int) {
	if len(ids) == 0 {
		return
	}
	fmt.Fprintln(out, printable(heading))
	for _, id := range ids[:min(len(ids), limit)] {
		fmt.Fprintln(out, " ", printable(id))
	}
	if len(ids) > limit {
		fmt.Fprintf(out, "  and %d more, which --json lists\n", len(ids)-limit)
	}
}

// stepName quotes the tenant's name for an instance, so that it cannot pass for Epoq's words.
func stepName(step record.RolloutStep, names broker.RolloutNames) string {
	text := step.InstanceID
	if name := names[step.InstanceID]; name != "" {
		text += " " + strconv.Quote(clipped(name, widestName))
	}
	if step.Canary {
		text += " (canary)"
	}
	return text
}

func describeCounts(n broker.RolloutCounts) string {
	text := fmt.Sprintf("%d of %d done", n.Done, n.Total)
	for i, number := range []int{n.InFlight, n.Waiting, n.Failed, n.LeftBehind, n.Skipped} {
		if number > 0 {
			text += fmt.Sprintf(", %d %s", number, []string{"in flight", "waiting", "failed", "left behind", "deleted"}[i])
		}
	}
	return text
}

func describeRolloutState(r broker.RolloutStatus) string {
	text := string(r.State)
	switch {
	case r.Reason == "":
	case r.State == record.RolloutRunning:
		text += ", but " + r.Reason
	default:
		text += ", because " + r.Reason
	}
	if !r.Until.IsZero() {
		text += " until " + rolloutTime(r.Until)
	}
	return printable(text)
}

// firstFew lists some instances in one line.
func firstFew(ids []string) string {
	if len(ids) > briefList {
		return fmt.Sprintf("%s, and %d more", strings.Join(ids[:briefList], ", "), len(ids)-briefList)
	}
	return strings.Join(ids, ", ")
}

// printRollouts ends with a sum for each set of rollouts that were started together.
func printRollouts(out io.Writer, all []broker.RolloutStatus, limit int) {
	for n, r := range all {
		if n > 0 {
			fmt.Fprintln(out)
		}
		printRollout(out, r, limit)
	}
	for n, first := range all {
		var sum broker.RolloutCounts
		var names []string
		for _, r := range all {
			if first.StartedWith(r) {
				sum, names = sum.Plus(r.Counts), append(names, r.Service)
			}
		}
		if len(names) > 1 && !slices.ContainsFunc(all[:n], first.StartedWith) {
			fmt.Fprintf(out, "\nIn all, for %s: %s.\n", printable(strings.Join(names, ", ")), describeCounts(sum))
		}
	}
}

func printRefusedVersions(out io.Writer, r broker.RolloutStatus) {
	for _, version := range r.RefusedVersions {
		until := "an upgrade to it succeeds, by a rollout or `epoq upgrade ID`"
		if r.State == record.RolloutStopped && slices.Contains(strings.Split(r.Version, ", "), version) {
			until += ", or you resume this rollout"
		}
		fmt.Fprintf(out, "Tenants' upgrades to %s are refused, because its canary failed. That lasts until %s.\n", printable(version), until)
	}
}

func printRollout(out io.Writer, r broker.RolloutStatus, limit int) {
	fmt.Fprintf(out, "The %s is %s.\n%s.\n", printable(goalOf(r)), describeRolloutState(r), describeCounts(r.Counts))
	origin := "Started " + rolloutTime(r.Started)
	if r.Automatic {
		origin += " by auto_upgrade"
	}
	for i, value := range []string{r.Scope.PlanID, r.Scope.Organization, r.Scope.Space, r.Scope.Director} {
		if value != "" {
			origin += fmt.Sprintf(", %s %s", []string{"plan", "org", "space", "director"}[i], printable(value))
		}
	}
	if choice := r.Scope.Instances; choice != nil {
		for i, ids := range [][]string{choice.Only, choice.Exclude} {
			if len(ids) > 0 {
				origin += ", " + []string{"only", "without"}[i] + " " + printable(firstFew(ids))
			}
		}
	}
	fmt.Fprintf(out, "%s: %s.\n", origin, describePolicy(r.Policy))
	if !r.Ended.IsZero() {
		fmt.Fprintf(out, "Ended %s, after %s.\n", rolloutTime(r.Ended), max(r.Ended.Sub(r.Started), 0).Round(time.Second))
	}
	var inFlight []string
	for _, step := range r.InFlight {
		inFlight = append(inFlight, stepName(step, r.Names))
	}
	printInstanceList(out, "In flight:", inFlight, limit)
	printByReason(out, "Failed", r.Failed, r.Names, limit)
	printByReason(out, "Left behind", r.LeftBehind, r.Names, limit)
	printRefusedVersions(out, r)
	if !r.HealthChecked && r.Ended.IsZero() {
		fmt.Fprintln(out, "Health is not checked, since no pipeline with a director watches these instances.")
	}
	if r.State == record.RolloutStopped {
		printInstanceList(out, "Not started:", r.Waiting, limit)
		fmt.Fprintln(out, "Next:", printable(r.Advice))
	}
}
