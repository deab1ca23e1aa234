package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/cmd/epoq/internal/revision"
	"github.com/epoq-broker/epoq/templates"
)

type diffFlags struct {
	checkoutFlags
	base     string
	markdown bool
}

// A comparison is a preview, and what the working copy was compared with.
type comparison struct {
	Base string `json:"base"`
	broker.Preview
}

func (c *cli) diffCommand() *cobra.Command {
	var flags diffFlags
	command := &cobra.Command{
		Use:   "diff --dir CHECKOUT",
		Short: "Show what an unpushed change of services and models would do",
		Long: `Show what the service files and models of a working copy would change: in the
catalog, and in each plan's manifest. It writes nothing.

Without --config it compares the working copy with the commit where it left its
upstream branch. With --config it compares it with what is pushed, and tries it on
every instance. Destructive changes, instances that would be left behind and a
version that was not raised come first.

It exits 1 only if it cannot compare, or if the working copy has errors.`,
		Example: "  epoq diff --dir .\n  epoq diff --dir . --config ci/epoq.yml --markdown > comment.md",
		Args:    takes(),
		RunE: c.runs(func(ctx context.Context, _ []string) error {
			result, err := c.compare(ctx, flags)
			switch {
			case err != nil:
				return err
			case c.json:
				err = printJSON(c.stdout, result)
			case flags.markdown:
				printComparison(markdownPage{c.stdout}, result)
			default:
				printComparison(textPage{c.stdout}, result)
			}
			if err == nil && len(result.Errors) > 0 {
				err = fmt.Errorf("the working copy has %s, so the difference may be incomplete", count(len(result.Errors), "error"))
			}
			return err
		}),
	}
	flags.add(command, "the working copy in `CHECKOUT`")
	command.Flags().StringVar(&flags.base, "base", "", "without a configuration: the `BRANCH` or commit that the change is for (default: the upstream branch)")
	command.Flags().BoolVar(&flags.markdown, "markdown", false, "print Markdown, for a pull request")
	c.jsonFlag(command)
	return command
}

func (c *cli) compare(ctx context.Context, flags diffFlags) (result comparison, err error) {
	switch {
	case flags.dir == "":
		return result, usageError{errors.New("diff needs --dir, such as --dir . in a working copy of the templates repository")}
	case c.json && flags.markdown:
		return result, usageError{errors.New("--json and --markdown cannot go together")}
	case flags.base != "" && flags.configured():
		return result, usageError{errors.New("--base cannot go with --config, which compares with what is pushed")}
	}
	if err := flags.validate(); err != nil {
		return result, err
	}
	dir, err := flags.open()
	if err != nil {
		return result, err
	}
	defer func() { _ = dir.Close() }()
	if flags.configured() {
		s, err := c.openFor(flags.checkoutFlags)
		if err != nil {
			return result, err
		}
		result.Base = cmp.Or(s.config.Git.Templates.ModelsBranch, s.config.Git.Templates.Branch)
		result.Preview, err = s.broker.Checker.Diff(ctx, dir.FS(), s.broker.Rollouts)
		return result, err
	}
	base, err := revision.Base(ctx, flags.dir, flags.base)
	if err != nil {
		return result, err
	}
	defer func() { _ = base.Close() }()
	result.Base = base.Name
	result.Preview, err = broker.Diff(base.FS(), dir.FS(), templates.NewReader(flags.root, nil), flags.deployer())
	return result, err
}
