package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/ci"
)

const maxManifest = 16 << 20

func (c *cli) reportCommand() *cobra.Command {
	var epoqText, manifestPath, appliedPath string
	var outcome ci.Outcome
	var run runReport
	var errandsPassed bool
	command := &cobra.Command{
		Use: "report ID --epoq E (--manifest FILE | --failed REASON [--applied FILE] [--unchanged] | --errands-passed | --deleted)\n" +
			"  epoq report ID --run RUN (--started | --exit-code N | --failed REASON) [--output FILE]",
		Short: "Commit the outcome of work that another CI system has done",
		Long: `Commit the outcome of work that another CI system has done.

The epoq is the one that "epoq pending" gave. A report may be repeated, and a late
one never overwrites a newer one.

A deploy that failed counts as partly applied, which keeps the instance out of
rollouts. Say more with --applied and the director's manifest, or with --unchanged.

For a delete that has "deprovision", report --errands-passed before you delete the
deployment. It returns once the nested broker has let the instance go.

Claim a run with --started, and run its errand only if that succeeds: it does so
once, and not for a run that is cancelled.`,
		Example: `  epoq report "$id" --epoq "$epoq" --manifest manifest.yml
  epoq report "$id" --epoq "$epoq" --failed "the smoke tests failed" --applied deployed.yml
  epoq report "$id" --run "$run" --exit-code 0 --output errand.log`,
		Args: takes("an instance ID"),
		RunE: c.runs(func(ctx context.Context, args []string) error {
			if run.id != "" {
				return c.reportRun(ctx, args, run, outcome.Failed)
			}
			if epoqText == "" {
				return usageError{errors.New("report needs --epoq or --run, as `epoq pending` lists it")}
			}
			epoq, err := completion.ParseEpoq(epoqText)
			if err != nil {
				return usageError{fmt.Errorf("--epoq: %w", err)}
			}
			hasOutcome := manifestPath != "" || strings.TrimSpace(outcome.Failed) != "" || outcome.Deleted
			if !hasOutcome && !errandsPassed {
				return usageError{errors.New("give --manifest a file, --failed a reason, or --deleted")}
			}
			if manifestPath != "" {
				if outcome.Manifest, err = readManifest(manifestPath); err != nil {
					return fmt.Errorf("--manifest: %w", err)
				}
			}
			if appliedPath != "" {
				if outcome.Applied, err = readManifest(appliedPath); err != nil {
					return fmt.Errorf("--applied: %w", err)
				}
			}
			s, err := c.open()
			if err == nil {
				err = s.checkMayReport()
			}
			if err == nil {
				err = c.findInstances(ctx, s, args)
			}
			if err != nil {
				return err
			}
			d, err := s.directorOf(ctx, args[0])
			if err != nil {
				return err
			}
			if errandsPassed {
				return d.ci.ErrandsPassed(ctx, args[0], epoq)
			}
			return d.ci.Report(ctx, args[0], epoq, outcome)
		}),
	}
	flags := command.Flags()
	flags.StringVar(&epoqText, "epoq", "", "the epoq `E` of the work")
	flags.StringVar(&manifestPath, "manifest", "", "it is deployed, with the manifest in `FILE` (- for standard input)")
	flags.StringVar(&outcome.Failed, "failed", "", "it failed, for a `REASON` that the tenant will see")
	flags.StringVar(&appliedPath, "applied", "", "after the failure the director has the manifest in `FILE` (- for standard input)")
	flags.BoolVar(&outcome.Unchanged, "unchanged", false, "the deploy failed before it changed any instance")
	flags.BoolVar(&outcome.Deleted, "deleted", false, "the deployment is deleted")
	flags.BoolVar(&errandsPassed, "errands-passed", false, "the delete's errands have passed; wait for the nested broker's deprovision")
	flags.StringVar(&run.id, "run", "", "the id `RUN` of a run")
	flags.BoolVar(&run.started, "started", false, "claim the run")
	flags.StringVar(&run.exitCode, "exit-code", "", "the run's errand exited with code `N`")
	flags.StringVar(&run.outputPath, "output", "", "the run's errand printed what is in `FILE` (- for standard input)")
	command.MarkFlagsMutuallyExclusive("manifest", "failed", "errands-passed", "deleted", "started", "exit-code")
	command.MarkFlagsMutuallyExclusive("started", "output")
	for _, ofRun := range []string{"run", "started", "exit-code", "output"} {
		for _, ofEpoq := range []string{"epoq", "manifest", "errands-passed", "deleted", "applied", "unchanged"} {
			command.MarkFlagsMutuallyExclusive(ofRun, ofEpoq)
		}
	}
	for _, ofFailure := range []string{"applied", "unchanged"} {
		command.MarkFlagsMutuallyExclusive(ofFailure, "manifest", "errands-passed", "deleted")
	}
	return command
}

var errEmpty = errors.New("empty")

// openInput opens a file, or for "-" standard input.
func openInput(path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(os.Stdin), nil
	}
	return os.Open(path)
}

func readManifest(path string) (manifest []byte, err error) {
	file, err := openInput(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	switch manifest, err = io.ReadAll(io.LimitReader(file, maxManifest+1)); {
	case err != nil:
		return nil, err
	case len(manifest) == 0:
		return nil, fmt.Errorf("%s is %w", path, errEmpty)
	case len(manifest) > maxManifest:
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxManifest>>20)
	}
	return manifest, nil
}
