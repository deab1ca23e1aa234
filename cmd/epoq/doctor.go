package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/operators/pipeline"
)

func (c *cli) doctorCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Compare git with the director",
		Long: `Compare git with the director: deployments that no record asks for, instances
whose deployment is missing, and markers that differ. It changes nothing, and
exits 1 if it finds any.`,
		Example: "  epoq doctor",
		Args:    takes(),
		RunE: c.action(func(ctx context.Context, _ []string) error {
			s, err := c.open()
			if err == nil {
				err = s.requireDirector("to compare git with it")
			}
			if err != nil {
				return err
			}
			findings, err := s.pipeline.Compare(ctx)
			if err != nil && len(findings) == 0 {
				return err
			}
			return errors.Join(c.printFindings(findings, asJSON), err)
		}),
	}
	jsonFlag(command, &asJSON)
	return command
}

func (c *cli) printFindings(findings []pipeline.Finding, asJSON bool) error {
	switch {
	case asJSON:
		if err := printJSON(c.stdout, append([]pipeline.Finding{}, findings...)); err != nil {
			return err
		}
	case len(findings) == 0:
		fmt.Fprintln(c.stdout, "Git and the director agree.")
	default:
		for _, finding := range findings {
			fmt.Fprintln(c.stdout, printable(fmt.Sprintf("%s: %s: %s", finding.Deployment, finding.Kind, finding.Problem)))
		}
	}
	if len(findings) > 0 {
		return fmt.Errorf("doctor found %s", count(len(findings), "problem"))
	}
	return nil
}
