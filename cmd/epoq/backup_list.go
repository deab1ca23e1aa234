package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/epoq-broker/epoq/operators/backups"
)

func (c *cli) backupListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "list [ID]",
		Short: "List an instance's backups, or the instances that have any",
		Long: `List an instance's backups, newest first. Without ID, list the instances that have
any, also deleted ones. --json prints every backup either way.

With no ID, or an instance's whole id, it reads only the store, and needs no git.
If a backup cannot be read, it lists the others and exits 1.`,
		Example: "  epoq backup list\n  epoq backup list orders-db\n  epoq backup list orders-db --json | jq -r '.[0].id'",
		Args: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			return takes("ID")(command, args)
		},
		ValidArgsFunction: c.instanceIDs,
		RunE: c.withBackups(func(ctx context.Context, s *system, args []string) (err error) {
			ids, printTable := args, printBackups
			if len(args) == 0 {
				if ids, err = s.backups.Instances(ctx); err != nil {
					return err
				}
				printTable = printBackedUpInstances
			}
			byInstance, unread := listBackups(ctx, s.backups, ids)
			switch {
			case c.json:
				err = printJSON(c.stdout, withSizes(slices.Concat(byInstance...)))
			case len(byInstance) > 0:
				printTable(c.stdout, byInstance)
			case unread == nil:
				fmt.Fprintln(c.stdout, "There are no backups.")
			}
			return errors.Join(err, unread)
		}),
	}
	c.jsonFlag(command)
	return command
}

// listBackups returns the backups of each instance that has any, and an error if the list is not whole.
func listBackups(ctx context.Context, catalog *backups.Catalog, ids []string) ([][]backups.Backup, error) {
	byInstance, failures := make([][]backups.Backup, len(ids)), make([]error, len(ids))
	listers, ctx := errgroup.WithContext(ctx)
	listers.SetLimit(8)
	for i, id := range ids {
		listers.Go(func() error {
			var err error
			byInstance[i], err = catalog.List(ctx, id)
			if errors.Is(err, backups.ErrUnreachable) {
				return err // there is no use in waiting for it once for each instance
			}
			failures[i] = err
			return nil
		})
	}
	err := listers.Wait()
	if err == nil {
		err = errors.Join(failures...)
	}
	byInstance = slices.DeleteFunc(byInstance, func(list []backups.Backup) bool { return len(list) == 0 })
	if err == nil {
		return byInstance, nil
	}
	const shown = 10
	lines := strings.Split(err.Error(), "\n")
	if len(lines) > shown {
		lines = append(lines[:shown], fmt.Sprintf("and %d more", len(lines)-shown))
	}
	return byInstance, fmt.Errorf("the list is not complete:\n%s", strings.Join(lines, "\n"))
}

type listedBackup struct {
	backups.Backup
	Size       int64 `json:"size"`
	StoredSize int64 `json:"stored_size"`
}

func withSizes(all []backups.Backup) []listedBackup {
	listed := make([]listedBackup, len(all))
	for i, b := range all {
		listed[i] = listedBackup{b, b.Size(), b.StoredSize()}
	}
	return listed
}

func printBackups(out io.Writer, byInstance [][]backups.Backup) {
	rows := [][]string{{"BACKUP", "STARTED", "TOOK", "REASON", "METHOD", "PLAN", "VERSION", "SIZE", "STORED"}}
	for _, b := range slices.Concat(byInstance...) {
		rows = append(rows, []string{
			b.ID, backupTime(b), b.Finished.Sub(b.Started).Round(time.Second).String(), string(b.Reason), string(b.Method),
			b.Plan, b.Version, byteCount(b.Size()), byteCount(b.StoredSize()),
		})
	}
	printRows(out, "", rows)
}

func printBackedUpInstances(out io.Writer, byInstance [][]backups.Backup) {
	rows := [][]string{{"ID", "SERVICE", "DEPLOYMENT", "BACKUPS", "LATEST", "STORED"}}
	for _, list := range byInstance {
		var stored int64
		for _, b := range list {
			stored += b.StoredSize()
		}
		latest := list[0]
		rows = append(rows, []string{latest.InstanceID, latest.Service, latest.Deployment, strconv.Itoa(len(list)), backupTime(latest), byteCount(stored)})
	}
	printRows(out, "", rows)
}

func backupTime(b backups.Backup) string { return b.Started.UTC().Format("2006-01-02 15:04 MST") }

func byteCount(bytes int64) string { return humanize.Bytes(uint64(bytes)) }
