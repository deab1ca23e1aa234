package lifecycle

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

var errParentAlias = errors.New("parameters.parentAlias is not supported: name the parent by its instance id, in parentReference")

func namesParent(parameters map[string]any) error {
	if _, sent := parameters["parentAlias"]; sent {
		return Invalid(errParentAlias)
	}
	if id, _ := parameters[service.ParentKey].(string); !record.ValidID(id) {
		return Invalid(errors.New("parameters.parentReference is required, and must be the instance id of the parent, as `cf service NAME --guid` prints it"))
	}
	return nil
}

func keepsParent(current, patch map[string]any) error {
	if _, sent := patch["parentAlias"]; sent {
		return Invalid(errParentAlias)
	}
	if id, sent := patch[service.ParentKey]; sent && !reflect.DeepEqual(id, current[service.ParentKey]) {
		return Invalid(errors.New("parameters.parentReference cannot change: create a new instance on the other parent"))
	}
	return nil
}

// Attach completes the record of a child that is about to be created or brought
// back, or refuses its parent. siblings are that parent's children.
// unreadable counts the records that may be more of them.
func Attach(child *record.Record, rule *service.ParentRule, parent Instance, siblings []Instance, unreadable int, now time.Time) error {
	refuse := func(format string, args ...any) error {
		return Invalid(fmt.Errorf("parameters.parentReference "+format, args...))
	}
	state := parent.State(now)
	switch {
	// The platform checks no access to this id, so one out of reach must look like one that is not there.
	case state == Absent, state == Deleted, !parent.Record.OpenTo(child.Owner), !inScope(rule.Scope, child, parent.Record), parent.Record.InstanceID == child.InstanceID:
		return refuse("names no instance that can be used from here")
	case parent.Record.Drill:
		return refuse("names no instance that can be used from here")
	case !slices.Contains(rule.Services, parent.Record.Service), parent.Record.Hosted():
		return refuse("must name an instance of the service %s", strings.Join(rule.Services, " or "))
	case state == CreateFailed:
		return refuse("names an instance that could not be created")
	case state == Deleting, state == DeleteFailed, parent.DeleteIsQueued():
		return refuse("names an instance that is being deleted")
	case child.Hosted() && !child.IsDatabase() && !parent.Record.HasNestedBroker():
		return refuse("names an instance that has no database or broker to make children with; upgrading it may add one")
	}
	siblings = slices.DeleteFunc(living(siblings, now), func(sibling Instance) bool {
		return sibling.Record.ServiceID != child.ServiceID || sibling.Record.InstanceID == child.InstanceID
	})
	if rule.MaxChildren != nil && len(siblings)+unreadable >= *rule.MaxChildren {
		return Refuse(InvalidRequest, "The parent has reached its limit of %d children of this service. Delete one, or use another parent.", *rule.MaxChildren)
	}
	child.Parent.Deployment = parent.Record.Deployment
	lastOf(child).AwaitsParent = state == Creating
	return nil
}

func inScope(scope service.Scope, child, parent *record.Record) bool {
	sameOrganization := child.Platform == parent.Platform && child.Organization == parent.Organization
	switch scope {
	case service.Anywhere:
		return true
	case service.InOrganization:
		return sameOrganization && child.Organization != ""
	}
	return sameOrganization && child.Space == parent.Space
}

func living(instances []Instance, now time.Time) []Instance {
	return slices.DeleteFunc(slices.Clone(instances), func(i Instance) bool { return i.State(now) == Deleted })
}

// Childless refuses to delete a parent that has children. The refusal has no
// error code, so that Cloud Foundry shows its description, and is for the given platform.
func Childless(parent *record.Record, children []Instance, platform string, now time.Time) error {
	const listed = 20
	var names []string
	for _, child := range living(children, now) {
		// Its tenant wants it gone, and with the parent's broker dead there is no other way.
		if child.Record.Hosted() && child.State(now) == DeleteFailed {
			continue
		}
		name := child.Record.InstanceID
		// What another space calls its instances is its own business.
		if !child.Record.OpenTo(platform) {
			name = "one on another platform"
		} else if given := child.Record.Desired.Name; given != "" && inScope(service.InSpace, child.Record, parent) {
			name += fmt.Sprintf(" (%.60q)", given)
		}
		names = append(names, name)
	}
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	if len(names) > listed {
		names = append(names[:listed], fmt.Sprintf("and %d more", len(names)-listed))
	}
	return Refuse(NotPossible, "The instance has children, which must be deleted first: %s.", strings.Join(names, ", "))
}

// Outlast keeps the deployment of a parent that is being deleted for as long as a
// deleted child of its can be brought back.
func Outlast(parent *record.Record, children []Instance, now time.Time) {
	for _, child := range children {
		if until := child.Record.Deletion.RetainUntil; until.After(later(now, parent.Deletion.RetainUntil)) && child.Record.Deletion.Gone.IsZero() {
			parent.Deletion.RetainUntil = until
			lastOf(parent).Nested = false // its broker hears of it when the retention ends
		}
	}
}

// waitingStatus judges a child whose parent was still being created. It has no
// timeout of its own until the parent is ready.
func (i Instance) waitingStatus(now time.Time) completion.Status {
	failed := completion.Status{State: completion.Failed, Cause: completion.Reported}
	switch {
	case i.Parent == nil, i.Parent.State(now) == Absent, i.Parent.State(now) == Deleted:
		failed.Description = "The parent no longer exists."
	case i.Parent.State(now) == CreateFailed:
		failed.Description = "The parent could not be created."
		if i.Record.Organization == i.Parent.Record.Organization {
			failed.Description += " " + i.Parent.Status(now).Description
		}
	default:
		return completion.Status{State: completion.InProgress, Description: "Waiting for the parent to be created."}
	}
	return failed
}
