package cloudfoundry

import (
	"context"
	"maps"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/epoq-broker/epoq/broker/internal/cloudcontroller"
)

// notify sends the notices that are due. One that fails holds up no other.
func (k *keeper) notify(ctx context.Context, held registration) error {
	wanted, err := k.wanted(ctx, held)
	if err != nil {
		return err
	}
	var group errgroup.Group
	var mu sync.Mutex
	group.SetLimit(noticesAtOnce)
	for _, known := range wanted {
		group.Go(func() error {
			id := known.GUID
			sent, err := k.send(ctx, known, k.runs[id])
			failure, isOwn := k.failureLeftBy(ctx, id, err)
			mu.Lock()
			defer mu.Unlock()
			if isOwn {
				k.ownFailures[id] = failure
			}
			k.lookAgain(ctx, id, err)
			if sent && err == nil {
				k.log.Info("told Cloud Controller of an upgrade", "instance_id", id, "version", k.runs[id].version)
			}
			return nil
		})
	}
	err = group.Wait()
	maps.DeleteFunc(k.notices, func(id string, _ retry) bool { return k.judged[id] != release{} })
	return err
}

// wanted judges the open instances, and returns those that get a notice in this round.
func (k *keeper) wanted(ctx context.Context, held registration) (wanted []cloudcontroller.Instance, _ error) {
	ids := k.open(k.Fleet.Now())
	instances, err := k.Client.Instances(ctx, ids)
	if err != nil {
		return nil, err
	}
	guard := k.newNoticeGuard(k.ownFailures)
	for _, id := range ids {
		known := instances[id]
		if !held.needsNotice(known, k.runs[id]) {
			k.judged[id] = k.runs[id]
			delete(k.ownFailures, id)
			delete(k.withheld, id)
			continue
		}
		if known.Busy() {
			k.lookAgain(ctx, id, nil)
			continue
		}
		if len(wanted) == roundSize {
			continue
		}
		switch harm, err := guard.harm(ctx, known, held.plans[known.PlanGUID()]); {
		case err != nil:
			k.lookAgain(ctx, id, err)
		case harm != "":
			k.withhold(id, harm)
		default:
			wanted = append(wanted, known)
		}
	}
	return wanted, nil
}

// lookAgain has a later round look at what Cloud Controller holds of an instance. err may be nil.
func (k *keeper) lookAgain(ctx context.Context, id string, err error) {
	k.notices[id] = k.notices[id].failed(k.Fleet.Now(), recheck)
	if err != nil {
		k.log.Log(ctx, levelOf(err, k.notices[id]), "Cloud Controller was not told of an upgrade, and will be tried again", "instance_id", id, "error", err)
	}
}

// withhold leaves an instance until its next operation or the next whole comparison. It logs a cause once.
func (k *keeper) withhold(id, cause string) {
	if k.withheld[id] != cause {
		k.log.Warn("Cloud Controller is not told of an upgrade", "instance_id", id, "because", cause)
	}
	k.judged[id], k.withheld[id] = k.runs[id], cause
}

// send sends a notice, if all of the instance's files still bear it out, and its tenant has done nothing since it was judged.
func (k *keeper) send(ctx context.Context, known cloudcontroller.Instance, runs release) (sent bool, err error) {
	v, err := k.fresh(ctx)
	if err != nil {
		return false, err
	}
	i, err := v.InstanceWithValues(known.GUID)
	if now, ok := settled(i, v.Now); err != nil || !ok || now != runs {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, jobTimeout)
	defer cancel()
	latest, err := k.Client.Instances(ctx, []string{known.GUID})
	if err != nil || latest[known.GUID] != known {
		return false, err
	}
	return true, k.Client.SetVersion(ctx, known.GUID, runs.version)
}

// failureLeftBy returns an instance's last operation, if that is the notice which ended with an error.
func (k *keeper) failureLeftBy(ctx context.Context, id string, noticeErr error) (_ cloudcontroller.LastOperation, found bool) {
	if noticeErr == nil {
		return cloudcontroller.LastOperation{}, false
	}
	latest, err := k.Client.Instances(ctx, []string{id})
	if err != nil { // the failure then counts as the tenant's, and stays
		return cloudcontroller.LastOperation{}, false
	}
	return latest[id].LastOperation, latest[id].FailedWith(noticeErr)
}
