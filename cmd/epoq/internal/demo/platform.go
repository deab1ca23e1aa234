package demo

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// The requests in this file have the shape of those that Cloud Controller sends.

const (
	serviceID = "redis-service"
	orgGUID   = "0f3a6c1e-8d52-4b7a-9e14-2c6b5d7f8a90"
	spaceGUID = "b41d7e26-5a93-4c08-8f6d-1e2a3c4b5d6e"
	userGUID  = "6e8f0a12-3b45-4c67-a890-d1e2f3a4b5c6"
	appGUID   = "d2c4e6f8-1a3b-4d5e-9f70-8a6b4c2d0e1f"

	waitTimeout = 30 * time.Second
)

// An instance is what Cloud Foundry knows of a service instance.
type instance struct {
	id, name, plan, version string
}

func (i *instance) path() string       { return "/v2/service_instances/" + i.id }
func (i *instance) deployment() string { return "r_" + i.id }
func (i *instance) ids() string        { return "plan_id=" + i.plan + "&service_id=" + i.service() }

// service returns the id of the service that has the instance's plan.
func (i *instance) service() string {
	switch i.plan {
	case clusterPlan:
		return "mysql-cluster-service"
	case schemaPlan:
		return "mysql-schema-service"
	case serverPlan:
		return "postgres-service"
	case databasePlan:
		return "postgres-database-service"
	}
	return serviceID
}

const spaceContext = `"platform":"cloudfoundry","organization_guid":"` + orgGUID + `","space_guid":"` + spaceGUID +
	`","organization_name":"acme","space_name":"prod","organization_annotations":{},"space_annotations":{}`

func (i *instance) createBody(parameters string) string {
	var optional string
	if parameters != "" {
		optional = `,"parameters":` + parameters
	}
	if i.version != "" {
		optional += fmt.Sprintf(`,"maintenance_info":{"version":%q}`, i.version)
	}
	return fmt.Sprintf(`{"service_id":%q,"plan_id":%q,"organization_guid":%q,"space_guid":%q,"context":{%s,"instance_name":%q,"instance_annotations":{}}%s}`,
		i.service(), i.plan, orgGUID, spaceGUID, spaceContext, i.name, optional)
}

// updateBody has a version only for an upgrade or a plan change.
func (i *instance) updateBody(plan, parameters, version string) string {
	if version != "" {
		version = fmt.Sprintf(`,"maintenance_info":{"version":%q}`, version)
	}
	return fmt.Sprintf(`{"service_id":%q,"plan_id":%q,"previous_values":{"plan_id":%q,"service_id":%[1]q,"organization_id":%[4]q,"space_id":%q,"maintenance_info":{"version":%q}},"context":{%s,"instance_name":%q},"parameters":%s%s}`,
		i.service(), plan, i.plan, orgGUID, spaceGUID, i.version, spaceContext, i.name, parameters, version)
}

func (i *instance) bindBody(app string) string {
	return fmt.Sprintf(`{"service_id":%q,"plan_id":%q,"app_guid":%q,"bind_resource":{"app_guid":%[3]q,"space_guid":%q,"app_annotations":{}},"context":{%s}}`,
		i.service(), i.plan, app, spaceGUID, spaceContext)
}

// An answer has the fields that the demo reads from any of the broker's answers.
type answer struct {
	Operation   string            `json:"operation"`
	State       string            `json:"state"`
	Description string            `json:"description"`
	PlanID      string            `json:"plan_id"`
	Parameters  json.RawMessage   `json:"parameters"`
	Credentials json.RawMessage   `json:"credentials"`
	Maintenance maintenance       `json:"maintenance_info"`
	Services    []serviceOffering `json:"services"`

	// Of a run:
	ID       string `json:"id"`
	ExitCode *int   `json:"exit_code"`
	Output   string `json:"output"`
}

type maintenance struct {
	Version     string `json:"version"`
	Description string `json:"description"`
}

type serviceOffering struct {
	Name  string `json:"name"`
	Plans []struct {
		Name        string      `json:"name"`
		Description string      `json:"description"`
		Maintenance maintenance `json:"maintenance_info"`
	} `json:"plans"`
}

// call sends a request, and fails unless the answer has the wanted status.
func (s *environment) call(ctx context.Context, method, path, body string, want int) (reply answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, s.brokerURL+path, strings.NewReader(body))
	if err != nil {
		return reply, err
	}
	request.SetBasicAuth("cf", s.password)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("X-Broker-API-Version", "2.15")
	request.Header.Set("X-Broker-API-Originating-Identity", "cloudfoundry "+base64.StdEncoding.EncodeToString([]byte(`{"user_id":"`+userGUID+`"}`)))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return reply, err
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return reply, err
	}
	if response.StatusCode != want {
		return reply, fmt.Errorf("%s %s answered %s where %d was expected: %s", method, path, response.Status, want, bytes.TrimSpace(data))
	}
	err = json.Unmarshal(data, &reply)
	return reply, err
}

// operate starts an operation and polls it, showing each new stage. It fails
// unless the operation ends in the wanted state.
func (s *environment) operate(ctx context.Context, method string, i *instance, body, want string) (answer, error) {
	path := i.path() + "?accepts_incomplete=true"
	if method == http.MethodDelete {
		path += "&" + i.ids()
	}
	accepted, err := s.call(ctx, method, path, body, http.StatusAccepted)
	if err != nil {
		return answer{}, err
	}
	s.say("%s → 202 Accepted, operation %s", method, accepted.Operation)
	shown := ""
	last, err := s.poll(ctx, i.path()+"/last_operation?operation="+url.QueryEscape(accepted.Operation)+"&"+i.ids(), func(last answer) bool {
		if line := last.State + ": " + last.Description; line != shown {
			s.say("  %s", line)
			shown = line
		}
		return last.State != "in progress"
	})
	if err == nil && last.State != want {
		err = fmt.Errorf("the operation should have %s, but its last state is %s", want, shown)
	}
	return last, err
}

// poll fetches a path until its answer is done.
func (s *environment) poll(ctx context.Context, path string, done func(answer) bool) (last answer, err error) {
	if !until(ctx, func() bool {
		last, err = s.call(ctx, http.MethodGet, path, "", http.StatusOK)
		return err != nil || done(last)
	}) {
		err = fmt.Errorf("after %s, the last state of %s is %s: %s", waitTimeout, path, last.State, last.Description)
	}
	return last, err
}

// refused sends an update that must be refused with a status.
func (s *environment) refused(ctx context.Context, i *instance, body string, status int) error {
	refusal, err := s.call(ctx, http.MethodPatch, i.path()+"?accepts_incomplete=true", body, status)
	if err == nil {
		s.say("PATCH → %d, at once: %s", status, refusal.Description)
	}
	return err
}
