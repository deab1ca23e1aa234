package rollout

import (
	"errors"
	"fmt"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// ErrUnreached says that a service has changed, and that its version keeps the change from its instances.
var ErrUnreached = errors.New("the change reaches no instance")

// unreached tells apart, for an upgrade with nothing to move, "all is up to date" from a
// change that no rollout can deliver. It returns nil for the first.
func unreached(v fleet.View, svc *service.Service, r record.Rollout) error {
	if r.Redeploy {
		return nil
	}
	list, err := v.List()
	if err != nil {
		return err
	}
	compared := map[string]bool{}
	for n := range list.Instances {
		i := &list.Instances[n]
		if a := accountOf(i, v.Now); a.Phase == lifecycle.Deleted || !covers(&r, a) {
			continue
		}
		values := i.Record.Desired
		plan := svc.Plan(values.PlanID)
		if plan == nil {
			continue
		}
		if svc.Misses(plan, values.Version) {
			return fmt.Errorf("%s: %w, since the version %q is not higher than %s, which %s has: raise maintenance_info.version", svc.Name, ErrUnreached, plan.Version(), values.Version, i.Record.InstanceID)
		}
		if values.Version != plan.Version() || compared[values.Frozen] {
			continue
		}
		compared[values.Frozen] = true
		edited, err := v.Reader.Edited(v.Templates, v.Models, svc, values)
		if err != nil {
			return fmt.Errorf("%s: %w, and its model cannot be compared with %s: %w", svc.Name, ErrUnreached, values.Frozen, err)
		}
		if len(edited) > 0 {
			return fmt.Errorf("%s: %w until maintenance_info.version is set higher; edited since %s was frozen: %s", svc.Name, ErrUnreached, values.Frozen, strings.Join(edited, ", "))
		}
	}
	return nil
}
