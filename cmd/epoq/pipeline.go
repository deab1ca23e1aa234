package main

import (
	"context"
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/config"
)

func (c *cli) pipelineCommand() *cobra.Command {
	var once, onlyBackups bool
	var only string
	command := &cobra.Command{
		Use:   "pipeline",
		Short: "Deploy, delete and run what git asks for",
		Long: `Deploy, delete and run what git asks for, apart from any broker.

It runs until it is stopped, and checks the instances' health meanwhile. With
--once it only does what is pending, and exits 1 if any of it failed. Several may
run at once.

When pipeline.kind is coa, it only does runs: errands of extensions, backups and
restores. Beside a CI of your own, --only-backups does what that cannot.`,
		Example: "  epoq pipeline\n  epoq pipeline --once   # as a job in a CI system",
		Args:    takes(),
		RunE: c.runs(func(ctx context.Context, _ []string) error {
			s, err := openSystem(c.configPath, c.stderr, slog.LevelDebug)
			if err != nil {
				return err
			}
			directors, err := s.directorsNamed(only)
			if err != nil {
				return err
			}
			if err := errors.Join(s.requireAddresses(directors, "to deploy: add its url, ca_cert, client and client_secret"), s.checkMayWrite()); err != nil {
				return err
			}
			coa := s.config.Pipeline.Kind == config.COA
			var loops []func(context.Context)
			for _, d := range directors {
				if onlyBackups {
					d.pipeline = d.pipeline.OnlyBackups()
				} else if coa {
					d.pipeline = d.pipeline.OnlyRuns()
				}
				loops = append(loops, d.pipeline.Run)
			}
			if once {
				return s.onEach(directors, func(d *wiredDirector) error { return d.pipeline.Once(ctx) })
			}
			defer s.start(ctx, append(loops, s.healthChecks(directors)...)...)()
			s.log.Info("watching git", "only_runs", coa, "version", currentVersion())
			<-ctx.Done()
			return nil
		}),
	}
	command.Flags().BoolVar(&once, "once", false, "do what is pending, then exit")
	command.Flags().BoolVar(&onlyBackups, "only-backups", false, "do backups and restores, and leave all else to another CI")
	command.Flags().StringVar(&only, "director", "", "work only on the instances of the director `NAME`")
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
