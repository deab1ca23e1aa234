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
func (c serviceCheck) noteDefaults() {
	c.noteSecrets()
	c.noteLimits()
	c.notePlanDefaults()
	c.noteOrder()
	c.noteVariables()
}

func (c serviceCheck) noteVariables() {
	for _, plan := range c.svc.Catalog.Plans {
		declared, err := manifests.ReadDeclarations(c.manifests[plan.ID])
		if err != nil {
			note(&c.Errors, fmt.Errorf("%s, plan %s: %w", c.svc.Name, plan.Name, err))
		} else if names := declared.WithFixedOptions(); len(names) > 0 {
			c.notef("a deploy that changes the options of these variables is refused, also for a tenant's parameter: %s; an update_mode allows it", strings.Join(names, ", "))
		}
	}
}

// noteOrder names the work that waits for an errand, which may be a backup.
func (c serviceCheck) noteOrder() {
	if c.svc.NestedBroker != nil && len(c.svc.Errands.PreDelete) > 0 {
		c.notef("its nested broker is deprovisioned after the pre_delete errands, and only by Epoq's own pipeline")
	}
	hasErrand := slices.ContainsFunc(c.svc.Extensions, func(e service.Extension) bool { return e.Errand != "" })
	if hasErrand {
		c.notef("a delete waits for a run of an extension, and a proxy changes nothing meanwhile")
	}
	if hasErrand || len(c.svc.Errands.PreDelete)+len(c.svc.Errands.PreUpgrade) > 0 {
		c.notef("its errands may make backups, so a deleted instance's generated passwords may stay in CredHub")
	}
}

func (c serviceCheck) notef(format string, args ...any) {
	note(&c.Notes, fmt.Errorf("%s: %s", c.svc.Name, fmt.Sprintf(format, args...)))
}

func (c serviceCheck) noteSecrets() {
	records, _ := c.reader.Records(c.templates) // doctor names those that cannot be read
	var stored []record.Values
	for _, rec := range records {
		if rec.Service == c.svc.Name {
			stored = append(stored, rec.Desired)
		}
	}
	if paths := c.svc.SecretByDefault(stored...); len(paths) > 0 {
		c.notef("these parameters are secret, and go to CredHub: %s; list one that is not under public_parameters", strings.Join(paths, ", "))
		if c.svc.Layout == record.Linked {
			c.notef("an edit of its linked model moves no password out of git; `epoq rollout start --redeploy` does")
		}
	}
}

// noteLimits names the parameters that can only be increased, and the plans that refuse unknown ones though their schema is open.
func (c serviceCheck) noteLimits() {
	variables, refusing, err := c.readByModel()
	if err != nil { // the trial of each plan has met it
		return
	}
	if paths := c.svc.RuledByDefault(variables...); len(paths) > 0 {
		c.notef("these parameters can only be increased: %s; the rule `any` under parameter_rules lifts that", strings.Join(paths, ", "))
	}
	if len(refusing) > 0 {
		c.notef("these plans refuse a parameter that no schema names and nothing reads: %s", strings.Join(refusing, ", "))
	}
}

// readByModel returns the variables that the plans' files name, and the plans that take no other parameter for that reason.
func (c serviceCheck) readByModel() (variables, refusing []string, _ error) {
	if c.svc.Hosted() || c.deployer.RendersForItself() { // something else may read any parameter
		return nil, nil, nil
	}
	for _, plan := range c.svc.Catalog.Plans {
		values := c.svc.AtVersion(record.Values{PlanID: plan.ID}, plan.Version())
		model, err := c.reader.Model(c.templates, c.models, c.svc, values)
		if err != nil {
			return nil, nil, err
		}
		named, err := render.Variables(model, plan.ID, nil)
		if err != nil {
			return nil, nil, err
		}
		variables = append(variables, named...)
		closed := plan.Schemas.Instance.Create.Parameters["additionalProperties"] == false
		if !closed && !c.svc.Intake(values, named).TakesAll() {
			refusing = append(refusing, plan.Name)
		}
	}
	return variables, refusing, nil
}

// notePlanDefaults names the parameters whose value follows the plan, unless the tenant has chosen one.
func (c serviceCheck) notePlanDefaults() {
	differ := map[string]bool{}
	for _, from := range c.svc.Catalog.Plans {
		for _, to := range c.svc.Targets(from.ID) {
			was := from.Schemas.Instance.Create.Fill(nil)
			for key := range params.Changes(was, to.Schemas.Instance.Create.Fill(nil)) {
				if _, had := was[key]; had {
					differ[key] = true
				}
			}
		}
	}
	if len(differ) > 0 {
		c.notef("a change of plan brings the new plan's default for these parameters, unless the tenant has chosen a value: %s", strings.Join(slices.Sorted(maps.Keys(differ)), ", "))
	}
}
