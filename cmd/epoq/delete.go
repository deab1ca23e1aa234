package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
)

func (c *cli) deleteCommand() *cobra.Command {
	var skip lifecycle.Skips
	var yes, wait bool
	command := &cobra.Command{
		Use:   "delete ID",
		Short: "Delete an instance, with its data",
		Long: `Delete an instance that its platform has forgotten, or whose final backup or
pre_delete errand cannot pass. It says what will go, and asks first.

As in a tenant's delete, children must go first, a backup that was asked for ends
first, and retain_deleted keeps the deployment. The platform is not told: if it
still has the instance, its own delete succeeds later.`,
		Example: "  epoq delete 7c1d6f0e-2b4a-4c57-9d3e-5a8b1f0c9e21\n  epoq delete \"$id\" --skip-pre-delete --yes --wait",
		Args:    takes("an instance ID"),
		PreRun:  func(*cobra.Command, []string) { c.lookup.Unconfirmed = yes },
		RunE: c.withInstance(func(ctx context.Context, s *system, args []string) error {
			deletion, err := s.broker.Instances.PlanDelete(ctx, args[0], skip)
			if err != nil {
				return err
			}
			if deletion, err = c.delete(ctx, s, deletion, yes); err != nil || !wait {
				return err
			}
			return s.await(ctx, "delete", deletion.InstanceID, c.stdout, func() (completion.Status, error) {
				return s.broker.Instances.DeleteOutcome(ctx, deletion.InstanceID, deletion.Epoq)
			})
		}),
	}
	command.Flags().BoolVar(&skip.PreDelete, "skip-pre-delete", false, "do not run the pre_delete errands")
	command.Flags().BoolVar(&skip.Backup, "skip-backup", false, skipBackupUsage)
	command.Flags().BoolVar(&yes, "yes", false, "do not ask; required when there is no terminal")
	command.Flags().BoolVar(&wait, "wait", false, "watch until the delete has ended; exit 1 unless it succeeds")
	return command
}

// delete says what will go, asks, and commits the delete.
func (c *cli) delete(ctx context.Context, s *system, plan broker.Deletion, yes bool) (broker.Deletion, error) {
	if plan.Begun {
		fmt.Fprintf(c.stdout, "Nothing to do: %s is deleted or being deleted, as epoq %s.\n", plan.InstanceID, plan.Epoq)
		return plan, nil
	}
	printDeletion(c.stdout, plan)
	if err := c.confirm(ctx, yes, "Delete it?", "nothing was deleted"); err != nil {
		return plan, err
	}
	deletion, err := s.broker.Instances.Delete(ctx, plan)
	if err == nil {
		fmt.Fprintf(c.stdout, "The delete is accepted, as epoq %s.\n", deletion.Epoq)
	}
	return deletion, err
}

// confirm asks a question on the terminal, unless yes. Its error starts with otherwise.
func (c *cli) confirm(ctx context.Context, yes bool, question, otherwise string) error {
	if yes {
		return nil
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return errors.New(otherwise + ": there is no terminal to ask on, so add --yes")
	}
	fmt.Fprint(c.stderr, question+" [y/N] ")
	if !agrees(ctx, os.Stdin) {
		return errors.New(otherwise)
	}
	return nil
}

// agrees reads one line, and reports whether it says yes. An interrupt says no.
func agrees(ctx context.Context, in io.Reader) bool {
	answers := make(chan string, 1)
	go func() {
		lines := bufio.NewScanner(in)
		lines.Scan()
		answers <- strings.ToLower(strings.TrimSpace(lines.Text()))
	}()
	select {
	case <-ctx.Done():
		return false
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	}
}

func printDeletion(out io.Writer, d broker.Deletion) {
	fmt.Fprintf(out, "This deletes the instance %s of %s.\n", d.InstanceID, d.Service)
	printItem(out, "name: %q, %s", d.Name, d.Whereabouts)
	if d.Deployment == "" {
		printItem(out, "what goes: its data on the parent %s", d.ParentID)
	} else {
		printItem(out, "what goes: the deployment %s, with its VMs and its data", d.Deployment)
	}
	if d.AwaitsRun {
		printItem(out, "a run that was asked for, such as a backup, ends first")
	}
	if d.BackedUp {
		printItem(out, "a final backup is taken first; if that fails, nothing is deleted")
	}
	if d.BackupSkipped {
		printItem(out, "NO final backup is taken")
	}
	if len(d.Skipped) > 0 {
		printItem(out, "errands that will NOT run: %s", strings.Join(d.Skipped, ", "))
	}
	switch errands := strings.Join(d.Errands, ", "); {
	case errands == "":
	case d.Approval:
		printItem(out, "errands that COA does not run, so run them by hand and add --skip-pre-delete: %s", errands)
	default:
		printItem(out, "errands that must pass first: %s", errands)
	}
	if !d.RetainUntil.IsZero() {
		printItem(out, "the deployment is kept until %s; until then `epoq undelete %s` brings it back", d.RetainUntil.UTC().Format(time.RFC3339), d.InstanceID)
	}
	if d.Approval && d.Deployment != "" {
		printItem(out, "the deployment goes when a person approves that in COA")
	}
	printItem(out, "the platform is not told, and apps that are bound to the instance lose it")
}
