// Package describe words the account of one instance, for people and for JSON: its line
// in a list, its operations and its values. It does no I/O.
package describe

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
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
	// CopyOf is the instance from whose backup it was made. Drill says that it exists only to prove that backup.
	CopyOf string `json:"copy_of,omitempty"`
	Drill  bool   `json:"drill,omitempty"`
	// Director is empty if the instance cannot be read. DirectorMatters says that people should be shown it.
	Director        string `json:"director"`
	DirectorMatters bool   `json:"-"`

	// Platform names the one that owns it. It is empty for an instance that is open to all.
	Platform         string `json:"platform,omitempty"`
	Organization     string `json:"organization"`
	OrganizationName string `json:"organization_name,omitempty"`
	Space            string `json:"space"`
	SpaceName        string `json:"space_name,omitempty"`

	// Version is the applied one, or the one asked for if nothing ever deployed.
	Version        string `json:"version"`
	CatalogVersion string `json:"catalog_version"`
	Outdated       bool   `json:"outdated"`
	// OutdatedUnknown says that its service file is broken or gone, so that Outdated means nothing.
	OutdatedUnknown bool `json:"outdated_unknown,omitempty"`
	// Retired says that its plan has left the catalog. It is then Outdated too.
	Retired  bool   `json:"plan_retired,omitempty"`
	Stemcell string `json:"stemcell"`
	// Runs are the stemcells and releases by which it passes a filter, as "name/version". RunsUnknown says why that cannot be told.
	Runs        []string `json:"runs,omitempty"`
	RunsUnknown string   `json:"runs_unknown,omitempty"`
	// Hold is nil unless the instance is held now.
	Hold *record.Hold `json:"hold,omitempty"`

	State lifecycle.State `json:"state"`
	// Since is when the state began. Git does not say for an instance that COAB made.
	Since time.Time `json:"since,omitzero"`
	// Description is the stage of an operation, or the reason for a failure.
	Description string `json:"description"`
	// Health is zero for an instance that has no machines to serve with.
	Health assess.Health `json:"health,omitzero"`
}

// Summarise returns an instance's line, without its stemcell.
func Summarise(a assess.Assessment) Instance {
	rec := a.Instance().Record
	line := Instance{
		InstanceID: rec.InstanceID, Name: a.Running.Name, ParentID: rec.Parent.InstanceID,
		Service: rec.Service, Plan: a.PlanName(), Version: a.Running.Version,
		Director: rec.DirectorName(), DirectorMatters: a.DirectorMatters(),
		Platform: rec.Owner, Organization: rec.Organization, Space: rec.Space,
		CatalogVersion: a.CatalogVersion, Outdated: a.Outdated, OutdatedUnknown: a.OutdatedUnknown, Retired: a.Retired, Hold: a.Hold,
		State: a.Phase, Since: since(a.Instance(), a.Latest), Description: a.Latest.Description, Health: a.Health(),
	}
	line.CopyOf, line.Drill = rec.CopiedBackup().InstanceID, rec.Drill
	line.OrganizationName, line.SpaceName = tenantNames(rec)
	if !rec.Hosted() {
		line.Deployment = rec.Deployment
	}
	if a.Latest.State != completion.Succeeded {
		line.Description = rec.Redact(line.Description)
	}
	return line
}

func since(i lifecycle.Instance, latest completion.Status) time.Time {
	last, report := i.Record.Last(), i.Actual.Report
	switch {
	case latest.Cause == completion.TimedOut:
		return i.Deadline()
	case !last.Finished.IsZero():
		return last.Finished
	case latest.State != completion.InProgress && report.Says(last.Epoq, latest.State) && !report.At.IsZero():
		return report.At
	}
	return last.Started
}

// Failed reports whether the latest operation failed, or the instance cannot be read.
func (i Instance) Failed() bool {
	return i.State == lifecycle.CreateFailed || i.State == lifecycle.UpdateFailed || i.State == lifecycle.DeleteFailed || i.State == Unreadable
}

// Ailing reports whether health checks have found something that needs an operator.
func (i Instance) Ailing() bool { return len(i.Health.Conditions) > 0 }

// HealthSummary is its health in a few words, as in "unhealthy (drift)" or "healthy (warning: disk)".
func (i Instance) HealthSummary() string {
	var kinds []string
	for _, kind := range i.Health.Conditions {
		if string(kind) != string(i.Health.State) {
			kinds = append(kinds, string(kind))
		}
	}
	if len(kinds) == 0 {
		return string(i.Health.State)
	}
	if i.Health.State == assess.IsHealthy {
		return fmt.Sprintf("%s (warning: %s)", i.Health.State, strings.Join(kinds, ", "))
	}
	return fmt.Sprintf("%s (%s)", i.Health.State, strings.Join(kinds, ", "))
}

// InProgress reports whether an operation is under way.
func (i Instance) InProgress() bool {
	return i.State == lifecycle.Creating || i.State == lifecycle.Updating || i.State == lifecycle.Deleting
}

// Ref returns what names the instance in a command or an address. It is empty
// only for a record that is too broken to tell.
func (i Instance) Ref() string { return cmp.Or(i.InstanceID, i.Deployment) }

// Tenant returns the organization and the space, by name where the platform gave one.
func (i Instance) Tenant() string {
	organization, space := cmp.Or(i.OrganizationName, shortGUID(i.Organization)), cmp.Or(i.SpaceName, shortGUID(i.Space))
	if organization == "" || space == "" {
		return organization + space
	}
	return organization + "/" + space
}

// tenantNames are empty unless the platform has sent them.
func tenantNames(rec *record.Record) (organization, space string) {
	organization, _ = rec.Context["organization_name"].(string)
	space, _ = rec.Context["space_name"].(string)
	return organization, space
}

// Whereabouts says whose an instance is, to someone who must confirm that it is the right one.
func Whereabouts(rec *record.Record) string {
	organization, space := tenantNames(rec)
	return fmt.Sprintf("in the organization %s and the space %s", cmp.Or(organization, rec.Organization), cmp.Or(space, rec.Space))
}

const guidLength = 36

// EndsInGUID reports whether an id is a GUID, perhaps after a prefix.
func EndsInGUID(id string) bool {
	guid := id[max(len(id)-guidLength, 0):]
	return len(guid) == guidLength && guid[8] == '-' && guid[13] == '-'
}

func shortGUID(id string) string {
	if EndsInGUID(id) && len(id) == guidLength {
		return id[:8]
	}
	return id
}

// Age says in a few characters how long the instance has been in its state.
func (i Instance) Age(now time.Time) string {
	if i.Since.IsZero() {
		return ""
	}
	return assess.Span(now.Sub(i.Since))
}
