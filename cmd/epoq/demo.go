package main

import (
	"context"
	"io"
	"log/slog"
	"net"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/demo"
)

func (c *cli) demoCommand() *cobra.Command {
	options := demo.Options{Out: c.stdout, Broker: serveDemo, Command: run}
	command := &cobra.Command{
		Use:   "demo",
		Short: "Run the whole system on loopback, with a simulated director",
		Long: `Run the whole system on loopback: the real broker, pipeline and git, with a
simulated director and Cloud Controller. It needs git, and uses no configuration
of yours.

It plays Cloud Foundry and an operator through the life of two Redis instances, a
stemcell rollout, and a schema on a MySQL cluster. It exits 1 if a step goes wrong.
With --serve it creates three instances, prints the links to the console and the
tenants' dashboards, and leaves the rest to you. It also prints commands that cause
trouble, such as a failed deploy or a full disk, for you to rehearse on.

With --postgres it starts a PostgreSQL of its own, whose programs must be installed.
Two apps are bound to a database there: one writes a row, the other reads it, and an
unbind locks the first out. Then a dropped table is restored, and a deleted instance
is copied from its final backup.`,
		Example: "  epoq demo\n  epoq demo --postgres\n  epoq demo --serve --dir /tmp/epoq-demo",
		Args:    takes(),
		RunE:    c.runs(func(ctx context.Context, _ []string) error { return demo.Run(ctx, options) }),
	}
	command.Flags().BoolVar(&options.Serve, "serve", false, "keep running until interrupted")
	command.Flags().BoolVar(&options.Postgres, "postgres", false, "bind apps to a real PostgreSQL")
	command.MarkFlagsMutuallyExclusive("serve", "postgres")
	command.Flags().StringVar(&options.Dir, "dir", "", "keep the configuration, repositories and log in `DIR`")
	return command
}

// serveDemo is `epoq serve` on a listener that the demo has opened.
func serveDemo(ctx context.Context, configPath string, listener net.Listener, log io.Writer) error {
	s, err := openSystem(configPath, log, slog.LevelDebug)
	if err != nil {
		return err
	}
	return s.serve(ctx, listener)
}
