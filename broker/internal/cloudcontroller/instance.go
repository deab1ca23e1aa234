package cloudcontroller

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// An Instance is a managed service instance. Its GUID is the id that the broker knows.
type Instance struct {
	GUID            string          `json:"guid"`
	Name            string          `json:"name"`
	MaintenanceInfo MaintenanceInfo `json:"maintenance_info"`
	LastOperation   LastOperation   `json:"last_operation"`
	Relationships   struct {
		Plan  relation `json:"service_plan"`
		Space relation `json:"space"`
	} `json:"relationships"`
}

// A LastOperation is what an instance's tenant sees of its state. Each operation replaces it.
type LastOperation struct {
	Type        string `json:"type"`  // create, update or delete
	State       string `json:"state"` // initial, in progress, succeeded or failed
	Description string `json:"description"`
	UpdatedAt   string `json:"updated_at"`
}

// SpaceGUID is the GUID of the space that the instance was made in.
func (i Instance) SpaceGUID() string { return i.Relationships.Space.Data.GUID }

// PlanGUID is the GUID of the instance's Plan.
func (i Instance) PlanGUID() string { return i.Relationships.Plan.Data.GUID }

// Busy reports whether an operation on the instance has not ended, as far as Cloud Controller knows.
func (i Instance) Busy() bool {
	return i.LastOperation.State == "initial" || i.LastOperation.State == "in progress"
}

// Failed reports whether the last operation was of a type, and failed.
func (i Instance) Failed(operation string) bool {
	return i.LastOperation.Type == operation && i.LastOperation.State == "failed"
}

// FailedWith reports whether the last operation is the update that ended with an error of SetVersion.
func (i Instance) FailedWith(err error) bool {
	reason := fmt.Sprintf("%.200s", oneLine([]detail{{i.LastOperation.Description}}))
	return i.Failed("update") && reason != "" && strings.Contains(err.Error(), reason)
}

// InstancesOf lists the instances of some plans, by GUID. While others come and go the list
// may miss one, so only Instances proves an absence.
func (c *Client) InstancesOf(ctx context.Context, planGUIDs []string) (map[string]Instance, error) {
	return c.instances(ctx, "service_plan_guids", planGUIDs)
}

// Instances returns those of some instances that exist, by GUID. It asks for a list and not
// at their own addresses, where a router's 404 would pass for an absence.
func (c *Client) Instances(ctx context.Context, guids []string) (map[string]Instance, error) {
	return c.instances(ctx, "guids", guids)
}

func (c *Client) instances(ctx context.Context, filter string, guids []string) (map[string]Instance, error) {
	all := map[string]Instance{}
	for some := range slices.Chunk(guids, 50) { // routers limit the length of an address
		instances, err := list[Instance](ctx, c, "/v3/service_instances", url.Values{filter: {strings.Join(some, ",")}}, 500)
		if err != nil {
			return nil, err
		}
		for _, instance := range instances {
			all[instance.GUID] = instance
		}
	}
	return all, nil
}

// SetVersion has Cloud Controller ask the instance's broker for the version that its plan offers,
// and waits for the outcome. It is refused while the instance is Busy.
func (c *Client) SetVersion(ctx context.Context, guid, version string) error {
	body := map[string]MaintenanceInfo{"maintenance_info": {Version: version}}
	_, err := c.change(ctx, http.MethodPatch, "/v3/service_instances/"+url.PathEscape(guid), body)
	return err
}
