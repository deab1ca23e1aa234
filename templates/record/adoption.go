package record

import "strings"

// OnDemandPrefix and the instance's id are the name that the on-demand broker gives a deployment.
const OnDemandPrefix = "service-instance_"

// An Adoption is what stays of an instance's life before `epoq adopt`.
type Adoption struct {
	// Adapter and CredHubRef are the service's at that time. Bindings from before it have no record.
	Adapter    string `json:"adapter,omitempty"`
	CredHubRef bool   `json:"credhub_ref,omitempty"`
	// InClear are the variables whose values its manifest had in clear, where an adapter looks for them.
	InClear []string `json:"in_clear,omitempty"`
}

// FromOnDemandBroker reports whether the deployment was adopted, and has a name of that broker's.
func (r *Record) FromOnDemandBroker() bool {
	return r.Adoption != nil && strings.HasPrefix(r.Deployment, OnDemandPrefix)
}

// OnDemandSecrets returns the path under which the on-demand broker keeps a deployment's secrets in CredHub.
func OnDemandSecrets(serviceID, deployment string) string {
	return "/odb/" + serviceID + "/" + deployment + "/"
}
