package main

import (
	"context"
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/config"
)

func (c *cli) pipelineCommand() *cobra.Command {
	var once bool
	command := &cobra.Command{
		Use:   "pipeline",
		Short: "Deploy, delete and run what git asks for",
		Long: `Deploy, delete and run what git asks for, apart from any broker.

It runs until it is stopped. With --once it does all that is pending, and exits 1
if any of it failed. Several may run at once.

When pipeline.kind is coa, it only runs the errands of extensions.`,
		Example: "  epoq pipeline\n  epoq pipeline --once   # as a job in a CI system",
		Args:    takes(),
		RunE: c.runs(func(ctx context.Context, _ []string) error {
			s, err := openSystem(c.configPath, c.stderr, slog.LevelDebug)
			if err == nil {
				err = errors.Join(s.requireDirector("to deploy: add its url, ca_cert, client and client_secret"), s.checkMayWrite())
			}
			if err != nil {
				return err
			}
			worker, coa := s.pipeline, s.config.Pipeline.Kind == config.COA
			if coa {
				worker = worker.OnlyRuns()
			}
			if once {
				return worker.Once(ctx)
			}
			defer s.start(ctx, worker.Run)()
			s.log.Info("watching git", "only_runs", coa, "version", currentVersion())
			<-ctx.Done()
			return nil
		}),
	}
	command.Flags().BoolVar(&once, "once", false, "do what is pending, then exit")
	return command
}

func (s *system) checkMayWrite() error {
	if s.config.ReadOnly {
		return s.config.Errorf("read_only", "is set, so the results could not be committed")
	}
	return nil
}

// checkMayReport refuses to report a deploy or delete when read-only, or under COA, which writes its own results.
func (s *system) checkMayReport() error {
	if s.config.Pipeline.Kind == config.COA {
		return s.config.Errorf("pipeline.kind", "is coa, so deploying and reporting are COA's job")
	}
	return s.checkMayWrite()
}
