package check

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/background"
	"github.com/epoq-broker/epoq/broker/internal/binding"
	"github.com/epoq-broker/epoq/broker/internal/deployed"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/templates/service"
)

// doubts returns what a service needs and the configuration lacks.
func (k Checker) doubts(v fleet.View, svc *service.Service) (doubts []error) {
	add := func(format string, args ...any) {
		doubts = append(doubts, fmt.Errorf("%s: %w", svc.Name, fmt.Errorf(format, args...)))
	}
	for _, director := range k.Fleet.Directors {
		for _, doubt := range k.doubtsOn(v, svc, director) {
			add("%w", k.Fleet.At(director, doubt))
		}
	}
	offered := slices.DeleteFunc(slices.Clone(k.Fleet.Platforms), func(platform string) bool { return len(svc.OfferedTo(platform).Catalog.Plans) == 0 })
	for _, platform := range offered {
		if svc.CredHubRef && k.Bindings.PlatformCredHubs[platform] == nil {
			add("bindings of the platform %s will be refused, since credhub_ref needs its CredHub: add cloud_foundry.%[1]s.credhub to the configuration", platform)
		}
	}
	if !svc.HasDashboard && slices.ContainsFunc(svc.Extensions, func(e service.Extension) bool { return e.Tenants }) {
		add("tenants: true, under backups or an extension, does nothing without the dashboard: add dashboard: true")
	}
	if svc.HasDashboard && k.Fleet.Dashboards.URL == "" {
		add("its instances get no dashboard: add external_url and dashboard to the configuration")
	} else if svc.HasDashboard {
		for _, platform := range offered {
			if !k.Fleet.Dashboards.Serves(svc, platform) {
				add("instances of the platform %s get no dashboard: if it is a Cloud Foundry, add cloud_foundry.%[1]s.api to the configuration", platform)
			}
		}
	}
	for _, plan := range svc.Catalog.Plans {
		for _, platform := range plan.Platforms {
			if !slices.Contains(k.Fleet.Platforms, platform) {
				add("the plan %s is offered to %s, which is the name of no login under auth.platform", plan.Name, platform)
			}
		}
	}
	return doubts
}

// doubtsOn returns what a service needs and one director lacks.
func (k Checker) doubtsOn(v fleet.View, svc *service.Service, director *fleet.Director) (doubts []error) {
	if !isOn(svc, director) {
		return nil
	}
	add := func(format string, args ...any) { doubts = append(doubts, fmt.Errorf(format, args...)) }
	hasCredHub := director.CredHub != nil
	switch reads := readsVariables(v, svc); {
	case !hasCredHub && (reads || svc.Database != nil):
		add("bindings will be refused: %w", deployed.ErrNoCredHub)
	case reads && svc.Adapter == "" && director.Variables == nil:
		add("bindings will be refused once a password has a second version: add director to the configuration")
	}
	if svc.Adapter != "" {
		if _, err := k.Bindings.Adapters.Find(svc.Adapter, binding.AdapterInput(director)); err != nil {
			add("bindings will be refused: %w", err)
		}
	}
	if svc.HasSecrets() && !hasCredHub {
		add("requests that have a secret parameter will be refused: %w", secret.ErrNoCredHub)
	}
	return doubts
}

// readsVariables reports whether any plan's credentials have one of the director's variables.
func readsVariables(v fleet.View, svc *service.Service) bool {
	if svc.Adapter != "" { // it is given all of them
		return true
	}
	return slices.ContainsFunc(svc.Catalog.Plans, func(plan service.Plan) bool {
		own, _ := svc.For(sampleOf(svc, &plan).Desired)
		if own.Credentials == nil && own.Database == nil {
			return false
		}
		var supplied map[string]any
		if sample := sourceOf(v).sample(svc, &plan); sample.Err == nil {
			supplied, _ = deployed.Supplied(own, sample.Model, sample.Record) // check names either error
		}
		return len(deployed.FromCredHub(own, supplied)) > 0
	})
}

// LogConfiguration logs the doubts about each service once, until ctx ends.
func (k Checker) LogConfiguration(ctx context.Context) {
	var judged *service.Catalog
	logged := map[string]bool{}
	for background.Sleep(ctx, time.Second) {
		v, err := k.Fleet.Cached()
		if err != nil {
			continue
		}
		catalog, err := v.Catalog()
		if err != nil || catalog == judged {
			continue
		}
		judged = catalog
		for _, svc := range catalog.Services {
			for _, doubt := range slices.Concat(unknownDirectors(v, svc), k.doubts(v, svc), k.backupFaults(svc)) {
				if !logged[doubt.Error()] {
					k.Fleet.Log.Warn("a service and the configuration do not fit", "problem", doubt)
				}
				logged[doubt.Error()] = true
			}
		}
	}
}
