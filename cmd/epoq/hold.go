package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/templates/record"
)

func (c *cli) holdCommand() *cobra.Command {
	var reason, untilText string
	command := &cobra.Command{
		Use:   "hold ID --reason TEXT [--until DATE]",
		Short: "Keep an instance at its version",
		Long: `Keep an instance at its version. Rollouts and automatic upgrades leave it behind.
Its tenant's upgrade, or a change of plan that would upgrade it, is refused with
the reason, so write that for the tenant to read. Other changes go ahead.

A new hold takes the place of an earlier one.`,
		Example: `  epoq hold "$id" --reason "1.1.0 breaks the reporting job"
  epoq hold "$id" --reason "no changes during the audit" --until 2030-02-01`,
		Args: takes("an instance ID"),
	}
	command.RunE = c.runs(func(ctx context.Context, args []string) error {
		if reason == "" {
			return usageError{errors.New("hold needs --reason TEXT")}
		}
		until, err := parseEnd(untilText, time.Now())
		if (err != nil || until.IsZero()) && command.Flags().Changed("until") {
			return usageError{fmt.Errorf("--until: %.40q is neither a date such as 2030-02-01, nor a time such as 2030-02-01T08:00:00+01:00, nor a duration such as 7d", untilText)}
		}
		s, err := c.open()
		if err != nil {
			return err
		}
		if err := c.findInstances(ctx, s, args); err != nil {
			return err
		}
		h, err := s.broker.Instances.Hold(ctx, args[0], reason, until)
		switch {
		case err != nil:
			return err
		case c.json:
			return printJSON(c.stdout, h)
		}
		fmt.Fprintln(c.stdout, asCell(fmt.Sprintf("%s stays at version %s. It is %s", h.InstanceID, cmp.Or(h.Version, "none"), h.Hold)))
		for _, warning := range h.Warnings {
			fmt.Fprintln(c.stdout, "  warning:", asCell(warning))
		}
		return nil
	})
	command.Flags().StringVar(&reason, "reason", "", "why, in one line of `TEXT` that its tenant may read")
	command.Flags().StringVar(&untilText, "until", "", "end the hold when this `DATE` begins in UTC, at a time in RFC 3339, or after a duration such as 7d")
	c.jsonFlag(command)
	return command
}

func parseEnd(text string, now time.Time) (time.Time, error) {
	var length record.Duration
	if length.Set(text) == nil {
		return now.Add(time.Duration(length)).Truncate(time.Second), nil
	}
	if len(text) == len(time.DateOnly) {
		return time.Parse(time.DateOnly, text)
	}
	return time.Parse(time.RFC3339, text)
}

func (c *cli) unholdCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "unhold ID",
		Short: "Let a held instance be upgraded again",
		Long: `Let a held instance be upgraded again. A rollout that is still running takes it
up, and so does auto_upgrade if its latest rollout left the instance behind.`,
		Example: `  epoq unhold "$id"`,
		Args:    takes("an instance ID"),
		RunE: c.withInstance(func(ctx context.Context, s *system, args []string) error {
			h, err := s.broker.Instances.Unhold(ctx, args[0])
			switch {
			case err != nil:
				return err
			case c.json:
				return printJSON(c.stdout, h)
			case h.Was == nil:
				fmt.Fprintf(c.stdout, "%s is not held.\n", h.InstanceID)
			default:
				fmt.Fprintln(c.stdout, asCell(fmt.Sprintf("%s can be upgraded again. It was %s", h.InstanceID, h.Was)))
			}
			return nil
		}),
	}
	c.jsonFlag(command)
	return command
}
