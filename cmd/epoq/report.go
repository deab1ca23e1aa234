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
	"github.com/epoq-broker/epoq/operators/pipeline"
)

const maxManifest = 16 << 20

func (c *cli) reportCommand() *cobra.Command {
	var epoqText, manifestPath string
	var outcome pipeline.Outcome
	command := &cobra.Command{
		Use:   "report ID --epoq E (--manifest FILE | --failed REASON | --deleted)",
		Short: "Commit the outcome of work that another CI system has done",
		Long: `Commit the outcome of work that another CI system has done.

The epoq is the one that "epoq pending" gave. A report may be repeated, and a late
one never overwrites a newer one.`,
		Example: `  epoq report "$id" --epoq "$epoq" --manifest manifest.yml
  epoq report "$id" --epoq "$epoq" --failed "the smoke tests failed"`,
		Args: takes("an instance ID"),
		RunE: c.action(func(ctx context.Context, args []string) error {
			if epoqText == "" {
				return usageError{errors.New("report needs --epoq, as `epoq pending` lists it")}
			}
			epoq, err := completion.ParseEpoq(epoqText)
			if err != nil {
				return usageError{fmt.Errorf("--epoq: %w", err)}
			}
			if manifestPath == "" && strings.TrimSpace(outcome.Failed) == "" && !outcome.Deleted {
				return usageError{errors.New("give --manifest a file, --failed a reason, or --deleted")}
			}
			if manifestPath != "" {
				if outcome.Manifest, err = readManifest(manifestPath); err != nil {
					return err
				}
			}
			s, err := c.open()
			if err == nil {
				err = s.checkMayReport()
			}
			if err != nil {
				return err
			}
			return s.pipeline.Report(ctx, args[0], epoq, outcome)
		}),
	}
	flags := command.Flags()
	flags.StringVar(&epoqText, "epoq", "", "the epoq `E` of the work")
	flags.StringVar(&manifestPath, "manifest", "", "it is deployed, with the manifest in `FILE` (- for standard input)")
	flags.StringVar(&outcome.Failed, "failed", "", "it failed, for a `REASON` that the tenant will see")
	flags.BoolVar(&outcome.Deleted, "deleted", false, "the deployment is deleted")
	command.MarkFlagsMutuallyExclusive("manifest", "failed", "deleted")
	return command
}

func readManifest(path string) (manifest []byte, err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return nil, fmt.Errorf("--manifest: %w", err)
		}
		defer func() { _ = file.Close() }()
	}
	switch manifest, err = io.ReadAll(io.LimitReader(file, maxManifest+1)); {
	case err != nil:
		return nil, fmt.Errorf("--manifest: %w", err)
	case len(manifest) == 0:
		return nil, fmt.Errorf("--manifest: %s is empty", path)
	case len(manifest) > maxManifest:
		return nil, fmt.Errorf("--manifest: %s is larger than %d MiB", path, maxManifest>>20)
	}
	return manifest, nil
}
