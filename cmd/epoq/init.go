package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/scaffold"
)

func (c *cli) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init DIR",
		Short: "Make a working configuration, two local repositories and an example service",
		Long: `Make a working configuration, two local repositories and an example service.

DIR is created if need be. Nothing that is already in it is overwritten.`,
		Example: "  epoq init my-broker && cd my-broker && epoq serve",
		Args:    takes("a directory"),
		RunE: c.runs(func(ctx context.Context, args []string) error {
			if err := scaffold.Init(ctx, args[0]); err != nil {
				return err
			}
			fmt.Fprintf(c.stdout, `Made in %[1]s:
  epoq.yml       the configuration, with generated passwords
  templates.git  services, models and desired state, with a Redis service
  secrets.git    what is deployed

Next:
  cd %[1]s
  epoq check                   # validate the service and render its plans
  epoq serve                   # the broker, on http://127.0.0.1:8080
  git clone templates.git      # to edit the service

Nothing is deployed until you add a director to epoq.yml.
`, printable(scaffold.ShellWord(args[0])))
			return nil
		}),
	}
}
