package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/broker/internal/render"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// noteDefaults says where a safe default decides for a service, and which key would change that.
func (c *examination) noteDefaults(svc *service.Service) {
	c.noteDisks(svc)
	c.noteParameters(svc)
	c.notePlanDefaults(svc)
	c.noteOrder(svc)
	c.noteVariables(svc)
}

func (c *examination) noteVariables(svc *service.Service) {
	for _, plan := range svc.Catalog.Plans {
		declared, err := manifests.ReadDeclarations(c.manifests[plan.ID])
		if err != nil {
			note(&c.Errors, fmt.Errorf("%s, plan %s: %w", svc.Name, plan.Name, err))
		} else if names := declared.WithFixedOptions(); len(names) > 0 {
			c.notef(svc, "a deploy that changes the options of these variables is refused, also for a tenant's parameter: %s; an update_mode allows it", strings.Join(names, ", "))
		}
	}
}

// noteOrder names the work that waits for an errand, which may be a backup.
func (c *examination) noteOrder(svc *service.Service) {
	if svc.NestedBroker != nil && len(svc.Errands.PreDelete) > 0 {
		c.notef(svc, "its nested broker is deprovisioned after the pre_delete errands, and only by Epoq's own pipeline")
	}
	hasErrand := slices.ContainsFunc(svc.Extensions, func(e service.Extension) bool { return e.Errand != "" })
	if hasErrand {
		c.notef(svc, "a delete waits for a run of an extension, and a proxy changes nothing meanwhile")
	}
	if hasErrand || len(svc.Errands.PreDelete)+len(svc.Errands.PreUpgrade) > 0 {
		c.notef(svc, "its errands may make backups, so a deleted instance's generated passwords may stay in CredHub")
	}
}

func (c *examination) notef(svc *service.Service, format string, args ...any) {
	note(&c.Notes, fmt.Errorf("%s: %s", svc.Name, fmt.Sprintf(format, args...)))
}

func (c *examination) noteParameters(svc *service.Service) {
	records, _ := c.reader.Records(c.templates) // doctor names those that cannot be read
	var stored []record.Values
	for _, rec := range records {
		if rec.Service == svc.Name {
			stored = append(stored, rec.Desired)
		}
	}
	if paths := svc.SecretByDefault(stored...); len(paths) > 0 {
		c.notef(svc, "these parameters are secret, and go to CredHub: %s; list one that is not under public_parameters", strings.Join(paths, ", "))
		if svc.Layout == record.Linked {
			c.notef(svc, "an edit of its linked model moves no password out of git; `epoq rollout start --redeploy` does")
		}
	}
	limits, err := render.DefaultLimits(c.reader, c.templates, c.models, svc, c.deployer.RendersForItself())
	if err != nil { // the trial of each plan has met it
		return
	}
	if len(limits.OnlyIncrease) > 0 {
		c.notef(svc, "these parameters can only be increased: %s; the rule `any` under parameter_rules lifts that", strings.Join(limits.OnlyIncrease, ", "))
	}
	open := slices.DeleteFunc(limits.RefuseUnknown, func(name string) bool {
		n := slices.IndexFunc(svc.Catalog.Plans, func(plan service.Plan) bool { return plan.Name == name })
		return svc.Catalog.Plans[n].Schemas.Instance.Create.Parameters["additionalProperties"] == false
	})
	if len(open) > 0 {
		c.notef(svc, "these plans refuse a parameter that no schema names and nothing reads: %s", strings.Join(open, ", "))
	}
}

// notePlanDefaults names the parameters whose value follows the plan, unless the tenant has chosen one.
func (c *examination) notePlanDefaults(svc *service.Service) {
	differ := map[string]bool{}
	for _, from := range svc.Catalog.Plans {
		for _, to := range svc.Targets(from.ID) {
			was := from.Schemas.Instance.Create.Fill(nil)
			for key := range params.Changes(was, to.Schemas.Instance.Create.Fill(nil)) {
				if _, had := was[key]; had {
					differ[key] = true
				}
			}
		}
	}
	if len(differ) > 0 {
		c.notef(svc, "a change of plan brings the new plan's default for these parameters, unless the tenant has chosen a value: %s", strings.Join(slices.Sorted(maps.Keys(differ)), ", "))
	}
}
