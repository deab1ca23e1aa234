package osbapi

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/pivotal-cf/brokerapi/v11/domain"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/broker/lifecycle"
)

const identityHeader = "X-Broker-Api-Originating-Identity"

// parseRequest reads what a PUT and a PATCH of an instance have in common.
func (a *API) parseRequest(ctx context.Context, id string, rawParameters, rawContext json.RawMessage) (req lifecycle.Request, err error) {
	x := stateOf(ctx)
	req = lifecycle.Request{
		InstanceID:      id,
		ServiceID:       x.body.ServiceID,
		PlanID:          x.body.PlanID,
		Version:         versionOf(x.body.MaintenanceInfo),
		PreviousPlanID:  x.body.PreviousValues.PlanID,
		PreviousVersion: versionOf(x.body.PreviousValues.MaintenanceInfo),
	}
	if req.Parameters, err = params.Parse(rawParameters); err == nil {
		err = a.Rules.Check(req.Parameters)
	}
	if err != nil {
		return req, lifecycle.Invalid(err)
	}
	if req.Context, err = parseContext(rawContext); err != nil {
		return req, err
	}
	text := func(key string) string {
		value, _ := req.Context[key].(string)
		return value
	}
	var platform string
	platform, req.User = originator(x.request.Header.Get(identityHeader))
	req.Platform = cmp.Or(text("platform"), platform, "cloudfoundry")
	req.Name = text("instance_name")
	req.Organization = cmp.Or(text("organization_guid"), x.body.OrganizationGUID)
	req.Space = cmp.Or(text("space_guid"), x.body.SpaceGUID)
	if req.Platform == "kubernetes" {
		req.Organization, req.Space = cmp.Or(text("clusterid"), req.Organization), cmp.Or(text("namespace"), req.Space)
	}
	return req, checkNames("The platform's name, the organization and the space", req.Platform, req.Organization, req.Space)
}

// maxName bounds the ids and names from a platform that are kept in git outside the context.
const maxName = 255

func checkNames(what string, names ...string) error {
	if slices.ContainsFunc(names, func(name string) bool { return len(name) > maxName }) {
		return lifecycle.Refuse(lifecycle.InvalidRequest, "%s may each have at most %d bytes.", what, maxName)
	}
	return nil
}

func versionOf(info *domain.MaintenanceInfo) string {
	return cmp.Or(info, &domain.MaintenanceInfo{}).Version
}

func parseContext(raw json.RawMessage) (object map[string]any, err error) {
	if len(raw) > params.MaxBytes {
		return nil, lifecycle.ErrContextTooLarge
	}
	if len(raw) > 0 && params.Decode(raw, &object) != nil {
		return nil, lifecycle.Refuse(lifecycle.InvalidRequest, "The field context must be a JSON object.")
	}
	// The record indents it, so its size there grows with the square of its depth.
	if params.Depth(object) > params.MaxDepth {
		return nil, lifecycle.Refuse(lifecycle.InvalidRequest, "The field context is nested more than %d levels deep.", params.MaxDepth)
	}
	return object, lifecycle.CheckContext(object)
}

// originator reads an originating identity. The header is optional, and only
// ever recorded, so one that makes no sense or is too long stands for nobody.
func originator(header string) (platform, user string) {
	platform, encoded, _ := strings.Cut(header, " ")
	data, _ := base64.RawStdEncoding.DecodeString(strings.Trim(encoded, " ="))
	var identity struct {
		UserID   string `json:"user_id"` // Cloud Foundry
		UID      string `json:"uid"`     // Kubernetes
		Username string `json:"username"`
	}
	err := json.Unmarshal(data, &identity)
	if user = cmp.Or(identity.UserID, identity.UID, identity.Username); err != nil || len(user) > maxName {
		return "", ""
	}
	return platform, user
}

// acceptsIncomplete is read here because the library reads it differently for each verb.
func acceptsIncomplete(ctx context.Context) bool {
	accepts, _ := strconv.ParseBool(stateOf(ctx).request.URL.Query().Get("accepts_incomplete"))
	return accepts
}

func requireTenant(req lifecycle.Request) error {
	lacksOrganization := req.Organization == "" && req.Platform != "kubernetes"
	if lacksOrganization || req.Space == "" {
		return refuse(http.StatusBadRequest, "The fields organization_guid and space_guid are required.")
	}
	return nil
}

func requireAsync(ctx context.Context) error {
	if acceptsIncomplete(ctx) {
		return nil
	}
	return &httpError{http.StatusUnprocessableEntity, "AsyncRequired", "Deployments take time: send the request with accepts_incomplete=true, and poll."}
}
