package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/broker"
)

func (c *cli) ownerCommand() *cobra.Command {
	var order broker.OwnerOrder
	command := &cobra.Command{
		Use:   "owner ID... --platform NAME",
		Short: "Name the platform that instances belong to",
		Long: `Name the platform that instances belong to. An instance from COAB or from an
early Epoq has no owner. Until it has one, only the first platform under
auth.platform can use it. ` + "`epoq doctor`" + ` lists such instances.

All are named in one commit, or none is. Nothing is deployed.`,
		Example: `  epoq owner "$id" "$other" --platform tokyo
  epoq owner --all --platform paris   # the rest`,
		ValidArgsFunction: c.instanceIDs,
		PreRunE: func(_ *cobra.Command, ids []string) error {
			order.IDs = ids
			return checkOwnerOrder(order)
		},
		RunE: c.withSystem(func(ctx context.Context, s *system, _ []string) error {
			if err := c.findInstances(ctx, s, order.IDs); err != nil {
				return err
			}
			named, err := s.broker.Instances.NameOwner(ctx, order)
			if err != nil {
				return err
			}
			if c.json {
				return printJSON(c.stdout, named)
			}
			c.printOwners(named)
			return nil
		}),
	}
	command.Flags().StringVar(&order.Platform, "platform", "", "the `NAME` of its login under auth.platform")
	command.Flags().BoolVar(&order.All, "all", false, "every instance that has no owner")
	command.Flags().BoolVar(&order.Force, "force", false, "take them from the owner that they have")
	c.jsonFlag(command)
	return command
}

func checkOwnerOrder(order broker.OwnerOrder) error {
	switch {
	case order.Platform == "":
		return errors.New("owner needs --platform NAME")
	case order.All == (len(order.IDs) > 0):
		return errors.New("owner needs either instance IDs or --all")
	case order.All && order.Force:
		return errors.New("--all takes no instance from its owner, so --force needs instance IDs")
	}
	return nil
}

func (c *cli) printOwners(named []broker.Ownership) {
	if len(named) == 0 {
		fmt.Fprintln(c.stdout, "Every instance has an owner.")
	}
	for _, o := range named {
		line := o.InstanceID + " belongs to " + o.Platform
		if o.Was == o.Platform {
			line += " already"
		} else if o.Was != "" {
			line += ", and no longer to " + o.Was
		}
		fmt.Fprintln(c.stdout, asCell(line+"."))
	}
}
