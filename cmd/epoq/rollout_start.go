package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/templates/record"
)

// A rolloutStart holds the flags of `epoq rollout start`.
type rolloutStart struct {
	broker.RolloutRequest
	services broker.RolloutServices
	choice   record.InstanceChoice
	wait     bool
}

func (c *cli) rolloutStartCommand() *cobra.Command {
	var req rolloutStart
	command := &cobra.Command{
		Use:   "start (--service NAME... | --instance ID... | --all)",
		Short: "Start a rollout, or show what one would do",
		Long: `Start a rollout of the version in a service's file.

Every instance's upgrade is rendered first, and those that would be refused are
named and left behind, as are those for which it is destructive. The canaries go
first. If one fails, or more instances fail than --max-failures, no further
upgrade starts.

Several services share --max-in-flight. Each has its own canaries and failures.`,
		Example: `  epoq rollout start --service redis --dry-run
  epoq rollout start --service redis --canaries 2 --soak 1h --max-in-flight 10 --max-failures 3 --wait
  epoq rollout start --all --max-in-flight 10 --exclude "$id" --deadline 7d
  epoq rollout start --all --recreate --wait
  epoq rollout start --service redis --window "CRON_TZ=Europe/Paris 0 2 * * SAT" --window-length 4h`,
		Args: takes(),
	}
	flags, policy := command.Flags(), &req.Policy
	flags.SortFlags = false
	flags.StringArrayVar(&req.services.Names, "service", nil, "the service file's `NAME`; may be repeated")
	flags.BoolVar(&req.services.All, "all", false, "every service that has deployments")
	flags.StringArrayVar(&req.choice.Only, "instance", nil, "only the instance with this `ID`; may be repeated")
	flags.StringArrayVar(&req.choice.Exclude, "exclude", nil, "not the instance with this `ID`; may be repeated")
	flags.IntVar(&policy.Canaries, "canaries", 1, "`N` instances must succeed before the others start")
	flags.StringVar(&policy.CanaryOrganization, "canary-org", "", "take the canaries from this `ORG`, a GUID or a name")
	flags.Var(&policy.Soak, "soak", "wait this `DURATION` after the canaries")
	flags.IntVar(&policy.MaxInFlight, "max-in-flight", 1, "run at most `N` upgrades at once on each director")
	flags.IntVar(&policy.MaxFailures, "max-failures", 0, "stop when more than `N` instances have failed")
	flags.StringVar(&policy.Window.Cron, "window", "", "start upgrades only in windows that open at these `CRON` times; UTC, unless it starts with CRON_TZ=<zone>")
	flags.Var(&policy.Window.Length, "window-length", "each window stays open for this `DURATION`")
	flags.BoolVar(&policy.IgnoreTenantWindows, "ignore-tenant-windows", false, ignoreWindowsUsage)
	flags.Var(&policy.Deadline, "deadline", "wait for tenants' windows only for this `DURATION`")
	flags.BoolVar(&policy.SkipPreUpgrade, "skip-pre-upgrade", false, skipPreUpgradeUsage)
	flags.BoolVar(&policy.SkipBackup, "skip-backup", false, skipBackupUsage)
	flags.BoolVar(&policy.AllowDestructive, "allow-destructive", false, "also move instances that would lose a persistent disk, or get a smaller one")
	flags.StringVar(&req.Scope.PlanID, "plan", "", "only instances of this `PLAN`, a name or an id")
	flags.StringVar(&req.Scope.Organization, "org", "", "only instances in this `ORG`, a GUID or a name")
	flags.StringVar(&req.Scope.Space, "space", "", "only instances in this `SPACE`, a GUID or a name")
	flags.StringVar(&req.Scope.Director, "director", "", "only instances on the director `NAME`")
	flags.BoolVar(&req.Redeploy, "redeploy", false, "deploy each instance's applied values again, in place of an upgrade")
	flags.BoolVar(&req.Recreate, "recreate", false, "as --redeploy, and recreate every machine; persistent disks stay")
	flags.BoolVar(&req.DryRun, "dry-run", false, "write nothing; show the order and the manifests' differences")
	flags.BoolVar(&req.wait, "wait", false, waitUsage)
	c.jsonFlag(command)
	command.MarkFlagsMutuallyExclusive("service", "all")
	command.PreRunE = func(*cobra.Command, []string) error { return checkStartFlags(command, req) }
	command.RunE = c.withSystem(func(ctx context.Context, s *system, _ []string) error { return c.startRollouts(ctx, s, req) })
	return command
}

// checkDeadline refuses a deadline of 0, which in a record means none.
func checkDeadline(command *cobra.Command, deadline time.Duration) error {
	if command.Flags().Changed("deadline") && deadline <= 0 {
		return errors.New("--deadline must be more than 0; to wait for no tenant's window, use --ignore-tenant-windows")
	}
	return nil
}

func checkStartFlags(command *cobra.Command, start rolloutStart) error {
	flags := command.Flags()
	// An unset shell variable must not widen a rollout to the whole fleet, or to all hours.
	for _, name := range []string{"plan", "org", "space", "director", "canary-org", "window"} {
		if flag := flags.Lookup(name); flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	for name, values := range map[string][]string{"service": start.services.Names, "instance": start.choice.Only, "exclude": start.choice.Exclude} {
		if slices.Contains(values, "") {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	key, err := start.Policy.Check()
	switch {
	case len(start.services.Names)+len(start.choice.Only) == 0 && !start.services.All:
		return errors.New("start needs --service NAME, --instance ID or --all")
	case start.DryRun && start.wait:
		return errors.New("--dry-run starts nothing, so there is nothing to --wait for")
	case flags.Changed("window") != flags.Changed("window-length"):
		return errors.New("--window and --window-length go together")
	case err != nil:
		return fmt.Errorf("--%s %w", strings.ReplaceAll(key, "_", "-"), err)
	}
	if err := record.CheckCronDays(start.Policy.Window.Cron, time.Now()); err != nil {
		return fmt.Errorf("--window %w", err)
	}
	return checkDeadline(command, time.Duration(start.Policy.Deadline))
}

func (c *cli) startRollouts(ctx context.Context, s *system, start rolloutStart) error {
	start.Progress = c.stderr
	for _, refs := range [][]string{start.choice.Only, start.choice.Exclude} {
		if err := c.findInstances(ctx, s, refs); err != nil {
			return err
		}
	}
	if len(start.choice.Only)+len(start.choice.Exclude) > 0 {
		start.Scope.Instances = &start.choice
	}
	plans, err := s.broker.Rollouts.StartTogether(ctx, start.services, start.RolloutRequest)
	started, leftBehind := map[string]string{}, 0
	for _, plan := range plans {
		for _, warning := range plan.Warnings {
			fmt.Fprintln(c.stderr, "warning:", printable(warning))
		}
		if plan.ID != "" {
			started[plan.Service] = plan.ID
		}
		leftBehind += len(plan.LeftBehind)
	}
	if err != nil && leftBehind == 0 && !errors.Is(err, broker.ErrRolloutUnreached) {
		return err
	}
	asList, watch := len(start.services.Names) != 1, start.wait && len(started) > 0
	if c.json && !watch {
		err = errors.Join(err, printOneOrList(c.stdout, plans, asList))
	} else {
		printPlans(c.textOutput(), plans, start.RolloutRequest)
	}
	switch {
	case watch:
		return errors.Join(c.watchRollouts(ctx, s, started, asList), err)
	case err == nil && start.DryRun && leftBehind > 0:
		return fmt.Errorf("%s would be left behind", count(leftBehind, "instance"))
	case len(started) > 0 && !c.json:
		fmt.Fprintf(c.stdout, "To watch it: epoq rollout status --service %s --wait\n", strings.Join(slices.Sorted(maps.Keys(started)), " --service "))
	}
	return err
}
