package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/templates"
)

type checkFlags struct {
	checkoutFlags
	strict bool
}

func (c *cli) checkCommand() *cobra.Command {
	var flags checkFlags
	command := &cobra.Command{
		Use:   "check",
		Short: "Validate the service files and render every plan",
		Long: `Validate the service files and render every plan.

It reads the templates repository that the configuration names, or with --dir a
working copy, which needs no configuration. With a configuration, which --dir reads
only if --config is given, it also names the instances that the services would strand.

Errors make it exit 1. Warnings do so only with --strict.`,
		Example: "  epoq check\n  epoq check --dir .   # before pushing\n  epoq check --dir . --config ci/epoq.yml --strict   # for a pull request",
		Args:    takes(),
		RunE: c.runs(func(ctx context.Context, _ []string) error {
			review, err := c.review(ctx, flags)
			if err != nil {
				return err
			}
			return c.printReview(review, flags)
		}),
	}
	flags.add(command, "check the working copy in `CHECKOUT`")
	command.Flags().BoolVar(&flags.strict, "strict", false, "exit 1 for warnings too")
	c.jsonFlag(command)
	return command
}

func (c *cli) review(ctx context.Context, flags checkFlags) (review broker.Review, err error) {
	if err := flags.validate(); err != nil {
		return review, err
	}
	if flags.dir == "" {
		s, err := c.open()
		if err == nil {
			err = s.config.CheckAuth()
		}
		if err != nil {
			return review, err
		}
		return s.broker.Checker.Check(ctx, nil)
	}
	dir, err := flags.open()
	if err != nil {
		return review, err
	}
	defer func() { _ = dir.Close() }()
	if !flags.configured() {
		return broker.Check(dir.FS(), templates.NewReader(flags.root, nil), flags.deployer())
	}
	s, err := c.openFor(flags.checkoutFlags)
	if err != nil {
		return review, err
	}
	return s.broker.Checker.Check(ctx, dir.FS())
}

func (c *cli) printReview(review broker.Review, flags checkFlags) error {
	if c.json {
		if err := printJSON(c.stdout, review); err != nil {
			return err
		}
	} else {
		for _, group := range []struct {
			label string
			lines []string
		}{{"ok", review.Plans}, {"note", review.Notes}, {"warning", review.Warnings}, {"error", review.Errors}} {
			for _, line := range group.lines {
				fmt.Fprintf(c.stdout, "%-8s %s\n", group.label, printable(line))
			}
		}
	}
	if len(review.Errors) > 0 {
		return fmt.Errorf("check found %s", count(len(review.Errors), "error"))
	}
	if flags.strict && len(review.Warnings) > 0 {
		return fmt.Errorf("check found %s, and --strict allows none", count(len(review.Warnings), "warning"))
	}
	return nil
}
