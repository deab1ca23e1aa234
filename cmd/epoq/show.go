package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/assess"
)

func (c *cli) showCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "show ID",
		Short: "Describe an instance: desired against deployed, operations, and why it failed",
		Long: `Describe an instance: desired against deployed, recent operations and who asked
for them, the reason for a failure, its hold, overrides, children, bindings and runs.

Here and in every command, ID is an instance's id, its deployment's name, the start
of either, or its name, if that fits only one instance.

The output has the tenant's parameters, but for the secret ones.`,
		Example: "  epoq show 7c1d\n  epoq show r_7c1d6f0e-2b4a-4c57-9d3e-5a8b1f0c9e21\n  epoq show 7c1d --json | jq .failure",
		Args:    takes("an instance ID"),
		RunE: c.withSystem(func(ctx context.Context, s *system, args []string) error {
			detail, err := s.broker.Doctor.Show(ctx, args[0])
			if err != nil {
				return err
			}
			if c.json {
				return printJSON(c.stdout, detail)
			}
			printDetail(c.stdout, detail, time.Now())
			return nil
		}),
	}
	c.jsonFlag(command)
	return command
}

func printDetail(out io.Writer, d broker.InstanceDetail, now time.Time) {
	printRows(out, "", summaryRows(d, now))
	printProblems(out, d)
	printSettings(out, d)
	printOverrides(out, d)

	rows := [][]string{{"STARTED", "KIND", "EPOQ", "ASKED BY", "TOOK", "STATE", "DESCRIPTION"}}
	for _, op := range d.Operations {
		rows = append(rows, []string{utcCell(op.Started), string(op.Kind), op.Epoq.String(), op.Asker(), op.Took(), string(op.State), op.Description})
	}
	printSection(out, "Operations", rows)

	rows = [][]string{{"ID", "NAME", "SERVICE", "PLAN", "VERSION", "STATE"}}
	for _, child := range d.Children {
		rows = append(rows, []string{child.InstanceID, clipped(child.Name, 40), child.Service, child.Plan, versionCell(child), string(child.State)})
	}
	printSection(out, "Children", rows)

	rows = [][]string{{"ID", "CREATED", "USER", "CREDHUB REFERENCE"}}
	for _, binding := range d.Bindings {
		user := binding.User
		if binding.ReadOnly {
			user += " (reads only)"
		}
		rows = append(rows, []string{binding.BindingID, utcCell(binding.Created), user, binding.CredHubRef})
	}
	if len(d.Bindings) == 0 && d.NestedBroker {
		fmt.Fprintln(out, "\nBindings: none that Epoq knows of; the nested broker may have some")
	} else {
		printSection(out, "Bindings", rows)
	}

	rows = [][]string{{"REQUESTED", "EXTENSION", "ID", "STARTED BY", "STATE", "DESCRIPTION"}}
	for _, run := range d.Runs {
		rows = append(rows, []string{utcCell(run.Requested), run.Extension, run.ID, run.Asker(), string(run.State), run.Description})
	}
	printSection(out, "Runs", rows)
	if len(d.Runs) > 0 && !d.Watches(d.Runs[0].Extension) {
		printParagraph(out, "Why "+d.Runs[0].Extension+" failed", quoted(d.Runs[0].Cause))
	}
	printExtensions(out, d)
	printActions(out, d)
}

func printOverrides(out io.Writer, d broker.InstanceDetail) {
	if len(d.Overrides) == 0 {
		return
	}
	rows := [][]string{{"FILE", "STATE"}}
	for _, file := range d.Overrides {
		rows = append(rows, []string{file.Name, string(file.State)})
	}
	printSection(out, "Overrides", rows)
}

func printActions(out io.Writer, d broker.InstanceDetail) {
	if len(d.Actions) == 0 {
		return
	}
	rows := [][]string{{"AT", "USER", "EXTENSION", "WHAT", "OUTCOME"}}
	for _, action := range d.Actions {
		rows = append(rows, []string{utcCell(action.At), cmp.Or(action.UserName, action.User), action.Extension, action.What, action.Answer()})
	}
	printSection(out, "Actions on the dashboard", rows)
}

func printExtensions(out io.Writer, d broker.InstanceDetail) {
	if len(d.Extensions) == 0 {
		return
	}
	rows := [][]string{{"NAME", "STATE", "LAST SUCCESS", "LAST FAILURE", "NEXT SUCCESS DUE"}}
	for _, e := range d.Extensions {
		row := []string{e.Name, string(e.Health), "", "", utcCell(e.Due)}
		if e.LastSuccess != nil {
			row[2] = utcCell(e.LastSuccess.Finished)
		}
		if e.LastFailure != nil {
			row[3] = utcCell(e.LastFailure.Finished)
		}
		rows = append(rows, row)
	}
	printSection(out, "Extensions", rows)
	for _, e := range d.Extensions {
		printParagraph(out, "Why "+e.Name+" failed", quoted(e.Output))
	}
}

// quoted marks the lines of a text that another program wrote.
func quoted(text string) (lines []string) {
	for line := range strings.Lines(text) {
		lines = append(lines, "| "+line)
	}
	return lines
}

func summaryRows(d broker.InstanceDetail, now time.Time) [][]string {
	state, version, origin := string(d.State), d.Version, ""
	if age := d.Age(now); age != "" {
		state += ", for " + age
	}
	if d.InProgress() {
		state += ". " + d.Description
	}
	if d.Retired {
		version = cmp.Or(version, "none") + ", outdated: its plan has left the catalog"
	} else if d.Outdated {
		version = fmt.Sprintf("%s, outdated: the catalog has %s", cmp.Or(version, "none"), d.CatalogVersion)
	}
	part, hold := "", ""
	if d.Hold != nil {
		hold = fmt.Sprintf("%s (since %s; `epoq unhold %s` lifts it)", d.Hold, utcCell(d.Hold.Since), d.InstanceID)
	}
	if d.Rollout != nil {
		part = d.Rollout.State + ". " + d.Rollout.String()
	}
	director := ""
	if d.DirectorMatters {
		director = d.Director
	}
	if d.Adopted {
		origin = "COAB; it gets a record with its first change"
	}
	return slices.DeleteFunc([][]string{
		{"Instance", d.InstanceID}, {"Name", d.Name}, {"State", state}, {"Health", describeHealth(d.Instance, now)},
		{"Service", d.Service}, {"Plan", d.Plan}, {"Version", version}, {"Hold", hold}, {"Stemcell", d.Stemcell}, {"Deployment", d.Deployment},
		{"Director", director}, {"Platform", d.Platform}, {"Organization", nameAndID(d.OrganizationName, d.Organization)}, {"Space", nameAndID(d.SpaceName, d.Space)},
		{"Parent", nameAndID(d.ParentName, d.ParentID)}, copyRow(d), {"Last backup", describeLastBackup(d, now)}, {"Made by", origin}, {"Rollout", part},
	}, func(row []string) bool { return row[1] == "" })
}

func copyRow(d broker.InstanceDetail) []string {
	row := []string{"Copy of", nameAndID(d.CopyOfName, d.CopyOf)}
	if d.Drill {
		row[0] = "Drill of"
	}
	if d.CopiedBackup != "" {
		row[1] += ", from the backup " + d.CopiedBackup
	}
	return row
}

func describeLastBackup(d broker.InstanceDetail, now time.Time) string {
	if d.LastBackup == nil {
		return ""
	}
	return fmt.Sprintf("%s, %s ago", d.LastBackup.Backup, assess.Span(now.Sub(d.LastBackup.Finished)))
}

func nameAndID(name, id string) string {
	if name == "" {
		return id
	}
	return name + " (" + id + ")"
}

func printProblems(out io.Writer, d broker.InstanceDetail) {
	var lines []string
	if failure := d.Failure; failure != nil {
		lines = append(lines, failure.Reason)
		if failure.Task != 0 {
			lines = append(lines, fmt.Sprintf("The director's task: `bosh task %d`", failure.Task))
		}
		if failure.Manifest != "" {
			lines = append(lines, "The manifest that failed, in the secrets repository: "+failure.Manifest)
		}
		if !d.AdviceQuotesFailure() {
			lines = append(lines, quoted(failure.Detail)...)
		}
	} else if d.Failed() {
		lines = append(lines, d.Description)
	}
	printParagraph(out, "Why it failed", lines)
	printParagraph(out, "Files that cannot be read", d.Problems)
	if d.Advice != "" {
		printParagraph(out, "What to do", []string{d.Advice})
	}
	var findings []string
	for _, finding := range d.Findings {
		findings = append(findings, string(finding.Kind)+": "+finding.String())
	}
	printParagraph(out, "Needs attention", findings)
}

// printSettings clips long values, which would push the other column out of sight.
func printSettings(out io.Writer, d broker.InstanceDetail) {
	const widest = 60
	rows := [][]string{{"SETTING", "DEPLOYED", "DESIRED", "DIFFERS"}}
	for _, setting := range d.Settings {
		differs := ""
		if setting.Differs {
			differs = "yes"
		}
		rows = append(rows, []string{clipped(setting.Name, widest), clipped(setting.Deployed, widest), clipped(setting.Desired, widest), differs})
	}
	if d.Desired != nil {
		printSection(out, "Desired against deployed", rows)
	}
	var attempts []string
	for _, attempt := range d.Attempts {
		var changes []string
		for _, change := range attempt.Changes {
			changes = append(changes, change.Name+" "+cmp.Or(change.Desired, "none"))
		}
		attempts = append(attempts, fmt.Sprintf("epoq %s: %s", attempt.Epoq, cmp.Or(strings.Join(changes, ", "), "the same values")))
	}
	printParagraph(out, "Failed deploys that may be partly applied", attempts)
}

// printSection prints a table whose first row is its head.
func printSection(out io.Writer, title string, rows [][]string) {
	if len(rows) == 1 {
		fmt.Fprintf(out, "\n%s: none\n", title)
		return
	}
	fmt.Fprintf(out, "\n%s:\n", title)
	printRows(out, "  ", rows)
}

func printParagraph(out io.Writer, title string, lines []string) {
	if len(lines) > 0 {
		fmt.Fprintf(out, "\n%s:\n", title)
	}
	for _, line := range lines {
		fmt.Fprintln(out, "  "+asCell(line))
	}
}

func utcCell(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}
