package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/broker"
)

const skipBackupUsage = "take no backup first, as when the database is too broken to give one"

func (c *cli) backupRunCommand() *cobra.Command {
	var wait bool
	command := &cobra.Command{
		Use:   "run ID",
		Short: "Back an instance up now",
		Long: `Back an instance up now. The pipeline does the work.

With --wait, the command prints the backup's id, and exits 1 unless it succeeds.
Interrupting the wait does not stop the backup.`,
		Example: "  epoq backup run orders-db --wait",
		Args:    takes("an instance ID"),
		RunE: c.withInstance(func(ctx context.Context, s *system, args []string) error {
			run, err := s.broker.Runs.BackUp(ctx, args[0])
			if err != nil {
				return err
			}
			return c.followRun(ctx, s, args[0], run, wait)
		}),
	}
	command.Flags().BoolVar(&wait, "wait", false, "wait until the backup has ended")
	c.jsonFlag(command)
	return command
}

func (c *cli) backupRestoreCommand() *cobra.Command {
	var skipBackup, yes, wait bool
	command := &cobra.Command{
		Use:   "restore ID",
		Short: "Replace an instance's data with one of its backups",
		Long: `Replace an instance's data with one of its backups. It says which, and asks first.

The pipeline verifies the whole backup, takes one of what is there, and only then
changes the data. The default is the latest backup, not counting those that were
taken before a restore: name one of them to undo that restore.`,
		Example: "  epoq backup restore orders-db --wait\n  epoq backup restore \"$id\" --backup 20270101T030000Z-ab12 --yes --wait",
		Args:    takes("an instance ID"),
		PreRun:  func(*cobra.Command, []string) { c.lookup.Unconfirmed = yes },
	}
	choice := backupFlag(command)
	command.RunE = c.withInstance(func(ctx context.Context, s *system, args []string) error {
		plan, err := s.broker.Runs.PlanRestore(ctx, args[0], string(*choice))
		if err != nil {
			return err
		}
		printRestore(c.textOutput(), plan, skipBackup)
		if err := c.confirm(ctx, yes, "Restore it?", "nothing was restored"); err != nil {
			return err
		}
		run, err := s.broker.Runs.Restore(ctx, plan, skipBackup)
		if err != nil {
			return err
		}
		return c.followRun(ctx, s, args[0], run, wait)
	})
	command.Flags().BoolVar(&skipBackup, "skip-backup", false, skipBackupUsage)
	command.Flags().BoolVar(&yes, "yes", false, "do not ask; required when there is no terminal")
	command.Flags().BoolVar(&wait, "wait", false, "wait until the restore has ended; exit 1 unless it succeeds")
	c.jsonFlag(command)
	return command
}

func printRestore(out io.Writer, plan broker.RestorePlan, skipBackup bool) {
	backup := plan.Backup
	fmt.Fprintf(out, "This replaces the data of the instance %s of %s.\n", backup.InstanceID, backup.Service)
	printItem(out, "name: %q, %s", plan.Name, plan.Whereabouts)
	printItem(out, "backup: %s, taken at %s (%s)", backup.ID, backup.Started.UTC().Format(time.RFC3339), backup.Reason)
	if skipBackup {
		printItem(out, "NO backup is taken first, so whatever was written since then is lost")
	} else {
		printItem(out, "a backup is taken first, which keeps whatever was written since then")
	}
}
