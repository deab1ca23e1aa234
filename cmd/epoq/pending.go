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

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/operators/ci"
)

func (c *cli) pendingCommand() *cobra.Command {
	var does []string
	var name string
	command := &cobra.Command{
		Use:     "pending",
		Short:   "List the deploys, deletes and runs that wait for a pipeline",
		Example: "  epoq pending --json | jq -r '.[].instance_id'",
		Args:    takes(),
		RunE: c.withSystem(func(ctx context.Context, s *system, _ []string) error {
			if n := slices.IndexFunc(does, func(part string) bool { return part != "deprovision" }); n >= 0 {
				return usageError{fmt.Errorf("--does takes deprovision, and not %.40q", does[n])}
			}
			d, err := s.directorNamed(name)
			if err != nil {
				return err
			}
			// One unreadable record makes an error, but does not hide the rest.
			work, err := d.ci.Pending(ctx)
			switch {
			case err != nil && len(work) == 0:
				return err
			case c.json && len(does) == 0:
				work, withheld := withoutDeprovisions(work)
				return errors.Join(printJSON(c.stdout, work), err, withheld)
			case c.json:
				return errors.Join(printJSON(c.stdout, append([]ci.Work{}, work...)), err)
			}
			return errors.Join(c.printWork(work), err)
		}),
	}
	c.jsonFlag(command)
	command.Flags().StringSliceVar(&does, "does", nil, "the caller does these `PARTS` of pending work: deprovision")
	command.Flags().StringVar(&name, "director", broker.DefaultDirector, "list the work for the director `NAME`")
	return command
}

// withoutDeprovisions keeps from a script the deletes in which it would pass over a nested broker, and names them in the error.
func withoutDeprovisions(work []ci.Work) (rest []ci.Work, withheld error) {
	rest = []ci.Work{}
	for _, w := range work {
		if !w.Deprovision {
			rest = append(rest, w)
			continue
		}
		withheld = errors.Join(withheld, fmt.Errorf("the delete of %s is left out, since its nested broker must be deprovisioned after the errands: "+
			"have the pipeline run `epoq report --errands-passed` before it deletes the deployment, and say so with --does deprovision", w.Deployment))
	}
	return rest, withheld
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
		if w.Deprovision {
			action += " (deprovision)"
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
