package rollout

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A Plan is what a rollout sets out to do.
type Plan struct {
	Service string `json:"service"`
	// ID is empty unless the rollout has started.
	ID       string               `json:"id,omitempty"`
	Version  string               `json:"version,omitempty"` // as in Status
	Redeploy bool                 `json:"redeploy"`
	Recreate bool                 `json:"recreate,omitempty"`
	Policy   record.RolloutPolicy `json:"policy"`
	// Moves are in the order in which they would start, if no instance were busy.
	Moves      []Move               `json:"moves"`
	LeftBehind []record.RolloutStep `json:"left_behind"`
	// Names has those that are left behind.
	Names Names `json:"-"`
	// Differences are between manifests, a line each, for all the moves that share them.
	Differences [][]string `json:"differences,omitempty"`
	Warnings    []string   `json:"warnings"`
}

// A Move is one instance's place in a plan.
type Move struct {
	InstanceID string `json:"instance_id"`
	Name       string `json:"name,omitempty"`
	PlanID     string `json:"plan_id"`
	Plan       string `json:"plan"` // its name
	From       string `json:"from_version"`
	To         string `json:"to_version"`
	Canary     bool   `json:"canary"`
	Busy       bool   `json:"busy"`
	// PreUpgrade names the errands that must pass first, with commas between them.
	PreUpgrade string `json:"pre_upgrade,omitempty"`
	// Destructive says which disks the move loses, or shrinks. It is empty for none.
	Destructive string `json:"destructive,omitempty"`
	// NotBefore is set while the instance's window is closed.
	NotBefore time.Time `json:"not_before,omitzero"`
	// Difference counts from 1 in the plan's Differences. It is 0 outside a dry run.
	Difference int `json:"difference,omitempty"`
}

// group numbers the distinct differences, given by instance id, in the order of the moves.
func (p *Plan) group(differences map[string][]string) {
	numbers := map[string]int{}
	for n, move := range p.Moves {
		lines := differences[move.InstanceID]
		key := strings.Join(lines, "\n")
		if numbers[key] == 0 {
			p.Differences = append(p.Differences, lines)
			numbers[key] = len(p.Differences)
		}
		p.Moves[n].Difference = numbers[key]
	}
}

func (c Controller) warnings(v fleet.View, svc *service.Service, p *progress, list lifecycle.List) []string {
	warnings := []string{}
	warn := func(format string, args ...any) {
		if text := fmt.Sprintf(format, args...); !slices.Contains(warnings, text) {
			warnings = append(warnings, text)
		}
	}
	switch {
	case p.Redeploy:
	case svc.Layout == record.Linked:
		warn("%s is linked, so an edit of its model reaches every instance at once and this rollout only changes their version: staging and version rollback need `layout: pinned`", svc.Name)
	case slices.ContainsFunc(p.Waiting, func(w *waiter) bool { return w.Desired.Linked != "" }):
		warn("some instances are still linked: an edit of the model reaches them at once, and they cannot be rolled back to their present version; this upgrade makes them pinned")
	}
	if c.Fleet.Deployer.PicksVersions() {
		warn("COA picks stemcell and release versions itself, from root-deployment.yml, and gives them to every instance at once: no rollout can stage those")
	}
	for _, plan := range slices.Sorted(maps.Keys(p.Target.Versions)) {
		values := svc.AtVersion(record.Values{PlanID: plan}, p.Target.Versions[plan])
		if edited, _ := v.Reader.Edited(v.Templates, v.Models, svc, values); len(edited) > 0 { // a model that cannot be read stops its instances
			warn("the model was edited after version %s was frozen, and the edits reach no instance until you raise maintenance_info.version: %s", values.Version, strings.Join(edited, ", "))
		}
	}
	if bounds := svc.WindowBounds; bounds != nil && !p.Policy.IgnoreTenantWindows && p.Policy.Deadline == 0 {
		checked := map[record.Window]bool{{}: true}
		for _, w := range p.Waiting {
			window, _ := lifecycle.WindowOf(w.Desired.Parameters) // its turn names one of the wrong shape
			if !checked[window] && bounds.Check(window) != nil {
				warn("%s has a maintenance window from before the bounds that the service has now, and others may too: --deadline ends the wait for them", w.InstanceID)
				break
			}
			checked[window] = true
		}
	}
	if unreadable := list.Err(); unreadable != nil {
		warn("instances that cannot be read are left behind: %v", unreadable)
	}
	return warnings
}
