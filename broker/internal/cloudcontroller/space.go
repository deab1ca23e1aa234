package cloudcontroller

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
)

// OrganizationOf returns the GUID of a space's organization.
func (c *Client) OrganizationOf(ctx context.Context, spaceGUID string) (string, error) {
	var space holder
	if _, err := c.api.Call(ctx, http.MethodGet, "/v3/spaces/"+url.PathEscape(spaceGUID), nil, &space); err != nil {
		return "", err
	}
	if space.Relationships.Organization.Data.GUID == "" {
		return "", fmt.Errorf("it names no organization for the space %s", spaceGUID)
	}
	return space.Relationships.Organization.Data.GUID, nil
}
