package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/completion"
)

func (c *cli) actionCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "action",
		Short:   "List and run an instance's extensions",
		Example: "  epoq action list \"$id\"\n  epoq action run \"$id\" backup --wait",
		Args:    takes(),
		RunE:    func(*cobra.Command, []string) error { return errors.New("action needs list, run or cancel") },
	}
	command.AddCommand(c.actionListCommand(), c.actionRunCommand(), c.actionCancelCommand())
	return command
}

func (c *cli) actionListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "list ID",
		Short:   "List an instance's extensions and their recent runs",
		Example: `  epoq action list "$id" --json | jq -r '.[].runs[0].output // empty'`,
		Args:    takes("an instance ID"),
		RunE: c.withInstance(func(ctx context.Context, s *system, args []string) error {
			actions, err := s.broker.Runs.Actions(ctx, args[0])
			switch {
			case actions == nil:
				return err
			case c.json:
				return errors.Join(printJSON(c.stdout, actions), err)
			}
			return errors.Join(c.printActions(actions), err)
		}),
	}
	c.jsonFlag(command)
	return command
}

func (c *cli) printActions(actions []broker.Action) error {
	if len(actions) == 0 {
		fmt.Fprintln(c.stdout, "The instance's plan has no extensions.")
		return nil
	}
	rows := [][]string{{"NAME", "DOES", "DESCRIPTION"}}
	var runs []broker.Run
	for _, a := range actions {
		does := strings.Join(a.Operations, ", ")
		if a.Errand != "" {
			does = "errand " + a.Errand
		}
		if a.Transfer != "" {
			does = "built-in " + string(a.Transfer)
		}
		if a.Schedule != "" {
			does += ", at " + a.Schedule
		}
		rows = append(rows, []string{a.Name, does, strings.Join(strings.Fields(a.Description), " ")})
		runs = append(runs, a.Runs...)
	}
	if err := printColumns(c.stdout, "", rows); err != nil || len(runs) == 0 {
		return err
	}
	fmt.Fprintln(c.stdout)
	rows = [][]string{{"RUN", "NAME", "REQUESTED", "STATE", "EXIT CODE", "DESCRIPTION"}}
	slices.SortStableFunc(runs, func(a, b broker.Run) int { return b.Requested.Compare(a.Requested) })
	for _, run := range runs {
		code := "-"
		if run.ExitCode != nil {
			code = strconv.Itoa(*run.ExitCode)
		}
		rows = append(rows, []string{run.ID, run.Extension, run.Requested.Format(time.RFC3339), string(run.State), code, run.Description})
	}
	err := printColumns(c.stdout, "", rows)
	if n := slices.IndexFunc(runs, func(run broker.Run) bool { return run.Cause() != "" }); n >= 0 {
		printParagraph(c.stdout, "Why the run "+runs[n].ID+" failed", quoted(runs[n].Cause()))
	}
	return err
}

type actionFlags struct {
	wait               bool
	method, path, data string
}

func (c *cli) actionRunCommand() *cobra.Command {
	var flags actionFlags
	command := &cobra.Command{
		Use:   "run ID NAME [--wait | --path PATH [--method METHOD] [--data JSON]]",
		Short: "Run an extension's errand, or call an operation of a proxy",
		Long: `Run an extension's errand, or call an operation of a proxy.

An errand is run by the pipeline. With --wait, the command prints its output and
exits 1 unless it succeeds. Interrupting the wait does not stop the run.

A proxy needs --path, one of those that "epoq action list" shows. The command prints
the nested broker's answer, and exits 1 unless its status is 2xx.`,
		Example: `  epoq action run "$id" backup --wait
  epoq action run "$id" restore --path /restores --data '{"backup_id":"b1"}'`,
		Args: takes("an instance ID", "an extension's NAME"),
		PreRunE: func(*cobra.Command, []string) error {
			if flags.path == "" && flags.method+flags.data != "" {
				return errors.New("--method and --data go with --path; an errand takes no arguments")
			}
			return nil
		},
		RunE: c.withInstance(func(ctx context.Context, s *system, args []string) error {
			id, name := args[0], strings.TrimPrefix(args[1], "/")
			if flags.path != "" {
				return c.callProxy(ctx, s, id, name, flags)
			}
			return c.runErrand(ctx, s, id, name, flags)
		}),
	}
	command.Flags().BoolVar(&flags.wait, "wait", false, "wait until the errand has ended")
	command.Flags().StringVar(&flags.path, "path", "", "call the proxy's operation at `PATH`, which may have a query")
	command.Flags().StringVar(&flags.method, "method", "", "the operation's `METHOD` (default GET, or POST with --data)")
	command.Flags().StringVar(&flags.data, "data", "", "the operation's body, as `JSON`")
	c.jsonFlag(command)
	command.MarkFlagsMutuallyExclusive("wait", "path")
	return command
}

func (c *cli) callProxy(ctx context.Context, s *system, id, name string, flags actionFlags) error {
	method := http.MethodGet
	if flags.data != "" {
		method = http.MethodPost
	}
	status, answer, err := s.broker.Forward(ctx, id, name, cmp.Or(strings.ToUpper(flags.method), method), flags.path, []byte(flags.data))
	if err != nil {
		return err
	}
	c.printLines(string(answer))
	if status/100 != 2 {
		return fmt.Errorf("the nested broker answered %d %s", status, http.StatusText(status))
	}
	return nil
}

// printLines prints an errand's output or a nested broker's answer, if any, with a final newline.
func (c *cli) printLines(text string) {
	if text = strings.TrimRight(strings.ReplaceAll(text, "\r\n", "\n"), "\n"); text != "" {
		fmt.Fprintln(c.stdout, printable(text))
	}
}

func (c *cli) runErrand(ctx context.Context, s *system, id, name string, flags actionFlags) error {
	run, err := s.broker.StartRun(ctx, id, name)
	if err != nil {
		return err
	}
	return c.followRun(ctx, s, id, run, flags.wait)
}

// followRun prints a run that has been requested, and with wait its result.
func (c *cli) followRun(ctx context.Context, s *system, id string, run broker.Run, wait bool) (err error) {
	if !c.json {
		fmt.Fprintf(c.stdout, "Run %s of %s is requested.\n", run.ID, run.Extension)
	}
	if wait {
		if run, err = s.broker.AwaitRun(ctx, id, run, s.config.Git.PollInterval); err != nil {
			return fmt.Errorf("gave up waiting for run %s, which that does not stop: %w", run.ID, err)
		}
	}
	if c.json {
		err = printJSON(c.stdout, run)
	} else {
		c.printLines(cmp.Or(run.Cause(), run.Output))
		if run.State == completion.Succeeded {
			fmt.Fprintln(c.stdout, run.Description)
		}
	}
	if run.Ended() && run.State != completion.Succeeded {
		return errors.Join(errors.New(run.Description), err)
	}
	return err
}

func (c *cli) actionCancelCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "cancel ID NAME RUN",
		Short:   "Cancel a run that no pipeline has claimed",
		Example: `  epoq action cancel "$id" backup 4.1798190000`,
		Args:    takes("an instance ID", "an extension's NAME", "the id of a RUN"),
		RunE: c.withInstance(func(ctx context.Context, s *system, args []string) error {
			run, err := s.broker.CancelRun(ctx, args[0], strings.TrimPrefix(args[1], "/"), args[2])
			if err == nil {
				fmt.Fprintf(c.stdout, "Run %s is cancelled.\n", run.ID)
			}
			return err
		}),
	}
}
