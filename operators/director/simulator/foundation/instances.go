package foundation

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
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
}

func (i *instance) path() string { return "/v2/service_instances/" + i.guid }

func (i *instance) ids() string {
	return url.Values{"service_id": {i.plan.offering.ID}, "plan_id": {i.plan.ID}}.Encode()
}

func (i *instance) context() object {
	return object{
		"platform": "cloudfoundry", "organization_guid": organizationGUID, "space_guid": spaceGUID,
		"organization_name": "acme", "space_name": "prod", "organization_annotations": object{}, "space_annotations": object{},
		"instance_name": i.name,
	}
}

func (i *instance) upgradeAvailable() bool { return i.version != i.plan.MaintenanceInfo.Version }

func (i *instance) describe() object {
	return object{
		"guid": i.guid, "name": i.name, "type": "managed",
		"maintenance_info": maintenanceInfo{Version: i.version}, "upgrade_available": i.upgradeAvailable(),
		"last_operation": object{"type": i.operation, "state": i.state, "description": i.description},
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
	switch j, refused := f.upgrade(r.PathValue("guid"), req.MaintenanceInfo.Version, f.caller(r)); {
	case refused != nil:
		refused.write(w)
	case j == nil:
		reply(w, http.StatusOK, f.instance(r.PathValue("guid")).describe())
	default:
		f.accepted(w, j)
	}
}

// upgrade starts no job for the version that the instance has.
func (f *Foundation) upgrade(guid, version, user string) (*job, *refusal) {
	i, refused := f.idle(guid)
	switch {
	case refused != nil:
		return nil, refused
	case i.operation == "create" && i.state == "failed":
		return nil, notFound("Service instance")
	case version == i.version:
		return nil, nil
	case version == "" || version != i.plan.MaintenanceInfo.Version:
		return nil, unprocessable("maintenance_info.version requested is invalid. Please ensure the catalog is up to date and you are providing a version supported by this service plan.")
	case !i.plan.active:
		return nil, unprocessable("Cannot update maintenance_info of a service instance that belongs to inaccessible plan")
	}
	previous := object{"plan_id": i.plan.ID, "service_id": i.plan.offering.ID, "organization_id": organizationGUID, "space_id": spaceGUID, "maintenance_info": nil}
	if i.version != "" {
		previous["maintenance_info"] = maintenanceInfo{Version: i.version}
	}
	body := object{
		"service_id": i.plan.offering.ID, "plan_id": i.plan.ID, "previous_values": previous,
		"context": i.context(), "parameters": object{}, "maintenance_info": maintenanceInfo{Version: version},
	}
	return f.operate(i, "update", user, http.MethodPatch, body, func() { i.version = version }), nil
}

// operate locks an instance, and starts the job that asks its broker and polls it. Only a success changes the instance.
func (f *Foundation) operate(i *instance, operation, user, method string, body object, succeeded func()) *job {
	i.operation, i.state, i.description = operation, inProgress, ""
	return f.enqueue("service_instance."+operation, func(j *job) error {
		if err := f.follow(j, i, user, method, body); err != nil {
			i.state, i.description = "failed", err.Error()
			return err
		}
		i.state = "succeeded"
		succeeded()
		return nil
	})
}

func (f *Foundation) follow(j *job, i *instance, user, method string, body object) error {
	to, path := i.plan.offering.broker.registration, i.path()+"?accepts_incomplete=true"
	if method == http.MethodDelete {
		path += "&" + i.ids()
	}
	gone := func(a answer) bool { return method == http.MethodDelete && a.status == http.StatusGone }
	first, err := f.call(to, user, method, path, body)
	i.dashboard = cmp.Or(first.DashboardURL, i.dashboard)
	if gone(first) {
		return nil
	} else if err != nil || first.status != http.StatusAccepted {
		return err
	}
	j.state = "POLLING"
	for {
		last, err := f.call(to, user, http.MethodGet, i.path()+"/last_operation?operation="+url.QueryEscape(first.Operation)+"&"+i.ids(), nil)
		i.description = last.Description
		switch {
		case gone(last), err == nil && last.State == "succeeded":
			return nil
		case last.status == http.StatusBadRequest, err == nil && last.State == "failed":
			return errors.New(last.Description)
		}
		if err := f.pause(); err != nil {
			return err
		}
	}
}
