package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/operators/backups"
)

func (c *cli) backupVerifyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "verify ID",
		Short: "Read a whole backup, and check it against its checksums",
		Long: `Read a whole backup, decrypt it, and check it against its checksums. This proves that
the store has what was backed up, and that a key opens it. It changes nothing.

With an instance's whole id it needs no git, and works for a deleted instance.`,
		Example: "  epoq backup verify orders-db\n  epoq backup verify orders-db --backup 20270101T030000Z-ab12",
		Args:    takes("ID"),
	}
	choice := backupFlag(command)
	command.RunE = c.withBackups(func(ctx context.Context, s *system, args []string) error {
		b, err := choice.find(ctx, s.backups, args[0])
		if err != nil {
			return err
		}
		if err := s.backups.Verify(ctx, b); err != nil {
			return err
		}
		fmt.Fprintf(c.stdout, "Verified %s.\n", describeBackup(b))
		return nil
	})
	return command
}

func (c *cli) backupDownloadCommand() *cobra.Command {
	var out string
	command := &cobra.Command{
		Use:   "download ID --out DIR",
		Short: "Write a backup, decrypted, into a directory",
		Long: `Write a backup, decrypted, into a directory. The files appear once all are verified, only
you can read them, and none replaces a file that is there.

If BBR scripts made the backup, DIR is what "bbr deployment restore" takes as --artifact-path.
With an instance's whole id it needs no git, and works for a deleted instance.`,
		Example: "  epoq backup download orders-db --out orders\n  epoq backup download orders-db --backup 20270101T030000Z-ab12 --out orders",
		Args:    takes("ID"),
		PreRunE: func(*cobra.Command, []string) error {
			if out == "" {
				return errors.New("download needs --out DIR")
			}
			return nil
		},
	}
	choice := backupFlag(command)
	command.Flags().StringVar(&out, "out", "", "the `DIR` to write into, which is made if it is missing")
	_ = command.MarkFlagDirname("out") // fails only for a flag that does not exist
	command.RunE = c.withBackups(func(ctx context.Context, s *system, args []string) error {
		b, err := choice.find(ctx, s.backups, args[0])
		if err != nil {
			return err
		}
		names, err := s.backups.Download(ctx, b, out)
		if err != nil {
			return err
		}
		fmt.Fprintf(c.stdout, "Downloaded %s:\n", describeBackup(b))
		for _, name := range names {
			fmt.Fprintln(c.stdout, " ", asCell(filepath.Join(out, name)))
		}
		return nil
	})
	return command
}

func describeBackup(b backups.Backup) string {
	return asCell(fmt.Sprintf("backup %s of %s (%s, %s)", b.ID, b.InstanceID, backupTime(b), byteCount(b.Size())))
}
