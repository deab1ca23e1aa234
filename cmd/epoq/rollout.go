package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	_ "time/tzdata" // windows name time zones, and a container may have none

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/templates/record"
)

func (c *cli) rolloutCommand() *cobra.Command {
	rollout := &cobra.Command{
		Use:   "rollout",
		Short: "Move a service's instances to a new version, a few at a time",
		Long: `Move a service's instances to the version in its service file, a few at a time.

A rollout is a record in git. These commands read and write that record, and
any running "epoq serve" advances it.`,
		Example: "  epoq rollout start --service redis --dry-run\n  epoq rollout start --service redis --max-in-flight 5 --wait\n  epoq rollout start --all --wait",
		Args:    takes(),
		RunE: func(*cobra.Command, []string) error {
			return errors.New("rollout needs one of start, status, pause, resume and abort")
		},
	}
	rollout.AddCommand(c.rolloutStartCommand(), c.rolloutStatusCommand(), c.rolloutPauseCommand(), c.rolloutResumeCommand(), c.rolloutAbortCommand())
	return rollout
}

const (
	waitUsage           = "watch until the rollout ends or stops; exit 1 unless every instance has moved"
	ignoreWindowsUsage  = "ignore the maintenance windows that tenants have set, for an urgent fix"
	skipPreUpgradeUsage = "change the version without running the pre_upgrade errands"
)

func serviceFlag(command *cobra.Command, services *[]string) {
	command.Flags().StringArrayVar(services, "service", nil, "the service file's `NAME`, which may be repeated; needed only when rollouts that were started apart both fit")
}

// namedRollouts returns the latest rollouts of some services, or of all if none is named.
// One unreadable record makes an error, but does not hide the rest.
func (s *system) namedRollouts(ctx context.Context, services []string) ([]broker.RolloutStatus, error) {
	all, err := s.broker.Rollouts.List(ctx)
	for _, name := range services {
		if !slices.ContainsFunc(all, func(r broker.RolloutStatus) bool { return r.Service == name }) {
			return nil, cmp.Or(err, fmt.Errorf("%s has had no rollout", name))
		}
	}
	return slices.DeleteFunc(all, func(r broker.RolloutStatus) bool { return len(services) > 0 && !slices.Contains(services, r.Service) }), err
}

// serviceNames leaves out an empty --service, which is as good as none.
func serviceNames(given []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.DeleteFunc(given, func(name string) bool { return name == "" }))))
}

func (c *cli) rolloutStatusCommand() *cobra.Command {
	var services []string
	var wait bool
	command := &cobra.Command{
		Use:     "status",
		Short:   "Show the latest rollout of each service",
		Example: "  epoq rollout status\n  epoq rollout status --service redis --wait",
		Args:    takes(),
		RunE: c.withSystem(func(ctx context.Context, s *system, _ []string) error {
			services = serviceNames(services)
			all, err := s.namedRollouts(ctx, services)
			switch {
			case len(all) == 0 && err != nil:
				return err
			case wait && len(services) == 0:
				if all, err = chooseRollouts(all, "watch", record.RolloutRunning, record.RolloutPaused); err != nil {
					return err
				}
				fallthrough
			case wait:
				return c.watchRollouts(ctx, s, idsOf(all), len(all) > 1)
			case c.json:
				return errors.Join(printJSON(c.stdout, append([]broker.RolloutStatus{}, all...)), err)
			case len(all) == 0:
				fmt.Fprintln(c.stdout, "There has been no rollout.")
			}
			printRollouts(c.stdout, all, briefList)
			return err
		}),
	}
	serviceFlag(command, &services)
	command.Flags().BoolVar(&wait, "wait", false, waitUsage)
	c.jsonFlag(command)
	return command
}

// chooseRollouts returns the only rollout, or else the only one in one of the given
// states. Those that were started together count as one.
func chooseRollouts(all []broker.RolloutStatus, verb string, states ...record.RolloutState) ([]broker.RolloutStatus, error) {
	apartFrom := func(one broker.RolloutStatus) func(broker.RolloutStatus) bool {
		return func(other broker.RolloutStatus) bool { return !one.StartedWith(other) }
	}
	if len(all) > 0 && !slices.ContainsFunc(all, apartFrom(all[0])) {
		return all, nil
	}
	switch fitting := inStates(all, states); {
	case len(fitting) == 0:
		return nil, fmt.Errorf("there is no rollout to %s", verb)
	case slices.ContainsFunc(fitting, apartFrom(fitting[0])):
		return nil, usageError{fmt.Errorf("say with --service which rollout to %s: %s", verb, strings.Join(slices.Sorted(maps.Keys(idsOf(fitting))), ", "))}
	default:
		return slices.DeleteFunc(all, apartFrom(fitting[0])), nil
	}
}

func inStates(all []broker.RolloutStatus, states []record.RolloutState) []broker.RolloutStatus {
	return slices.DeleteFunc(slices.Clone(all), func(r broker.RolloutStatus) bool { return !slices.Contains(states, r.State) })
}

// A rolloutChange pauses, resumes or aborts a service's rollout.
type rolloutChange func(ctx context.Context, b *broker.Broker, service string) (broker.RolloutStatus, error)

// rolloutChangeCommand gives command the flags and body with which it applies act to rollouts.
// Without --service it picks them by the given states. wait may be nil.
func (c *cli) rolloutChangeCommand(command *cobra.Command, act rolloutChange, wait *bool, states ...record.RolloutState) *cobra.Command {
	var services []string
	command.Args = takes()
	command.RunE = c.withSystem(func(ctx context.Context, s *system, _ []string) error {
		services = serviceNames(services)
		chosen, err := s.namedRollouts(ctx, services)
		if err == nil && len(services) == 0 {
			chosen, err = chooseRollouts(chosen, command.Name(), states...)
		}
		if err != nil && (len(services) == 0 || len(chosen) == 0) {
			return err
		}
		// Of several, some may have ended while the others go on.
		open := len(inStates(chosen, []record.RolloutState{record.RolloutRunning, record.RolloutPaused, record.RolloutStopped}))
		var errs []error
		for n, r := range chosen {
			if open > 0 && (r.State == record.RolloutFinished || r.State == record.RolloutAborted) {
				continue
			}
			if changed, err := act(ctx, s.broker, r.Service); err != nil {
				errs = append(errs, err)
			} else {
				chosen[n] = changed
			}
		}
		asList := len(chosen) > 1
		switch {
		case len(errs) > 0:
			return errors.Join(errs...)
		case wait != nil && *wait:
			return c.watchRollouts(ctx, s, idsOf(chosen), asList)
		case c.json:
			return printOneOrList(c.stdout, chosen, asList)
		}
		printRollouts(c.stdout, chosen, briefList)
		return nil
	})
	serviceFlag(command, &services)
	c.jsonFlag(command)
	return command
}

func (c *cli) rolloutPauseCommand() *cobra.Command {
	pause := func(ctx context.Context, b *broker.Broker, service string) (broker.RolloutStatus, error) {
		return b.Rollouts.Pause(ctx, service)
	}
	return c.rolloutChangeCommand(&cobra.Command{
		Use:     "pause",
		Short:   "Start no further upgrade until the rollout is resumed",
		Long:    "Start no further upgrade until the rollout is resumed. Those in flight go on.",
		Example: "  epoq rollout pause --service redis",
	}, pause, nil, record.RolloutRunning)
}

func (c *cli) rolloutResumeCommand() *cobra.Command {
	var how broker.RolloutResumption
	var wait bool
	command := &cobra.Command{
		Use:   "resume",
		Short: "Go on with a rollout that is paused, or stopped by failures",
		Long: `Go on with a rollout that is paused, or stopped by failures.

After a stop the failed instances are tried again first, and the failure budget
starts anew. A canary that failed must pass before any other instance is touched.
To roll out a fixed version instead, use "epoq rollout start".`,
		Example: "  epoq rollout resume --service redis --wait\n  epoq rollout resume --skip-failed",
	}
	command.Flags().BoolVar(&how.SkipFailed, "skip-failed", false, "leave the failed instances behind instead of trying them again")
	command.Flags().BoolVar(&how.IgnoreTenantWindows, "ignore-tenant-windows", false, ignoreWindowsUsage)
	command.Flags().Var((*record.Duration)(&how.Deadline), "deadline", "wait for tenants' windows only for this `DURATION` from now")
	command.Flags().BoolVar(&wait, "wait", false, waitUsage)
	command.PreRunE = func(*cobra.Command, []string) error { return checkDeadline(command, how.Deadline) }
	resume := func(ctx context.Context, b *broker.Broker, service string) (broker.RolloutStatus, error) {
		return b.Rollouts.Resume(ctx, service, how)
	}
	return c.rolloutChangeCommand(command, resume, &wait, record.RolloutPaused, record.RolloutStopped)
}

func (c *cli) rolloutAbortCommand() *cobra.Command {
	abort := func(ctx context.Context, b *broker.Broker, service string) (broker.RolloutStatus, error) {
		return b.Rollouts.Abort(ctx, service)
	}
	return c.rolloutChangeCommand(&cobra.Command{
		Use:     "abort",
		Short:   "End a rollout for good",
		Long:    `End a rollout for good. Upgrades in flight go on, and none is undone: see "epoq rollback".`,
		Example: "  epoq rollout abort --service redis",
	}, abort, nil, record.RolloutRunning, record.RolloutPaused, record.RolloutStopped)
}
