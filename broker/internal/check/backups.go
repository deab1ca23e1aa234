package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/archive"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/runs"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// backupFaults returns what keeps a service's backups from being taken with this configuration.
func (k Checker) backupFaults(svc *service.Service) (faults []error) {
	if svc.Backups == nil {
		return nil
	}
	if k.Backups == nil {
		faults = append(faults, svc.Errorf("backups", "%w", archive.ErrNoStore))
	}
	if *svc.Backups.BeforeUpgrade && !svc.Hosted() && !k.Fleet.Deployer.RunsUpgradeTasks() {
		faults = append(faults, svc.Errorf("backups", "%w", lifecycle.ErrNoBackupFirst))
	}
	return faults
}

// storeDoubts tries the store of backups, if a service needs it. A check must also work where that cannot be reached.
func (k Checker) storeDoubts(ctx context.Context, services []*service.Service) []error {
	if k.Backups == nil || !slices.ContainsFunc(services, func(svc *service.Service) bool { return svc.Backups != nil }) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, fleet.ReadTimeout)
	defer cancel()
	switch err := k.Backups.Check(ctx); {
	case err == nil:
		return nil
	case errors.Is(err, backups.ErrUnreachable), ctx.Err() != nil:
		k.Fleet.Log.Warn("the store of backups was not checked", "error", err)
		return nil
	default:
		return []error{fmt.Errorf("backups will fail with this backups.store: %w", err)}
	}
}

// nightDoubts names the directors on which the services' schedules ask for more backups than a pipeline has time for.
func (k Checker) nightDoubts(v fleet.View, services []*service.Service) (doubts []error, _ error) {
	busy := map[string]float64{} // by director, how many backups must run at once on average
	var names []string
	for _, svc := range services {
		if svc.Backups == nil || svc.Backups.Schedule == "" {
			continue
		}
		work, err := runs.BackupWork(v, svc)
		if err != nil {
			return nil, err
		}
		interval := svc.Extension(svc.TransferName(record.Backup)).UsualInterval(v.Now)
		for director, took := range work {
			busy[director] += float64(took) / float64(max(interval, time.Minute))
		}
		names = append(names, svc.Name)
	}
	for _, director := range k.Fleet.Directors {
		if needed := busy[director.Name]; needed > float64(director.Parallel) {
			doubts = append(doubts, k.Fleet.At(director, fmt.Errorf("backups.schedule of %s does not fit the fleet: by the time that backups take, %.1f must run at once "+
				"day and night, and a pipeline runs %d; back up less often, raise pipeline.parallel, or run more pipelines", strings.Join(names, ", "), needed, director.Parallel)))
		}
	}
	return doubts, nil
}

// backups finds the machine and the variables of the backups' commands that a plan's manifest lacks.
func (t trial) backups(own *service.Service, has offered) (doubts []error) {
	b := own.Backups
	if !b.HasCommands() {
		return nil
	}
	name, which, _ := strings.Cut(b.Machine, "/")
	index, _ := strconv.Atoi(which) // any other choice needs one instance
	if !slices.ContainsFunc(has.Groups, func(g instanceGroup) bool { return g.Name == name && g.Lifecycle != "errand" && g.mayHave(index) }) {
		doubts = append(doubts, t.svc.Errorf("backups.machine", "the manifest of the plan %s has no instance %s, so its backups will fail", t.plan.Name, b.Machine))
	}
	return append(doubts, t.lookUps(own.ForScripts(), has, "backups", func(string) string { return "backups" })...)
}
