package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/broker"
)

// findInstances replaces what the user has typed for some instances with their ids, and says which those are.
func (c *cli) findInstances(ctx context.Context, s *system, refs []string) error {
	if len(refs) == 0 {
		return nil
	}
	ids, err := s.broker.Doctor.IDs(ctx, c.lookup, refs...)
	for n, id := range ids {
		if id != refs[n] {
			fmt.Fprintln(c.stderr, asCell(fmt.Sprintf("%.80q is the instance %s.", refs[n], id)))
		}
		refs[n] = id
	}
	return err
}

// withInstance is withSystem, for a command whose first argument names an instance. The body gets its id there.
func (c *cli) withInstance(body func(ctx context.Context, s *system, args []string) error) func(*cobra.Command, []string) error {
	return c.withSystem(func(ctx context.Context, s *system, args []string) error {
		if err := c.findInstances(ctx, s, args[:1]); err != nil {
			return err
		}
		return body(ctx, s, args)
	})
}

// preferDeleted makes a command take a name for that of a deleted instance.
func (c *cli) preferDeleted(*cobra.Command, []string) {
	c.lookup = broker.InstanceLookup{Deleted: true}
}
