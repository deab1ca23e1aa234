package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/templates/record"
)

const fleetLogSpan = "7d"

func (c *cli) logCommand() *cobra.Command {
	var since string
	command := &cobra.Command{
		Use:   "log [ID]",
		Short: "Say who asked for what, and how it ended",
		Long: `Say who asked for what, and how it ended: tenants, operators and Epoq itself.
Each line has the time of its request, and the newest comes last.
A request that was refused has changed nothing, and is not there.

With an ID it shows all that git's history has of that instance, also after its
delete. Without one it shows the last seven days of the whole fleet.`,
		Example: `  epoq log orders-db
  epoq log --since 2030-02-01
  epoq log --since 30d --json | jq '.[] | select(.who.kind == "operator")'`,
		Args: cobra.MaximumNArgs(1),
	}
	command.RunE = c.withSystem(func(ctx context.Context, s *system, args []string) (err error) {
		var query broker.LogQuery
		isChosen := command.Flags().Changed("since")
		if len(args) == 0 && !isChosen {
			since = fleetLogSpan
		}
		if isChosen || since != "" {
			if query.Since, err = parseStart(since, time.Now()); err != nil {
				return usageError{err}
			}
		}
		if len(args) > 0 {
			if query.Instance = args[0]; args[0] == "" {
				return usageError{errors.New("the ID is empty")}
			}
			query.Find = func(ctx context.Context) (string, error) {
				err := c.findInstances(ctx, s, args)
				return args[0], err
			}
		}
		log, err := s.broker.Log(ctx, query)
		if err != nil {
			return err
		}
		if len(args) == 0 && !isChosen {
			defer fmt.Fprintln(c.stderr, "This is the last seven days; --since goes further back.")
		}
		return c.printLog(log, len(args) == 0)
	})
	command.Flags().StringVar(&since, "since", "", "go back to this `TIME`: a duration such as 7d, a date in UTC, or a time in RFC 3339")
	c.jsonFlag(command)
	return command
}

func parseStart(text string, now time.Time) (time.Time, error) {
	var ago record.Duration
	start, err := parseEnd(text, now)
	if ago.Set(text) == nil {
		start = now.Add(-time.Duration(ago))
	}
	if err != nil || !start.Before(now) {
		return start, fmt.Errorf("--since: %.40q is neither a duration such as 7d, nor a date such as 2030-02-01 or a time such as 2030-02-01T08:00:00+01:00 that has passed", text)
	}
	return start, nil
}

func (c *cli) printLog(log broker.Log, ofFleet bool) error {
	for _, gap := range log.Gaps {
		fmt.Fprintln(c.stderr, "warning:", asCell(gap))
	}
	if c.json {
		return printJSON(c.stdout, log.Entries)
	}
	if len(log.Entries) == 0 {
		fmt.Fprintln(c.stdout, "Nothing was asked for.")
		return nil
	}
	const widestLoggedName, widestWho = 24, 70
	rows := [][]string{{"TIME (UTC)", "INSTANCE", "NAME", "WHO", "WHAT", "RESULT"}}
	for _, e := range log.Entries {
		result := string(e.Result)
		if e.Reason != "" {
			result += ": " + e.Reason
		}
		rows = append(rows, []string{e.Time.Format(time.DateTime), e.InstanceID, clipped(e.Name, widestLoggedName), clipped(e.Who.String(), widestWho), e.What(), result})
	}
	for n := 0; n < len(rows) && !ofFleet; n++ {
		rows[n] = slices.Delete(rows[n], 1, 3)
	}
	printRows(c.stdout, "", rows)
	return nil
}
