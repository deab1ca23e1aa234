package foundation

import (
	"errors"
	"net/http"
)

const (
	organizationQuotaGUID = "7c2d9e41-6b08-4f35-a1d7-3e5f8a0b2c64"
	spaceQuotaGUID        = "d85e1f70-2c49-4a6b-b3e8-9f0a1c7d4e52"
)

// A Quota limits service instances. The zero value allows all.
type Quota struct {
	// Instances is nil for no limit.
	Instances     *int
	FreePlansOnly bool
}

// SetQuotas is `cf update-org-quota` and `cf update-space-quota`, which may go below what is in use. space may be nil.
func (f *Foundation) SetQuotas(organization Quota, space *Quota) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.organizationQuota, f.spaceQuota = organization, space
}

func (q *Quota) check(instances int, p *plan) error {
	switch {
	case q == nil:
		return nil
	case q.Instances != nil && instances > *q.Instances:
		return errors.New("quota service_instance_quota_exceeded")
	case q.FreePlansOnly && !p.free():
		return errors.New("service_plan paid_services_not_allowed_by_quota")
	}
	return nil
}

// checkQuotas is part of saving any change of an instance on a plan, when there are so many.
func (f *Foundation) checkQuotas(instances int, p *plan) error {
	return errors.Join(f.organizationQuota.check(instances, p), f.spaceQuota.check(instances, p))
}

func (q *Quota) describe() object {
	return object{"services": object{"total_service_instances": q.Instances, "paid_services_allowed": !q.FreePlansOnly}}
}

// spaceRoutes are those of the one space, its organization and their quotas.
func (f *Foundation) spaceRoutes() map[string]func() object {
	usage := func() object { return object{"usage_summary": object{"service_instances": len(f.instances)}} }
	return map[string]func() object{
		"/v3/spaces/" + spaceGUID: func() object {
			quota := object{"data": nil}
			if f.spaceQuota != nil {
				quota = related(spaceQuotaGUID)
			}
			return object{"name": f.spaceName, "relationships": object{"organization": related(organizationGUID), "quota": quota}}
		},
		"/v3/organizations/" + organizationGUID: func() object {
			return object{"name": f.organizationName, "relationships": object{"quota": related(organizationQuotaGUID)}}
		},
		"/v3/spaces/" + spaceGUID + "/usage_summary":               usage,
		"/v3/organizations/" + organizationGUID + "/usage_summary": usage,
		"/v3/organization_quotas/" + organizationQuotaGUID:         func() object { return f.organizationQuota.describe() },
		"/v3/space_quotas/" + spaceQuotaGUID: func() object {
			if f.spaceQuota == nil {
				return nil
			}
			return f.spaceQuota.describe()
		},
	}
}

func serveObject(describe func() object) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if body := describe(); body != nil {
			reply(w, http.StatusOK, body)
		} else {
			notFound("Quota").write(w)
		}
	}
}
