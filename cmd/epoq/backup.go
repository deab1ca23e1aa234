package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

func (c *cli) backupCommand() *cobra.Command {
	backup := &cobra.Command{
		Use:     "backup",
		Short:   "Take, list, prove and restore backups",
		Example: "  epoq backup run orders-db --wait\n  epoq backup restore orders-db --wait\n  epoq backup verify orders-db\n  epoq backup download orders-db --out orders",
		Args:    takes(),
		RunE: func(command *cobra.Command, _ []string) error {
			var names []string
			for _, inner := range command.Commands() {
				names = append(names, inner.Name())
			}
			return fmt.Errorf("backup needs one of %s", strings.Join(names, ", "))
		},
	}
	backup.AddCommand(c.backupRunCommand(), c.backupListCommand(), c.backupVerifyCommand(), c.backupDownloadCommand(), c.backupRestoreCommand(), c.backupDrillCommand())
	return backup
}
