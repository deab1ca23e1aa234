package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
)

func (c *cli) undeleteCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "undelete ID",
		Short: "Bring back a deleted instance whose deployment is still retained",
		Long: `Bring back a deleted instance whose deployment is still retained by retain_deleted.

It is deployed again with its last values and keeps its data. The platform has
forgotten it, and is not told.`,
		Example: "  epoq undelete 7c1d6f0e-2b4a-4c57-9d3e-5a8b1f0c9e21",
		Args:    takes("an instance ID"),
		RunE: c.action(func(ctx context.Context, args []string) error {
			s, err := c.open()
			if err != nil {
				return err
			}
			epoq, err := s.broker.Undelete(ctx, args[0])
			if err == nil {
				fmt.Fprintf(c.stdout, "%s will not be deleted. The pipeline will deploy it again as epoq %s.\n", args[0], epoq)
			}
			return err
		}),
	}
}
