package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/completion"
)

func (c *cli) backupDrillCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "drill ID",
		Short: "Prove a backup by restoring it into a deployment of its own",
		Long: `Prove a backup: make a new instance with the same plan and parameters, restore the
backup into it, run the post_deploy errands there, and delete it. The instance
itself is not touched.

The command watches until the drill has ended, and exits 1 unless it succeeds. It
needs "epoq serve", which finishes the drill also if you interrupt the command.`,
		Example: "  epoq backup drill orders-db",
		Args:    takes("an instance ID"),
	}
	choice := backupFlag(command)
	command.RunE = c.withInstance(func(ctx context.Context, s *system, args []string) error {
		drill, err := s.broker.Instances.StartDrill(ctx, args[0], string(*choice))
		if err != nil {
			return err
		}
		place := "the new deployment"
		if drill.OnParent {
			place = "a new database on"
		}
		fmt.Fprintf(c.stdout, "The drill %s restores the backup %s into %s %s.\n", drill.InstanceID, drill.Backup, place, drill.Deployment)
		return s.await(ctx, "drill", drill.InstanceID, c.stdout, func() (completion.Status, error) { return s.broker.Instances.DrillOutcome(ctx, drill) })
	})
	return command
}
