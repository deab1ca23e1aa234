package rollout

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// Services chooses those of a request. With neither field set, they are those of the
// instances that its scope names.
type Services struct {
	Names []string
	// All are those that have deployments.
	All bool
}

// A part is one service's share of a request.
type part struct {
	service *service.Service
	rollout record.Rollout
	// passedOver says why one of all the services has no rollout.
	passedOver string
}

// divide returns a request's parts, in the order of the services' names.
func divide(v fleet.View, services Services, req Request) (parts []part, _ error) {
	if name, known := req.Scope.Director, v.DirectorNames(); name != "" && !slices.Contains(known, name) {
		return nil, fmt.Errorf("the configuration has no director %.70q: its directors are %s", name, strings.Join(known, ", "))
	}
	choices, err := choicesByService(v, req.Scope.Instances)
	if err != nil {
		return nil, err
	}
	only := req.Scope.Instances != nil && len(req.Scope.Instances.Only) > 0
	chosen, err := services.find(v, choices, only)
	if err != nil {
		return nil, err
	}
	var unknownPlan []error
	for _, svc := range chosen {
		r := record.Rollout{Service: svc.Name, Scope: req.Scope, Policy: req.Policy, Redeploy: req.Redeploy || req.Recreate, Recreate: req.Recreate}
		r.Scope.Instances = choices[svc.Name]
		if r.Scope.PlanID, err = planID(svc, r.Scope.PlanID); err != nil && !only {
			unknownPlan = append(unknownPlan, err)
			continue
		} else if err != nil {
			return nil, err
		}
		if err := setTarget(&r, svc); err != nil && services.All && !only {
			parts = append(parts, part{service: svc, rollout: r, passedOver: err.Error()})
			continue
		} else if err != nil {
			return nil, err
		}
		if err := checkCovered(v, r); err != nil {
			return nil, err
		}
		parts = append(parts, part{service: svc, rollout: r})
	}
	if len(parts) == 0 {
		return nil, errors.Join(unknownPlan...)
	}
	return parts, nil
}

// choicesByService refuses an id that is no instance's: a slip in an exclusion would upgrade what it was to spare.
func choicesByService(v fleet.View, choice *record.InstanceChoice) (map[string]*record.InstanceChoice, error) {
	choices := map[string]*record.InstanceChoice{}
	if choice == nil {
		return choices, nil
	}
	list, err := v.List()
	if err != nil {
		return nil, err
	}
	serviceOf := map[string]string{}
	for _, u := range list.Unreadable {
		serviceOf[u.InstanceID] = u.Service
	}
	for _, i := range list.Instances {
		serviceOf[i.Record.InstanceID] = i.Record.Service
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(choice.Only, choice.Exclude)))) {
		svc, excluded := serviceOf[id], slices.Contains(choice.Exclude, id)
		switch {
		case svc == "":
			return nil, fmt.Errorf("no instance of a known service has the id %.100q: give the whole id, as `epoq instances` lists it", id)
		case excluded && slices.Contains(choice.Only, id):
			return nil, fmt.Errorf("the instance %s is both chosen and excluded", id)
		case choices[svc] == nil:
			choices[svc] = &record.InstanceChoice{}
		}
		if excluded {
			choices[svc].Exclude = append(choices[svc].Exclude, id)
		} else {
			choices[svc].Only = append(choices[svc].Only, id)
		}
	}
	return choices, nil
}

// find returns the services, by name. only says that the choices name every instance that is to move.
func (s Services) find(v fleet.View, choices map[string]*record.InstanceChoice, only bool) (found []*service.Service, _ error) {
	catalog, err := v.Catalog()
	if err != nil {
		return nil, err
	}
	names := slices.Clone(s.Names)
	hasChosen := func(name string) bool { return choices[name] != nil && len(choices[name].Only) > 0 }
	switch {
	case len(names) > 0:
	case only:
		names = slices.DeleteFunc(slices.Collect(maps.Keys(choices)), func(name string) bool { return !hasChosen(name) })
	case !s.All:
		return nil, errors.New("a rollout needs a service or an instance")
	case catalog.Incomplete || len(catalog.Problems) > 0:
		return nil, errors.Join(errors.New("not every service can be read: fix its file, or name the others"), errors.Join(catalog.Problems...))
	default:
		for _, svc := range catalog.Services {
			if !svc.Hosted() {
				names = append(names, svc.Name)
			}
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(slices.Clone(names)) {
		switch svc := v.ServiceNamed(name); {
		case svc == nil:
			return nil, unknownService(catalog, name)
		case svc.Hosted():
			return nil, fmt.Errorf("the instances of %s have no deployments of their own: they live in their parents'", name)
		case only && !hasChosen(name):
			return nil, fmt.Errorf("none of the chosen instances is of %s", name)
		default:
			found = append(found, svc)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(choices)) {
		if hasChosen(name) && !slices.Contains(names, name) {
			return nil, fmt.Errorf("the instance %s is of %s, which is not among the chosen services", choices[name].Only[0], name)
		}
	}
	if len(found) == 0 {
		return nil, errors.New("no service has deployments")
	}
	return found, nil
}

func unknownService(catalog *service.Catalog, name string) error {
	var names []string
	for _, svc := range catalog.Services {
		names = append(names, svc.Name)
	}
	err := fmt.Errorf("no service file named %q is in force; the services are: %s", name, strings.Join(names, ", "))
	return errors.Join(err, errors.Join(catalog.Problems...))
}

// planID returns the id of the plan with a name or an id, or "" for "".
func planID(svc *service.Service, asked string) (string, error) {
	if asked == "" || svc.Plan(asked) != nil {
		return asked, nil
	}
	var names []string
	for _, plan := range svc.Catalog.Plans {
		if plan.Name == asked {
			return plan.ID, nil
		}
		names = append(names, plan.Name)
	}
	return "", fmt.Errorf("%s has no plan %q; its plans are: %s", svc.Name, asked, strings.Join(names, ", "))
}

// setTarget gives an upgrade the catalog's versions of the plans in its scope.
func setTarget(r *record.Rollout, svc *service.Service) error {
	if r.Redeploy {
		return nil
	}
	r.Target = svc.Target()
	maps.DeleteFunc(r.Target.Versions, func(plan, _ string) bool { return r.Scope.PlanID != "" && plan != r.Scope.PlanID })
	if len(r.Target.Versions) == 0 {
		return fmt.Errorf("%s has no version to move to: add maintenance_info.version to its service file", svc.Name)
	}
	return nil
}

// checkCovered refuses a chosen instance that a rollout would pass by without a word.
func checkCovered(v fleet.View, r record.Rollout) error {
	if r.Scope.Instances == nil {
		return nil
	}
	for _, id := range r.Scope.Instances.Only {
		i, err := v.Instance(id)
		if err != nil || i.Record == nil {
			continue // it is left behind, as unreadable
		}
		switch a := accountOf(&i, v.Now); {
		case a.Gone():
			return fmt.Errorf("the instance %s cannot move: its state is %q", id, a.Phase)
		case !covers(&r, a):
			return fmt.Errorf("the instance %s does not have the given plan, organization, space and director", id)
		}
	}
	return nil
}

// withoutServiceFile returns a plan for each service that has instances in a request's scope, and no file.
func withoutServiceFile(v fleet.View, req Request) (plans []Plan, _ error) {
	list, err := v.List()
	left := map[string][]record.RolloutStep{}
	for n := range list.Instances {
		i := &list.Instances[n]
		name := i.Record.Service
		if v.ServiceNamed(name) != nil {
			continue
		}
		if a := accountOf(i, v.Now); a.Phase != lifecycle.Deleted && covers(&record.Rollout{Service: name, Scope: req.Scope}, a) {
			left[name] = append(left[name], record.RolloutStep{InstanceID: i.Record.InstanceID, Reason: "its service file is gone"})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(left)) {
		slices.SortFunc(left[name], func(a, b record.RolloutStep) int { return strings.Compare(a.InstanceID, b.InstanceID) })
		plans = append(plans, Plan{Service: name, Policy: req.Policy, Moves: []Move{}, LeftBehind: left[name], Warnings: []string{}})
	}
	return plans, err
}
