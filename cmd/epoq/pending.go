package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/operators/ci"
)

func (c *cli) pendingCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "pending",
		Short:   "List the deploys, deletes and runs that wait for a pipeline",
		Example: "  epoq pending --json | jq -r '.[].instance_id'",
		Args:    takes(),
		RunE: c.withSystem(func(ctx context.Context, s *system, _ []string) error {
			// One unreadable record makes an error, but does not hide the rest.
			work, err := s.ci.Pending(ctx)
			switch {
			case err != nil && len(work) == 0:
				return err
			case c.json:
				return errors.Join(printJSON(c.stdout, append([]ci.Work{}, work...)), err)
			}
			return errors.Join(c.printWork(work), err)
		}),
	}
	c.jsonFlag(command)
	return command
}

func (c *cli) printWork(work []ci.Work) error {
	if len(work) == 0 {
		fmt.Fprintln(c.stdout, "Nothing is pending.")
		return nil
	}
	rows := [][]string{{"INSTANCE", "DEPLOYMENT", "ACTION", "EPOQ OR RUN", "CLAIMED", "ERRANDS"}}
	for _, w := range work {
		action, errands := string(w.Action), errandsCell(w.Errands, w.ErrandInstances)
		if w.Recreate {
			action += " (recreate)"
		}
		if before := w.PreUpgrade; before != nil {
			errands = strings.TrimSuffix("before: "+errandsCell(before.Errands, before.Instances)+"; after: "+errands, "; after: ")
		}
		rows = append(rows, []string{
			w.InstanceID, w.Deployment, action, cmp.Or(w.Epoq, w.Run).String(), strconv.FormatBool(w.Claimed), errands,
		})
	}
	return printColumns(c.stdout, "", rows)
}

func errandsCell(names []string, instances map[string][]string) string {
	errands := slices.Clone(names)
	for n, errand := range errands {
		if chosen := instances[errand]; chosen != nil {
			errands[n] += " (on " + strings.Join(chosen, " ") + ")"
		}
	}
	return strings.Join(errands, ",")
}
