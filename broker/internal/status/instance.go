// Package status is what operators are told of the fleet: what is broken, what
// is outdated, and why. Its types are the JSON of the status commands and of the
// console's API. It does no I/O.
package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
)

// Unreadable is the state of an instance whose files in git make no sense.
const Unreadable lifecycle.State = "unreadable"

// An Instance is one line of the fleet's list. It holds no parameters. Its names
// are exactly as the platform sent them, and may hold any character.
type Instance struct {
	InstanceID string `json:"instance_id"`
	// Deployment is empty for a child that lives on its parent.
	Deployment string `json:"deployment_name"`
	Name       string `json:"name"`
	Service    string `json:"service"`
	Plan       string `json:"plan"`
	ParentID   string `json:"parent_id,omitempty"`

	Organization     string `json:"organization"`
	OrganizationName string `json:"organization_name,omitempty"`
	Space            string `json:"space"`
	SpaceName        string `json:"space_name,omitempty"`

	// Version is the one that last deployed, or the one asked for if none has.
	Version        string `json:"version"`
	CatalogVersion string `json:"catalog_version"`
	Outdated       bool   `json:"outdated"`
	Stemcell       string `json:"stemcell"`

	State lifecycle.State `json:"state"`
	// Since is when the state began. Git does not say for an instance that COAB made.
	Since time.Time `json:"since,omitzero"`
	// Description is the stage of an operation, or the reason for a failure.
	Description string `json:"description"`
}

// Summarise returns an instance's line, without its stemcell. service is nil
// when that is broken or gone.
func Summarise(i lifecycle.Instance, service *templates.Service, now time.Time) Instance {
	record, current, latest := i.Record, i.Current(now), i.Status(now)
	line := Instance{
		InstanceID: record.InstanceID, Name: current.Name, ParentID: record.Parent.InstanceID,
		Service: record.Service, Plan: planName(service, current.PlanID), Version: current.Version,
		Organization: record.Organization, Space: record.Space,
		State: i.State(now), Since: since(i, latest), Description: latest.Description,
	}
	line.OrganizationName, _ = record.Context["organization_name"].(string)
	line.SpaceName, _ = record.Context["space_name"].(string)
	if !record.Hosted() {
		line.Deployment = record.Deployment
	}
	if service != nil && service.Plan(current.PlanID) != nil {
		line.CatalogVersion = service.Plan(current.PlanID).Version()
	}
	if line.State != lifecycle.CreateFailed && record.Last().Kind != templates.Delete {
		line.Outdated = line.CatalogVersion != line.Version && lifecycle.CompareVersions(line.CatalogVersion, line.Version) > 0
	}
	if latest.State != completion.Succeeded {
		line.Description = conceal(line.Description, record.Desired.Parameters)
	}
	return line
}

func planName(service *templates.Service, id string) string {
	if service == nil || service.Plan(id) == nil {
		return id
	}
	return service.Plan(id).Name
}

func since(i lifecycle.Instance, latest completion.Status) time.Time {
	last, report := i.Record.Last(), i.Actual.Report
	switch {
	case latest.Cause == completion.TimedOut:
		return last.Deadline
	case !last.Finished.IsZero():
		return last.Finished
	case latest.State != completion.InProgress && report.Says(last.Epoq, latest.State) && !report.At.IsZero():
		return report.At
	}
	return last.Started
}

// conceal takes a tenant's values out of text that another CI or a nested broker
// wrote. Those too short to be secrets stay, or little would be left.
func conceal(text string, parameters map[string]any) string {
	const shortest = 6
	values := stringsIn(parameters)
	slices.SortFunc(values, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	var pairs []string
	for _, value := range values { // the longest first, since one may be part of another
		if len(value) >= shortest && strings.Contains(text, value) {
			pairs = append(pairs, value, "[parameter]")
		}
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

func stringsIn(parameter any) (found []string) {
	switch value := parameter.(type) {
	case string:
		return []string{value}
	case []any:
		for _, item := range value {
			found = append(found, stringsIn(item)...)
		}
	case map[string]any:
		for _, item := range value {
			found = append(found, stringsIn(item)...)
		}
	}
	return found
}

// Failed reports whether the latest operation failed, or the instance cannot be read.
func (i Instance) Failed() bool {
	return i.State == lifecycle.CreateFailed || i.State == lifecycle.UpdateFailed || i.State == lifecycle.DeleteFailed || i.State == Unreadable
}

// InProgress reports whether an operation is under way.
func (i Instance) InProgress() bool {
	return i.State == lifecycle.Creating || i.State == lifecycle.Updating || i.State == lifecycle.Deleting
}

// Ref returns what names the instance in a command or an address. It is empty
// only for a record that is too broken to tell.
func (i Instance) Ref() string { return cmp.Or(i.InstanceID, i.Deployment) }

// Tenant returns the organisation and the space, by name where the platform gave one.
func (i Instance) Tenant() string {
	organization, space := cmp.Or(i.OrganizationName, shortGUID(i.Organization)), cmp.Or(i.SpaceName, shortGUID(i.Space))
	if organization == "" || space == "" {
		return organization + space
	}
	return organization + "/" + space
}

func shortGUID(id string) string {
	if len(id) == 36 && id[8] == '-' {
		return id[:8]
	}
	return id
}

// Age says in a few characters how long the instance has been in its state.
func (i Instance) Age(now time.Time) string {
	if i.Since.IsZero() {
		return ""
	}
	return Span(now.Sub(i.Since))
}

// Span rounds a duration down to one unit, as in "45s", "12m", "5h" and "3d".
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%ds", max(d, 0)/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh", d/time.Hour)
	}
	return fmt.Sprintf("%dd", d/day)
}

func (i *Instance) urgency() int {
	switch {
	case i.Failed():
		return 0
	case i.InProgress():
		return 1
	case i.Outdated:
		return 2
	case i.State == lifecycle.Ready:
		return 3
	}
	return 4
}

// Sort puts the failed first, then those in progress, the outdated, the ready
// and the deleted. Each group is in order of service and name.
func Sort(instances []*Instance) {
	slices.SortFunc(instances, func(a, b *Instance) int {
		if order := a.urgency() - b.urgency(); order != 0 {
			return order
		}
		return cmp.Or(strings.Compare(a.Service, b.Service), strings.Compare(a.Name, b.Name), strings.Compare(a.InstanceID, b.InstanceID))
	})
}
