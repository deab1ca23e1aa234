package foundation

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"time"
)

// Every instance is in one space.
const (
	organizationGUID = "0f3a6c1e-8d52-4b7a-9e14-2c6b5d7f8a90"
	spaceGUID        = "b41d7e26-5a93-4c08-8f6d-1e2a3c4b5d6e"
)

const inProgress = "in progress"

type instance struct {
	guid, name string
	plan       *plan
	version    string
	dashboard  string
	// operation, state and description are those of the last operation.
	operation, state, description string
	changed                       time.Time
	bindings                      []string
}

func (i *instance) path() string { return "/v2/service_instances/" + i.guid }

func (i *instance) ids() string {
	return url.Values{"service_id": {i.plan.offering.ID}, "plan_id": {i.plan.ID}}.Encode()
}

func (f *Foundation) contextOf(name string) object {
	return object{
		"platform": "cloudfoundry", "organization_guid": organizationGUID, "space_guid": spaceGUID,
		"organization_name": f.organizationName, "space_name": f.spaceName, "organization_annotations": object{}, "space_annotations": object{},
		"instance_name": name,
	}
}

func (i *instance) upgradeAvailable() bool { return i.version != i.plan.MaintenanceInfo.Version }

func (i *instance) describe() object {
	return object{
		"guid": i.guid, "name": i.name, "type": "managed",
		"maintenance_info": maintenanceInfo{Version: i.version}, "upgrade_available": i.upgradeAvailable(),
		"last_operation": object{"type": i.operation, "state": i.state, "description": i.description, "updated_at": i.changed.Format(time.RFC3339)},
		"relationships":  object{"service_plan": related(i.plan.guid), "space": related(spaceGUID)},
	}
}

func (f *Foundation) listInstances(w http.ResponseWriter, r *http.Request) {
	writePage(f, w, r, f.instances, (*instance).describe, map[string]func(*instance) string{
		"guids":              func(i *instance) string { return i.guid },
		"service_plan_guids": func(i *instance) string { return i.plan.guid },
	})
}

func (f *Foundation) instance(guid string) *instance {
	return find(f.instances, func(i *instance) bool { return i.guid == guid })
}

// idle returns an instance on which an operation may start.
func (f *Foundation) idle(guid string) (*instance, *refusal) {
	switch i := f.instance(guid); {
	case i == nil:
		return nil, notFound("Service instance")
	case i.state == inProgress:
		return nil, &refusal{http.StatusConflict, 60016, "AsyncServiceInstanceOperationInProgress", "An operation for service instance " + i.name + " is in progress."}
	default:
		return i, nil
	}
}

func (f *Foundation) patchInstance(w http.ResponseWriter, r *http.Request) {
	var req struct {
		MaintenanceInfo maintenanceInfo `json:"maintenance_info"`
	}
	if !read(w, r, &req) {
		return
	}
	switch j, refused := f.update(r.PathValue("guid"), Change{Version: req.MaintenanceInfo.Version}, f.caller(r)); {
	case refused != nil:
		refused.write(w)
	case j == nil:
		reply(w, http.StatusOK, f.instance(r.PathValue("guid")).describe())
	default:
		f.accepted(w, j)
	}
}

// A Change is an update of an instance. What is empty stays as it is.
type Change struct {
	// Plan is a name.
	Name, Plan, Version string
	Parameters          json.RawMessage
}

// update starts no job if there is nothing to ask the broker for.
func (f *Foundation) update(guid string, change Change, user string) (*job, *refusal) {
	i, refused := f.idle(guid)
	if refused != nil {
		return nil, refused
	}
	if i.operation == "create" && i.state == "failed" {
		return nil, notFound("Service instance")
	}
	to, version, refused := f.target(i, change)
	if refused != nil {
		return nil, refused
	}
	if to == i.plan && version == i.version && change.Name == "" && change.Parameters == nil {
		i.operation, i.state, i.description, i.changed = "update", "succeeded", "", time.Now()
		return nil, nil
	}
	name := cmp.Or(change.Name, i.name)
	previous := object{"plan_id": i.plan.ID, "service_id": i.plan.offering.ID, "organization_id": organizationGUID, "space_id": spaceGUID, "maintenance_info": nil}
	if i.version != "" {
		previous["maintenance_info"] = maintenanceInfo{Version: i.version}
	}
	body := object{"service_id": to.offering.ID, "plan_id": to.ID, "previous_values": previous, "context": f.contextOf(name), "parameters": object{}}
	if change.Parameters != nil {
		body["parameters"] = change.Parameters
	}
	if version != "" && (change.Version != "" || to != i.plan) {
		body["maintenance_info"] = maintenanceInfo{Version: version}
	}
	return f.operate(i, "update", func(j *job) error {
		if _, err := f.follow(j, i, user, http.MethodPatch, body); err != nil {
			return err
		}
		if name == i.name && to == i.plan && version == i.version {
			return nil // there is nothing to save
		}
		if err := f.checkQuotas(len(f.instances), to); err != nil {
			return err
		}
		i.name, i.plan, i.version = name, to, version
		return nil
	}), nil
}

// target returns the plan and the version that a change asks for.
func (f *Foundation) target(i *instance, change Change) (_ *plan, version string, _ *refusal) {
	if change.Plan != "" && change.Plan != i.plan.Name {
		to := f.available(i.plan.offering.Name, change.Plan)
		if to == nil {
			return nil, "", unprocessable("Invalid service plan.")
		}
		return to, to.MaintenanceInfo.Version, nil
	}
	switch {
	case change.Version == "", change.Version == i.version:
		return i.plan, i.version, nil
	case change.Version != i.plan.MaintenanceInfo.Version:
		return nil, "", unprocessable("maintenance_info.version requested is invalid. Please ensure the catalog is up to date and you are providing a version supported by this service plan.")
	case !i.plan.active:
		return nil, "", unprocessable("Cannot update maintenance_info of a service instance that belongs to inaccessible plan")
	}
	return i.plan, change.Version, nil
}

// operate locks an instance, replaces its last operation, and queues the job that does the work.
func (f *Foundation) operate(i *instance, operation string, work func(*job) error) *job {
	i.operation, i.state, i.description, i.changed = operation, inProgress, "", time.Now()
	return f.enqueue("service_instance."+operation, func(j *job) error {
		err := work(j)
		i.state, i.changed = "succeeded", time.Now()
		if err != nil {
			i.state, i.description = "failed", err.Error()
		}
		return err
	})
}

// follow asks an instance's broker once, and polls it to the end. status is that of the first answer, or 0 if none came.
func (f *Foundation) follow(j *job, i *instance, user, method string, body object) (status int, _ error) {
	path := i.path() + "?accepts_incomplete=true"
	if method == http.MethodDelete {
		path += "&" + i.ids()
	}
	first, err := f.call(i.plan.offering.broker.registration, user, method, path, body)
	i.dashboard = cmp.Or(first.DashboardURL, i.dashboard)
	if method == http.MethodDelete && first.status == http.StatusGone {
		return first.status, nil
	}
	if err != nil || first.status != http.StatusAccepted {
		return first.status, err
	}
	j.state = "POLLING"
	return first.status, f.poll(i, user, first.Operation)
}

func (f *Foundation) poll(i *instance, user, operation string) error {
	for {
		last, err := f.call(i.plan.offering.broker.registration, user, http.MethodGet, i.path()+"/last_operation?operation="+url.QueryEscape(operation)+"&"+i.ids(), nil)
		i.description = last.Description
		switch {
		case i.operation == "delete" && last.status == http.StatusGone, err == nil && last.State == "succeeded":
			return nil
		case last.status == http.StatusBadRequest, err == nil && last.State == "failed":
			return errors.New(last.Description)
		}
		if err := f.pause(); err != nil {
			return err
		}
	}
}
