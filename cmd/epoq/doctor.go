package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/broker"
)

func (c *cli) doctorCommand() *cobra.Command {
	var repair bool
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Find what is stuck, half-finished or inconsistent",
		Long: `Find what needs an operator: stuck operations, half-finished writes, enabled
deployments without templates, deletions that wait for approval, broken service
files, models edited without a new version, backups that failed or are overdue,
and a repository that would refuse a push. With a director or a Cloud Controller
in the configuration it also compares git with those, and with a CredHub it reads
the passwords that binds need. It exits 1 if it finds anything.

It judges only deployments with the aliases of this broker's services, and changes
nothing unless you pass --repair. That takes the steps that the records say are
due, as a running broker would. It never disables or deletes without a record.`,
		Example:           "  epoq doctor\n  epoq doctor --repair\n  epoq doctor --json | jq -r '.[].kind'",
		Args:              takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: c.withSystem(func(ctx context.Context, s *system, _ []string) error {
			checkup := broker.Checkup{Repair: repair, PollInterval: s.config.Git.PollInterval}
			hasDirector := len(s.reachableDirectors()) > 0
			if hasDirector {
				checkup.CompareDirector = s.compareDirectors
			}
			result, unfinished := s.broker.Doctor.Diagnose(ctx, checkup)
			var err error
			if !c.json {
				c.printDiagnosis(result, hasDirector)
			} else if result.GitRead || len(result.Repaired) > 0 {
				err = printJSON(c.stdout, append(append([]broker.Finding{}, result.Repaired...), result.Findings...))
			}
			if len(result.Findings) > 0 {
				err = errors.Join(err, fmt.Errorf("doctor found %s", count(len(result.Findings), "problem")))
			}
			return errors.Join(err, unfinished)
		}),
	}
	command.Flags().BoolVar(&repair, "repair", false, "finish what the records say is unfinished")
	c.jsonFlag(command)
	return command
}

func (c *cli) printDiagnosis(result broker.Diagnosis, hasDirector bool) {
	for _, f := range slices.Concat(result.Repaired, result.Findings) {
		line := string(f.Kind) + ": " + f.String()
		if f.Repaired {
			line = "repaired: " + f.String()
		}
		if subject := cmp.Or(f.Deployment, f.InstanceID); subject != "" {
			line = subject + ": " + line
		}
		fmt.Fprintln(c.stdout, asCell(line))
		output := quoted(f.Output)
		for _, line := range output[max(len(output)-3, 0):] { // `epoq show` has the rest
			fmt.Fprintln(c.stdout, "  "+asCell(line))
		}
	}
	if !result.GitRead {
		return
	}
	if len(result.Repaired)+len(result.Findings) > 0 {
		fmt.Fprintln(c.stdout)
	}
	switch {
	case len(result.Findings) == 0 && result.DirectorCompared:
		fmt.Fprintln(c.stdout, "Nothing is stuck or unfinished, and git and the director agree.")
	case len(result.Findings) == 0:
		fmt.Fprintln(c.stdout, "Nothing in git is stuck or unfinished.")
	}
	if !hasDirector {
		fmt.Fprintln(c.stdout, "The director was not compared: the configuration has none.")
	}
	if cf := result.CloudFoundry; len(cf.Compared) > 0 && len(cf.Findings) == 0 {
		fmt.Fprintf(c.stdout, "Git and Cloud Foundry agree (%s).\n", strings.Join(cf.Compared, ", "))
	}
	if n := result.CloudFoundry.Unplaced; n > 0 {
		fmt.Fprintf(c.stdout, "Left out: %s with no platform on record, which may be in one that was not compared.\n", count(n, "instance"))
	}
	for _, r := range result.Stopped {
		fmt.Fprintf(c.stdout, "The rollout of %s has stopped. `epoq rollout status` says what to do.\n", asCell(r.Service))
	}
	if result.Failed > 0 {
		fmt.Fprintf(c.stdout, "`epoq instances --state failed` lists %s.\n", count(result.Failed, "failed instance"))
	}
}
