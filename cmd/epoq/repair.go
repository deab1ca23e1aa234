package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates/record"
)

func (c *cli) rollbackCommand() *cobra.Command {
	var options broker.RepairOptions
	command := &cobra.Command{
		Use:   "rollback ID",
		Short: "Return an instance to its previous values and model version",
		Long: `Return an instance to earlier values: after a failure, to the last plan,
parameters and model version that succeeded; after a success, to those from before
its last change.

They are deployed under a new epoq. Data is not rolled back, and the platform is
not told. Going back a version needs "layout: pinned".`,
		Example: "  epoq rollback 7c1d6f0e-2b4a-4c57-9d3e-5a8b1f0c9e21 --dry-run",
	}
	command.Flags().BoolVar(&options.VersionOnly, "version-only", false, "undo the last upgrade, and keep what the tenant has changed since")
	return c.repairCommand(command, "rolled back", &options, func(b *broker.Broker) repairFunc { return b.Instances.Rollback })
}

func (c *cli) redeployCommand() *cobra.Command {
	var options broker.RepairOptions
	command := &cobra.Command{
		Use:   "redeploy ID",
		Short: "Deploy an instance's desired values again",
		Long: `Deploy an instance's desired values again, under a new epoq. After a failed
update or upgrade, this tries it again.

A linked instance gets the links that its model needs now.
For a whole service, use "epoq rollout start --redeploy".`,
		Example: "  epoq redeploy 7c1d6f0e-2b4a-4c57-9d3e-5a8b1f0c9e21 --dry-run",
	}
	flags := command.Flags()
	flags.BoolVar(&options.Allow.OtherDirector, "accept-director", false, "deploy although the director is not the one that deployed it")
	flags.BoolVar(&options.Allow.Missing, "rebuild-missing", false, "build it anew, with empty disks, if the director lacks the deployment")
	flags.BoolVar(&options.Allow.Drift, "overwrite-drift", false, "undo the changes that someone has made to the director's manifest, or by hand in a pinned instance's directory")
	return c.repairCommand(command, "deployed again", &options, func(b *broker.Broker) repairFunc { return b.Instances.Redeploy })
}

func (c *cli) upgradeCommand() *cobra.Command {
	var options broker.RepairOptions
	command := c.repairCommand(&cobra.Command{
		Use:   "upgrade ID",
		Short: "Upgrade one instance to the catalog's version",
		Long: `Upgrade one instance to the version in its service file, as a rollout would, but
now: its maintenance window does not count. A held instance is refused.`,
		Example: "  epoq upgrade 7c1d6f0e-2b4a-4c57-9d3e-5a8b1f0c9e21 --dry-run\n  epoq upgrade \"$id\" --wait",
	}, "upgraded", &options, func(b *broker.Broker) repairFunc { return b.Instances.Upgrade })
	command.Flag("force").Usage = "go ahead even if that is destructive"
	return command
}

func (c *cli) undeleteCommand() *cobra.Command {
	var options broker.RepairOptions
	return c.repairCommand(&cobra.Command{
		Use:   "undelete ID",
		Short: "Bring back a deleted instance whose deployment is still retained",
		Long: `Bring back a deleted instance whose deployment is still retained by retain_deleted.

It is deployed again with its last values and keeps its data. The platform has
forgotten it, and is not told.`,
		Example: "  epoq undelete 7c1d6f0e-2b4a-4c57-9d3e-5a8b1f0c9e21",
		PreRun:  c.preferDeleted,
	}, "brought back", &options, func(b *broker.Broker) repairFunc { return b.Instances.Undelete })
}

type repairFunc func(context.Context, string, broker.RepairOptions) (broker.Repair, error)

// repairCommand gives command the argument, flags and body with which it repairs one instance.
func (c *cli) repairCommand(command *cobra.Command, done string, options *broker.RepairOptions, repairOf func(*broker.Broker) repairFunc) *cobra.Command {
	var wait bool
	command.Args = takes("an instance ID")
	command.RunE = c.withInstance(func(ctx context.Context, s *system, args []string) error {
		r, err := repairOf(s.broker)(ctx, args[0], *options)
		lacksForce := len(r.NeedsForce) > 0 && !options.Force && !options.DryRun
		switch {
		case err != nil && !lacksForce:
			return err
		case c.json:
			err = errors.Join(err, printJSON(c.stdout, r))
		default:
			c.printRepair(r, done, *options)
		}
		if err != nil || !wait || r.UpToDate {
			return err
		}
		return s.await(ctx, "deploy", r.InstanceID, c.textOutput(), func() (completion.Status, error) {
			return s.broker.Instances.Outcome(ctx, r.InstanceID, r.Epoq)
		})
	})
	command.Flags().BoolVar(&wait, "wait", false, "watch until the deploy has ended; exit 1 unless it succeeds")
	command.Flags().BoolVar(&options.SkipPreUpgrade, "skip-pre-upgrade", false, skipPreUpgradeUsage)
	command.Flags().BoolVar(&options.SkipBackup, "skip-backup", false, skipBackupUsage)
	command.Flags().BoolVar(&options.DryRun, "dry-run", false, "print the differences, and change nothing")
	command.Flags().BoolVar(&options.Force, "force", false, "go ahead even if that breaks a parameter rule or a hold, is destructive, or is a change of plan that the service file refuses")
	c.jsonFlag(command)
	command.MarkFlagsMutuallyExclusive("dry-run", "wait")
	return command
}

// await prints each stage of an instance's deploy or delete until it has ended. It outlasts an outage of git.
func (s *system) await(ctx context.Context, work, id string, out io.Writer, outcome func() (completion.Status, error)) error {
	for said := ""; ; {
		status, err := outcome()
		switch {
		case ctx.Err() != nil:
			return fmt.Errorf("stopped watching; the %s goes on", work)
		case errors.Is(err, gitstore.ErrUnavailable):
			status.Description = "Git cannot be read; still watching."
		case err != nil:
			return err
		case status.State == completion.Failed:
			return fmt.Errorf("%s `epoq show %s` says more", status.Description, id)
		}
		if status.Description != said {
			said = status.Description
			fmt.Fprintln(out, time.Now().UTC().Format(time.TimeOnly), asCell(said))
		}
		if status.State == completion.Succeeded {
			return nil
		}
		s.pause(ctx)
	}
}

// pause waits between two looks at what --wait is watching.
func (s *system) pause(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(min(s.config.Git.PollInterval, 2*time.Second)):
	}
}

func (c *cli) printRepair(r broker.Repair, done string, options broker.RepairOptions) {
	line := func(indent int, format string, args ...any) {
		fmt.Fprintln(c.stdout, strings.Repeat(" ", indent)+asCell(fmt.Sprintf(format, args...)))
	}
	switch {
	case r.UpToDate:
		line(0, "Nothing to do: %s has version %s, and the catalog has no higher one.", r.InstanceID, r.ToVersion)
		return
	case r.Epoq.IsZero():
		line(0, "%s would be %s. Nothing was changed.", r.InstanceID, done)
	default:
		line(0, "%s will be %s, as epoq %s.", r.InstanceID, done, r.Epoq)
	}
	if r.FromVersion == r.ToVersion && r.ToVersion != "" {
		line(2, "version: stays %s", r.ToVersion)
	}
	for _, change := range r.Changes {
		text := fmt.Sprintf("%s: from %s to %s", change.Name, cmp.Or(change.From, "none"), cmp.Or(change.To, "none"))
		if change.Attempted {
			text += ", where the failed deploy has reached"
		}
		if change.Name == "plan" {
			text += "; the platform is not told"
		}
		line(2, "%s", text)
	}
	if len(r.Parameters) > 0 {
		line(2, "parameters that change: %s", strings.Join(r.Parameters, ", "))
	}
	if r.Backup {
		line(2, "a backup is taken first; if that fails, nothing is changed")
	}
	if len(r.PreUpgrade) > 0 {
		line(2, "errands that must pass first: %s", strings.Join(r.PreUpgrade, ", "))
	}
	if r.Recreate {
		line(2, "every machine is recreated, as the deploy that failed was to do")
	}
	if len(r.Manifest) > 0 {
		line(2, "manifest:")
	}
	for _, difference := range r.Manifest {
		line(4, "%s", difference)
	}
	label := "needs --force"
	if options.Force {
		label = "forced"
	}
	for _, reason := range r.NeedsForce {
		line(2, "%s: %s", label, reason)
	}
	for _, warning := range r.Warnings {
		line(2, "warning: %s", warning)
	}
	if options.Allow.Missing {
		line(2, "warning: if the director lacks the deployment, it is built with empty disks, and its data must be restored from a backup or an orphaned disk")
	}
	if options.Allow.Drift {
		line(2, "warning: whatever was changed on the director by hand is undone; `epoq doctor` lists it, and if that loses a disk the deploy fails without --force")
	}
	if record.CompareVersions(r.ToVersion, r.FromVersion) < 0 && !r.Held {
		line(0, "The next rollout upgrades it again, and so does `epoq upgrade %s`. To keep it at %s: epoq hold %[1]s --reason TEXT", r.InstanceID, r.ToVersion)
	}
}
