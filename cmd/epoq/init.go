package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/scaffold"
)

func (c *cli) initCommand() *cobra.Command {
	var example string
	examples := slices.Sorted(maps.Keys(scaffold.Examples))
	command := &cobra.Command{
		Use:   "init DIR",
		Short: "Make a working configuration, two local repositories and an example service",
		Long: `Make a working configuration, two local repositories and an example service.

With --service postgres or mysql, each binding is a user of its own, and a second
service offers more databases on the same server. Both are backed up to DIR/backups,
with a key that is in epoq.yml.

DIR is created if need be. Nothing that is already in it is overwritten.`,
		Example: "  epoq init my-broker && cd my-broker && epoq serve\n  epoq init --service postgres my-broker",
		Args:    takes("a directory"),
		RunE: c.runs(func(ctx context.Context, args []string) error {
			product, known := scaffold.Examples[example]
			if !known {
				return usageError{fmt.Errorf("--service has no example %q: choose one of %s", example, strings.Join(examples, ", "))}
			}
			if err := scaffold.Init(ctx, args[0], example); err != nil {
				return err
			}
			fmt.Fprintf(c.stdout, `Made in %[1]s:
  epoq.yml       the configuration, with generated passwords
  templates.git  services, models and desired state, with a %[2]s service
  secrets.git    what is deployed

Next:
  cd %[1]s
  epoq check                   # validate the service and render its plans
  epoq serve                   # the broker, on http://127.0.0.1:8080
  git clone templates.git      # to edit the service

Nothing is deployed until you add a director to epoq.yml.
`, printable(scaffold.ShellWord(args[0])), product)
			return nil
		}),
	}
	command.Flags().StringVar(&example, "service", "redis", "start from the example `NAME`: "+strings.Join(examples, ", "))
	_ = command.RegisterFlagCompletionFunc("service", cobra.FixedCompletions(examples, cobra.ShellCompDirectiveNoFileComp)) // fails only for a flag that does not exist
	return command
}
