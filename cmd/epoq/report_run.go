package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/ci"
)

// A runReport is the flags of `epoq report` that are about a run.
type runReport struct {
	id, exitCode, outputPath string
	started                  bool
}

func (c *cli) reportRun(ctx context.Context, args []string, report runReport, failed string) error {
	id, err := completion.ParseEpoq(report.id)
	if err != nil {
		return usageError{fmt.Errorf("--run: %.40q is not the id of a run; `epoq pending` lists them", report.id)}
	}
	outcome := ci.RunOutcome{Failed: failed}
	if report.exitCode != "" {
		code, err := strconv.Atoi(report.exitCode)
		if err != nil {
			return usageError{errors.New("--exit-code must be a whole number")}
		}
		outcome.ExitCode = &code
	} else if !report.started && strings.TrimSpace(failed) == "" {
		return usageError{errors.New("with --run, give --started, --exit-code a number, or --failed a reason")}
	}
	if report.outputPath != "" {
		if outcome.Output, err = readEnd(report.outputPath); err != nil {
			return fmt.Errorf("--output: %w", err)
		}
	}
	s, err := c.open()
	if err == nil {
		err = s.checkMayWrite()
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
	if report.started {
		return d.ci.ClaimRun(ctx, args[0], id)
	}
	return d.ci.ReportRun(ctx, args[0], id, outcome)
}

// readEnd reads a file of any size, and returns more of its end than a report keeps.
func readEnd(path string) (end string, err error) {
	const chunk = 64 << 10
	file, err := openInput(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	for {
		next, err := io.ReadAll(io.LimitReader(file, chunk))
		if err != nil || len(next) < chunk {
			return end + string(next), err
		}
		end = string(next)
	}
}
