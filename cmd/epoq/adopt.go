package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/broker"
)

func (c *cli) adoptCommand() *cobra.Command {
	var order broker.AdoptionOrder
	var director string
	command := &cobra.Command{
		Use:   "adopt --service NAME [DEPLOYMENT...]",
		Short: "Take over deployments that the on-demand broker, or a person, has made",
		Long: `Take over deployments that the on-demand broker, or a person, has made. With
none named, it takes all that Cloud Controller has of the service.

Each must be what the service's model gives. Its parameters are read from its
manifest, and its passwords go to CredHub as they are. A deploy then adds Epoq's
marker. If that would touch a VM, the deployment is left alone.

Stop the other broker first. The command can be stopped, and run again. It
exits with 1 if any deployment is not adopted.`,
		Example: `  epoq adopt --service redis --dry-run
  epoq adopt --service redis
  epoq adopt --service redis my-redis --id "$id" --plan small --org "$org" --space "$space"`,
		PreRunE: func(_ *cobra.Command, deployments []string) error {
			order.Deployments = deployments
			return checkAdoptionOrder(order)
		},
		RunE: c.withSystem(func(ctx context.Context, s *system, _ []string) error {
			directors, err := s.directorsNamed(director)
			if err == nil {
				err = s.requireAddresses(directors, "to adopt a deployment")
			}
			if err != nil {
				return err
			}
			pipelines := map[string]broker.AdoptingPipeline{}
			for _, d := range directors {
				pipelines[d.name] = d.pipeline.Adopting()
			}
			return c.adopt(ctx, s, order, pipelines)
		}),
	}
	flags := command.Flags()
	flags.StringVar(&order.Service, "service", "", "the `NAME` of the service file")
	flags.BoolVar(&order.DryRun, "dry-run", false, "only say what would be recovered, or what differs")
	flags.StringVar(&director, "director", "", "look only at the director of this `NAME`")
	flags.StringVar(&order.ID, "id", "", "the instance's `ID`, if the deployment's name does not tell it")
	flags.StringVar(&order.Plan, "plan", "", "the `NAME` of its plan, if no Cloud Controller tells it")
	flags.StringVar(&order.Organization, "org", "", "the `GUID` of its organization, if no Cloud Controller tells it")
	flags.StringVar(&order.Space, "space", "", "the `GUID` of its space, if no Cloud Controller tells it")
	flags.StringVar(&order.Platform, "platform", "", "the `NAME` of its platform, if there are several and no Cloud Controller tells it")
	c.jsonFlag(command)
	return command
}

func checkAdoptionOrder(order broker.AdoptionOrder) error {
	switch {
	case order.Service == "":
		return errors.New("adopt needs --service NAME")
	case order.ID != "" && len(order.Deployments) != 1:
		return errors.New("--id needs exactly one deployment")
	case order.Plan+order.Organization+order.Space+order.Platform != "" && len(order.Deployments) == 0:
		return errors.New("--plan, --org, --space and --platform need the deployments that they are true of")
	}
	return nil
}

func (c *cli) adopt(ctx context.Context, s *system, order broker.AdoptionOrder, pipelines map[string]broker.AdoptingPipeline) error {
	results, considered, refused := []broker.AdoptionResult{}, 0, 0
	err := s.broker.Adopt(ctx, order, pipelines, func(r broker.AdoptionResult) {
		results = append(results, r)
		if r.Outcome != broker.AdoptionSkipped {
			considered++
		}
		if r.Outcome == broker.NotAdopted {
			refused++
		}
		fmt.Fprintln(c.textOutput(), asCell(describeAdoption(r)))
	})
	if c.json {
		err = errors.Join(err, printJSON(c.stdout, results))
	}
	switch {
	case err != nil:
		return err
	case considered == 0:
		return fmt.Errorf("no deployment was found for the service %s", order.Service)
	case refused > 0 && order.DryRun:
		return fmt.Errorf("%d of %s would not be adopted", refused, count(considered, "deployment"))
	case refused > 0:
		return fmt.Errorf("%d of %s not adopted", refused, count(considered, "deployment"))
	}
	return nil
}

func describeAdoption(r broker.AdoptionResult) string {
	if len(r.Reasons) > 0 {
		return fmt.Sprintf("%s: %s: %s.", r.Deployment, r.Outcome, strings.Join(r.Reasons, "; "))
	}
	parts := []string{fmt.Sprintf("%s: %s", r.Deployment, r.Outcome)}
	if r.Plan != "" {
		parts = append(parts, "plan "+r.Plan)
	}
	if len(r.Parameters) > 0 {
		parts = append(parts, "parameters "+strings.Join(r.Parameters, ", "))
	}
	if len(r.Variables) > 0 {
		parts = append(parts, "into CredHub "+strings.Join(r.Variables, ", "))
	}
	return strings.Join(append(parts, r.Notes...), "; ") + "."
}
