// Command epoq is an Open Service Broker for dedicated BOSH deployments, with
// git as its only database, and the tools to run it.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/broker"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// A cli is what every command has: the common flags and the outputs.
type cli struct {
	configPath     string
	operator       string
	json           bool
	stdout, stderr io.Writer
	lookup         broker.InstanceLookup
	// started is set once cobra has accepted the command line. An error before that is wrong usage.
	started bool
}

// A usageError is a wrong command line that a command has found for itself.
type usageError struct{ error }

func (c *cli) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "epoq",
		Short:         "An Open Service Broker for dedicated BOSH deployments, with git as its only database",
		Example:       "  epoq demo\n  epoq init my-broker && cd my-broker && epoq serve",
		Version:       currentVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().StringVar(&c.configPath, "config", "epoq.yml", "the configuration `FILE`")
	root.PersistentFlags().StringVar(&c.operator, "operator", "", "your `NAME` in the log; by default $"+operatorVariable+", or else user@host")
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
		}
		root.AddCommand(commands...)
	}
	group("Set up", c.demoCommand(), c.initCommand(), c.serveCommand(), c.registerCommand(), c.importCommand(), c.adoptCommand())
	group("Look at the fleet", c.instancesCommand(), c.showCommand(), c.logCommand(), c.doctorCommand())
	group("Change a service", c.checkCommand(), c.diffCommand(), c.bumpCommand(), c.rolloutCommand())
	group("Work on one instance", c.backupCommand(), c.actionCommand(), c.upgradeCommand(), c.holdCommand(), c.unholdCommand(),
		c.redeployCommand(), c.rollbackCommand(), c.deleteCommand(), c.undeleteCommand(), c.ownerCommand())
	group("Deploy from a CI", c.pipelineCommand(), c.pendingCommand(), c.renderCommand(), c.reportCommand())
	root.AddCommand(c.versionCommand())
	c.completeIDs(root)
	return root
}

// run returns the exit code: 0 for success, 1 for failure, 2 for wrong usage.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	c := &cli{stdout: stdout, stderr: stderr}
	root := c.rootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintln(stderr, "epoq:", printable(strings.TrimSpace(err.Error())))
	if c.started && !errors.As(err, &usageError{}) {
		return 1
	}
	fmt.Fprintf(stderr, "Run `%s --help` for usage.\n", command.CommandPath())
	return 2
}

// runs makes a command's body, which cobra calls once the command line is right.
// All that the body commits with its context is recorded as the operator's.
func (c *cli) runs(body func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		c.started = true
		name, err := c.operatorName()
		if err != nil {
			return err
		}
		return body(broker.AsOperator(command.Context(), name), args)
	}
}

// withSystem is runs, for a body that needs the configuration.
func (c *cli) withSystem(body func(ctx context.Context, s *system, args []string) error) func(*cobra.Command, []string) error {
	return c.runs(func(ctx context.Context, args []string) error {
		s, err := c.open()
		if err != nil {
			return err
		}
		return body(ctx, s, args)
	})
}

// takes requires exactly the named arguments.
func takes(names ...string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < len(names) {
			return fmt.Errorf("%s needs %s", command.Name(), names[len(args)])
		} else if len(args) > len(names) {
			return fmt.Errorf("%s does not take the argument %q", command.Name(), args[len(names)])
		}
		return nil
	}
}

func (c *cli) jsonFlag(command *cobra.Command) {
	command.Flags().BoolVar(&c.json, "json", false, "print JSON")
}
