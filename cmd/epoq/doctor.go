package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/gitstore"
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
			var err error
			result := s.diagnose(ctx, repair)
			if !c.json {
				c.printDiagnosis(result)
			} else if result.gitRead || len(result.repaired) > 0 {
				err = printJSON(c.stdout, append(append([]broker.Finding{}, result.repaired...), result.findings...))
			}
			if len(result.findings) > 0 {
				err = errors.Join(err, fmt.Errorf("doctor found %s", count(len(result.findings), "problem")))
			}
			return errors.Join(err, result.err)
		}),
	}
	command.Flags().BoolVar(&repair, "repair", false, "finish what the records say is unfinished")
	c.jsonFlag(command)
	return command
}

// A diagnosis is what doctor did and found. The results of a step are kept if a later one fails.
type diagnosis struct {
	repaired, findings             []broker.Finding
	gitRead, hasDirector, compared bool
	failed                         int // the number of failed instances; a failed deploy is not a finding
	cloudFoundry                   broker.Comparison
	err                            error
}

func (s *system) diagnose(ctx context.Context, repair bool) (result diagnosis) {
	// A running broker sees a due step at its next poll, and then needs a push or two.
	gracePeriod := min(s.config.Git.PollInterval+3*time.Second, 30*time.Second)
	failed, err := s.broker.Instances(ctx, broker.InstanceFilter{State: "failed"})
	if err != nil {
		return diagnosis{err: err}
	}
	result.failed, result.hasDirector = len(failed), s.config.Director != nil
	if repair {
		if result.repaired, result.err = s.broker.Finish(ctx); result.err != nil {
			gracePeriod = 0
		}
	}
	result.findings, err = s.broker.Doctor(ctx, gracePeriod)
	result.gitRead = err == nil
	result.err = errors.Join(result.err, err)
	if result.gitRead && !s.config.ReadOnly {
		result.findings = append(s.refusedPushes(ctx), result.findings...)
	}
	if !result.gitRead {
		return result
	}
	// Cloud Controller's jobs come on top of that.
	if result.cloudFoundry, err = s.broker.CompareCloudFoundry(ctx, 2*gracePeriod); err != nil {
		result.err = errors.Join(result.err, fmt.Errorf("comparing git with Cloud Foundry: %w", err))
	}
	result.add(result.cloudFoundry.Findings)
	unbindable, err := s.broker.ExamineBindings(ctx)
	if err != nil {
		result.err = errors.Join(result.err, fmt.Errorf("reading the passwords that binds need: %w", err))
	}
	result.findings = append(result.findings, unbindable...)
	if !result.hasDirector {
		return result
	}
	differences, err := s.pipeline.Checker().Compare(ctx)
	result.compared = err == nil
	if err != nil {
		result.err = errors.Join(result.err, fmt.Errorf("comparing git with the director: %w", err))
	}
	for _, d := range differences {
		result.add([]broker.Finding{{Deployment: d.Deployment, InstanceID: d.InstanceID, Kind: d.Kind, Problem: d.String()}})
	}
	return result
}

// add adds another server's findings. Where git shows the same problem, they replace its finding, having more detail.
func (d *diagnosis) add(findings []broker.Finding) {
	for _, found := range findings {
		d.findings = slices.DeleteFunc(d.findings, func(f broker.Finding) bool { return f.Deployment == found.Deployment && f.Kind == found.Kind })
	}
	d.findings = append(d.findings, findings...)
}

// refusedPushes returns a finding for each repository that Epoq could not write to.
func (s *system) refusedPushes(ctx context.Context) (findings []broker.Finding) {
	check := func(key string, store *gitstore.Store) {
		if err := store.CheckPush(ctx); err != nil {
			problem := fmt.Sprintf("A push to %s would fail, and with it every operation. Check the login's right to write, the branch's protection and the host's disk: %v", key, err)
			findings = append(findings, broker.Finding{Kind: "push", Problem: problem})
		}
	}
	check("git.templates", s.templates)
	if s.secrets != s.templates {
		check("git.secrets", s.secrets)
	}
	return findings
}

func (c *cli) printDiagnosis(result diagnosis) {
	for _, f := range slices.Concat(result.repaired, result.findings) {
		line := string(f.Kind) + ": " + f.Problem
		if f.Repaired {
			line = "repaired: " + f.Problem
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
	if !result.gitRead {
		return
	}
	if len(result.repaired)+len(result.findings) > 0 {
		fmt.Fprintln(c.stdout)
	}
	switch {
	case len(result.findings) == 0 && result.compared:
		fmt.Fprintln(c.stdout, "Nothing is stuck or unfinished, and git and the director agree.")
	case len(result.findings) == 0:
		fmt.Fprintln(c.stdout, "Nothing in git is stuck or unfinished.")
	}
	if !result.hasDirector {
		fmt.Fprintln(c.stdout, "The director was not compared: the configuration has none.")
	}
	if cf := result.cloudFoundry; len(cf.Compared) > 0 && len(cf.Findings) == 0 {
		fmt.Fprintf(c.stdout, "Git and Cloud Foundry agree (%s).\n", strings.Join(cf.Compared, ", "))
	}
	if n := result.cloudFoundry.Unplaced; n > 0 {
		fmt.Fprintf(c.stdout, "Left out: %s with no platform on record, which may be in one that was not compared.\n", count(n, "instance"))
	}
	if result.failed > 0 {
		fmt.Fprintf(c.stdout, "`epoq instances --state failed` lists %s.\n", count(result.failed, "failed instance"))
	}
}
