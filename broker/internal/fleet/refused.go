package fleet

import "github.com/epoq-broker/epoq/broker/lifecycle"

// RefusedVersions returns the versions of a service that tenants may not upgrade to, since a canary failed.
func (v View) RefusedVersions(service string) ([]string, error) {
	r, err := v.Reader.Rollout(v.Templates, service)
	if err != nil {
		return nil, lifecycle.SetupError{Cause: err}
	}
	if r == nil || !lifecycle.MayRefuseVersions(*r) {
		return nil, nil
	}
	list, err := v.List()
	if err != nil {
		return nil, err
	}
	return lifecycle.RefusedVersions(*r, list.Instances, v.Now), nil
}
