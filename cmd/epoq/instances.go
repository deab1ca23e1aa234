package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/broker"
)

func (c *cli) instancesCommand() *cobra.Command {
	var filter broker.InstanceFilter
	command := &cobra.Command{
		Use:   "instances",
		Short: "List the instances, the failed first",
		Long: `List the instances: the failed first, then those that health checks have found
ailing, those in progress, the outdated and the rest.
FOR is how long an instance has been in its state.

--state takes a state: ready, creating, updating, deleting, create-failed,
update-failed, delete-failed, unreadable or deleted. It also takes a group:
failed, in-progress, held, ailing or all. Without it, deleted instances are left out.

--stemcell and --release ask the directors what really runs. They take a name, alone
or with <, <=, =, >= or > and a version, and keep the instances that match any of them.
Retained instances count, and so do those of which it cannot be told.`,
		Example: `  epoq instances
  epoq instances --state failed
  epoq instances --service redis --outdated
  epoq instances --stemcell 'ubuntu-jammy<1.720' --release 'postgres>=55,<56.0.5'
  epoq instances --search "acme orders" --json | jq -r '.[].instance_id'`,
		Args:              takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRunE: func(*cobra.Command, []string) error {
			if err := filter.Check(); err != nil {
				return fmt.Errorf("--%w", err)
			}
			return nil
		},
		RunE: c.withSystem(func(ctx context.Context, s *system, _ []string) error {
			listing, err := s.broker.Doctor.List(ctx, filter)
			for _, warning := range listing.Warnings {
				fmt.Fprintln(c.stderr, "warning:", asCell(warning))
			}
			switch instances := listing.Instances; {
			case err != nil:
				return err
			case c.json:
				return printJSON(c.stdout, instances)
			case len(instances) == 0 && filter.IsZero():
				fmt.Fprintln(c.stdout, "There are no instances.")
			case len(instances) == 0:
				fmt.Fprintln(c.stdout, "No instance matches.")
			default:
				printInstances(c.stdout, instances, time.Now())
				printFleetSummary(c.stdout, instances)
			}
			return nil
		}),
	}
	flags := command.Flags()
	flags.StringVar(&filter.Service, "service", "", "only those of the service file `NAME`")
	flags.StringVar(&filter.Director, "director", "", "only those on the director `NAME`")
	flags.StringVar(&filter.State, "state", "", "only those in a `STATE`, or group of states")
	flags.BoolVar(&filter.Outdated, "outdated", false, "only those below the catalog's version, or on a retired plan")
	flags.StringVar(&filter.Search, "search", "", "only those that have all these `WORDS` in their line")
	flags.StringArrayVar(&filter.Stemcells, "stemcell", nil, "only those that run a stemcell, as in `'OS<VERSION'`; may be repeated")
	flags.StringArrayVar(&filter.Releases, "release", nil, "only those that run a release, as in `'NAME<VERSION'`; may be repeated")
	c.jsonFlag(command)
	for flag, complete := range map[string]cobra.CompletionFunc{
		"service": c.servicesInUse,
		"state":   cobra.FixedCompletions(filter.States(), cobra.ShellCompDirectiveNoFileComp),
		"search":  cobra.NoFileCompletions,
	} {
		_ = command.RegisterFlagCompletionFunc(flag, complete) // fails only for a flag that does not exist
	}
	return command
}

func printInstances(out io.Writer, instances []*broker.InstanceStatus, now time.Time) {
	rows := [][]string{{"ID", "NAME", "SERVICE", "PLAN", "ORG/SPACE", "VERSION", "STEMCELL", "STATE", "FOR", "HEALTH"}}
	for _, i := range instances {
		rows = append(rows, []string{
			i.Ref(), clipped(i.Name, widestName), i.Service, i.Plan, clipped(i.Tenant(), widestName), versionCell(i), stemcellCell(i), string(i.State), i.Age(now), i.HealthSummary(),
		})
	}
	if slices.ContainsFunc(instances, func(i *broker.InstanceStatus) bool { return i.DirectorMatters }) {
		rows[0] = append(rows[0], "DIRECTOR")
		for n, i := range instances {
			rows[n+1] = append(rows[n+1], i.Director)
		}
	}
	if first := instances[0]; len(first.Runs) > 0 || first.RunsUnknown != "" {
		rows[0][slices.Index(rows[0], "STEMCELL")] = "RUNS"
	}
	printRows(out, "", rows)
}

// stemcellCell shows, for an instance that --stemcell or --release has found, what it was found by.
func stemcellCell(i *broker.InstanceStatus) string {
	switch {
	case i.RunsUnknown != "":
		return strings.Join(append(slices.Clone(i.Runs), "(cannot be told)"), " ")
	case len(i.Runs) > 0:
		return strings.Join(i.Runs, ", ")
	}
	return i.Stemcell
}

func versionCell(i *broker.InstanceStatus) string {
	switch {
	case i.Outdated && i.Hold != nil:
		return strings.TrimSpace(i.Version + " (outdated, held)")
	case i.Outdated:
		return strings.TrimSpace(i.Version + " (outdated)")
	case i.Hold != nil:
		return strings.TrimSpace(i.Version + " (held)")
	}
	return i.Version
}

// printFleetSummary counts a list, and gives the reasons for its failures.
func printFleetSummary(out io.Writer, instances []*broker.InstanceStatus) {
	var reasons, holds, unknown [][]string
	var ailing int
	var inProgress, outdated int
	for _, i := range instances {
		if i.Failed() {
			reasons = append(reasons, []string{i.Ref(), i.Description})
		}
		if i.Ailing() {
			ailing++
		}
		if i.RunsUnknown != "" {
			unknown = append(unknown, []string{i.Ref(), i.RunsUnknown})
		}
		if i.Hold != nil {
			holds = append(holds, []string{i.Ref(), i.Hold.String()})
		}
		if i.InProgress() {
			inProgress++
		}
		if i.Outdated {
			outdated++
		}
	}
	behind := fmt.Sprintf("%d outdated", outdated)
	if slices.ContainsFunc(instances, func(i *broker.InstanceStatus) bool { return i.OutdatedUnknown }) {
		behind = "and how many are outdated cannot be told: a service file is broken or missing"
	}
	fmt.Fprintf(out, "\n%s: %d failed, %d in progress, %s.\n", count(len(instances), "instance"), len(reasons), inProgress, behind)
	if ailing > 0 {
		fmt.Fprintf(out, "Health checks have found %d ailing: `epoq show ID` says what to do.\n", ailing)
	}
	if len(reasons) > 0 {
		fmt.Fprintln(out, "\nWhy they failed (`epoq show ID` says more):")
		printRows(out, "  ", reasons)
	}
	if len(unknown) > 0 {
		fmt.Fprintln(out, "\nWhy what they run cannot be told:")
		printRows(out, "  ", unknown)
	}
	if len(holds) > 0 {
		fmt.Fprintln(out, "\nHolds (`epoq unhold ID` lifts one):")
		printRows(out, "  ", holds)
	}
}
