package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/templates/record"
)

// openBackups leaves s.backups nil if the configuration has no store.
func (s *system) openBackups() (err error) {
	if s.config.Backups == nil {
		return nil
	}
	if s.backups, err = backups.Open(s.config.Backups.Options()); err != nil {
		return s.atKey("backups.", err)
	}
	return nil
}

// withBackups is withSystem, for a command that needs only the store. If there is an argument, the body
// gets the id of the instance that it names.
func (c *cli) withBackups(body func(ctx context.Context, s *system, args []string) error) func(*cobra.Command, []string) error {
	return c.withSystem(func(ctx context.Context, s *system, args []string) error {
		if s.backups == nil {
			return s.config.Errorf("backups", "is required for this command: give it a store and keys")
		}
		if len(args) > 0 {
			if err := c.findInStoreOrGit(ctx, s, args[:1]); err != nil {
				return err
			}
		}
		return body(ctx, s, args)
	})
}

// findInStoreOrGit asks git only about what is not the id of an instance in the store, so that
// backups open when git, or the instance's record, is gone.
func (c *cli) findInStoreOrGit(ctx context.Context, s *system, ref []string) error {
	stored, err := s.backups.Instances(ctx)
	if err != nil {
		return err
	}
	if slices.Contains(stored, ref[0]) {
		return nil
	}
	if err := c.findInstances(ctx, s, ref); err != nil {
		return fmt.Errorf("%w\nThe store has no backups under the id %.80q. `epoq backup list` shows the ids that it has, which work without git", err, ref[0])
	}
	return nil
}

// backupChoice is the flag --backup. An empty value, as from an unset variable, is not the latest.
type backupChoice string

func backupFlag(command *cobra.Command) *backupChoice {
	choice := backupChoice(record.LatestBackup)
	command.Flags().Var(&choice, "backup", "the `BACKUP`, by its id")
	_ = command.RegisterFlagCompletionFunc("backup", cobra.NoFileCompletions) // fails only for a flag that does not exist
	return &choice
}

func (b *backupChoice) String() string { return string(*b) }
func (*backupChoice) Type() string     { return "string" }

func (b *backupChoice) Set(text string) error {
	if text != record.LatestBackup && !backups.IsID(text) {
		return fmt.Errorf("must be %s, or an id such as 20270101T030000Z-ab12 from `epoq backup list ID`", record.LatestBackup)
	}
	*b = backupChoice(text)
	return nil
}

func (b *backupChoice) find(ctx context.Context, catalog *backups.Catalog, instanceID string) (backups.Backup, error) {
	if *b == record.LatestBackup {
		return catalog.Latest(ctx, instanceID)
	}
	return catalog.Get(ctx, instanceID, string(*b))
}
