package lifecycle

import (
	"cmp"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// Loads say how many deployments each director has, or is about to have.
type Loads struct {
	ByDirector map[string]int
	// Unknown are the instances that cannot be read. Each counts towards every limit.
	Unknown int
}

// TakesRoom reports whether an instance counts on its director: from its create until its deployment is gone.
func TakesRoom(rec *record.Record) bool { return !rec.Hosted() && rec.Deletion.Gone.IsZero() }

// A Placement is what the choice of a director for a create goes by.
type Placement struct {
	Service *service.Service
	Plan    *service.Plan
	// Earlier is the record that the id has, and Parent that of a child's parent. Either may be nil.
	Earlier, Parent *record.Record
	// Directors are the configuration's, in the order of their names.
	Directors []Director
	// Loads is called only if there is a choice or a limit.
	Loads func() (Loads, error)
}

// Choose returns the open director that offers the plan, has room and has the fewest instances.
// An id stays where it may have left a deployment, and a child goes with its parent.
func (p Placement) Choose() (string, error) {
	if p.Earlier != nil && p.Earlier.Deletion.Gone.IsZero() {
		return p.stay(p.Earlier.DirectorName())
	}
	if p.Parent != nil {
		return p.join(p.Parent.DirectorName())
	}
	offering := slices.DeleteFunc(slices.Clone(p.Directors), func(d Director) bool { return !p.Service.OffersOn(d.Name, p.Plan) })
	return p.emptiest(offering)
}

func (p Placement) stay(director string) (string, error) {
	if p.Parent != nil && p.Parent.DirectorName() != director || !p.Service.OffersOn(director, p.Plan) {
		return "", Refuse(Conflict, "Part of an earlier instance with this id may be left elsewhere. Choose another id.")
	}
	return director, nil
}

func (p Placement) join(director string) (string, error) {
	n := slices.IndexFunc(p.Directors, func(d Director) bool { return d.Name == director })
	if n < 0 {
		return "", SetupError{UnknownDirectorError(director)}
	}
	if !p.Service.OffersOn(director, p.Plan) {
		return "", Refuse(InvalidRequest, "The plan %s is not offered where the parent runs. Choose another plan, or another parent.", p.Plan.Name)
	}
	if p.Service.Hosted() { // it adds no deployment
		return director, nil
	}
	return p.emptiest(p.Directors[n : n+1])
}

func (p Placement) emptiest(offering []Director) (string, error) {
	open := slices.DeleteFunc(slices.Clone(offering), func(d Director) bool { return d.Closed })
	if len(open) == 0 {
		return "", p.noRoom(offering)
	}
	if len(open) == 1 && open[0].MaxInstances == nil {
		return open[0].Name, nil
	}
	loads, err := p.Loads()
	if err != nil {
		return "", err
	}
	open = slices.DeleteFunc(open, func(d Director) bool {
		return d.MaxInstances != nil && loads.ByDirector[d.Name]+loads.Unknown >= *d.MaxInstances
	})
	if len(open) == 0 {
		return "", p.noRoom(offering)
	}
	return slices.MinFunc(open, func(a, b Director) int { return cmp.Compare(loads.ByDirector[a.Name], loads.ByDirector[b.Name]) }).Name, nil
}

// noRoom is the refusal when each of some directors is closed or full.
func (p Placement) noRoom(offering []Director) error {
	which := "every director that offers it"
	if p.Parent != nil {
		which = "its parent's director"
	}
	closed := slices.ContainsFunc(offering, func(d Director) bool { return d.Closed })
	full := slices.ContainsFunc(offering, func(d Director) bool { return !d.Closed })
	why, advice := "no director offers it", "list one under directors in the service file"
	switch {
	case closed && full:
		why, advice = which+" is full or closed", "raise a director's max_instances, or open one"
	case full:
		why, advice = which+" is full", "raise a director's max_instances"
	case closed:
		why, advice = which+" is closed", "open a director"
	}
	return Refuse(InvalidRequest, "There is no room for an instance of the plan %s: %s. Ask the service's operator to %s.", p.Plan.Name, why, advice)
}

// AdmitPlanOnDirector refuses a tenant's change to a plan that the instance's director does not offer. An instance never moves.
func AdmitPlanOnDirector(i Instance, svc *service.Service, planID string) error {
	director, plan := i.Record.DirectorName(), svc.Plan(planID)
	if plan == nil || i.HasPlan(planID) || svc.OffersOn(director, plan) {
		return nil
	}
	var offered []string
	for _, other := range svc.Targets(i.Record.Desired.PlanID) {
		if svc.OffersOn(director, other) {
			offered = append(offered, other.Name)
		}
	}
	refusal := Refuse(NotPossible, "The plan %s is not offered where this instance runs, and an instance cannot move. Create a new instance of that plan. Plans that this one can change to: %s.",
		plan.Name, cmp.Or(strings.Join(offered, ", "), "none"))
	refusal.Final = true
	return refusal
}
