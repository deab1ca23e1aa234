package cloudcontroller

import (
	"context"
	"net/http"
	"net/url"
)

// A Quota is what an organization or a space may have of service instances, and what it has.
type Quota struct {
	// Kind is "organization" or "space", and Holder its name.
	Kind, Holder string
	// Limit is nil if there is none. Only then is Used not known.
	Limit     *int
	Used      int
	PaidPlans bool
}

// Exceeded reports whether the quota has been set below what is in use.
func (q Quota) Exceeded() bool { return q.Limit != nil && q.Used > *q.Limit }

// A holder is an organization or a space.
type holder struct {
	Name          string `json:"name"`
	Relationships struct {
		Organization relation `json:"organization"`
		Quota        relation `json:"quota"`
	} `json:"relationships"`
}

// Quotas returns those that bind a space: its own, if it has one, and its organization's.
func (c *Client) Quotas(ctx context.Context, spaceGUID string) (quotas []Quota, _ error) {
	guid := spaceGUID
	for _, kind := range []string{"space", "organization"} {
		path := "/v3/" + kind + "s/" + url.PathEscape(guid)
		var h holder
		if _, err := c.api.Call(ctx, http.MethodGet, path, nil, &h); err != nil {
			return nil, err
		}
		guid = h.Relationships.Organization.Data.GUID
		if h.Relationships.Quota.Data.GUID == "" {
			continue
		}
		quota, err := c.quota(ctx, kind, path, h)
		if err != nil {
			return nil, err
		}
		quotas = append(quotas, quota)
	}
	return quotas, nil
}

func (c *Client) quota(ctx context.Context, kind, path string, h holder) (Quota, error) {
	var limits struct {
		Services struct {
			Instances *int `json:"total_service_instances"`
			PaidPlans bool `json:"paid_services_allowed"`
		} `json:"services"`
	}
	_, err := c.api.Call(ctx, http.MethodGet, "/v3/"+kind+"_quotas/"+url.PathEscape(h.Relationships.Quota.Data.GUID), nil, &limits)
	quota := Quota{Kind: kind, Holder: h.Name, Limit: limits.Services.Instances, PaidPlans: limits.Services.PaidPlans}
	if err != nil || quota.Limit == nil {
		return quota, err
	}
	var usage struct {
		Summary struct {
			Instances int `json:"service_instances"`
		} `json:"usage_summary"`
	}
	_, err = c.api.Call(ctx, http.MethodGet, path+"/usage_summary", nil, &usage)
	quota.Used = usage.Summary.Instances
	return quota, err
}
