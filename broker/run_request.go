package broker

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
)

// A run is requested in the templates repository, where its commit excludes that
// of an operation. It is cancelled in the secrets repository, where its commit
// excludes a pipeline's claim.

// errTicked says that another replica has seen to a tick of a schedule.
var errTicked = errors.New("the tick has its run")

// An order asks for a run.
type order struct {
	instanceID, extension, user string
	tick                        time.Time // zero unless a schedule asks
}

// startRun commits the request for a run.
func (b *Broker) startRun(ctx context.Context, o order) (run Run, err error) {
	if err := b.writable(); err != nil {
		return run, err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	var tried []templates.RunRequest
	err = b.commitFresh(ctx, func(v view) (change gitstore.Change, err error) {
		runs, err := b.reader.Runs(v.templates, o.instanceID)
		if err != nil {
			return change, err
		}
		// A push whose reply was lost may have landed.
		for _, request := range tried {
			if landed := runs.Request(request.ID); landed != nil && landed.Requested.Equal(request.Requested) {
				run, _ = judgeRun(v, runs, request)
				return change, nil
			}
		}
		request, err := b.addRun(v, runs, o)
		if err != nil {
			return change, err
		}
		tried = append(tried, request)
		run, _ = judgeRun(v, runs, request)
		var edits templates.Edits
		err = edits.PutRuns(runs)
		return runChange(edits, runs, request, "request"), err
	})
	return run, err
}

// addRun adds an order's request to the instance's runs, or refuses it.
func (b *Broker) addRun(v view, runs *templates.Runs, o order) (request templates.RunRequest, err error) {
	i, err := b.instanceWithValues(v, o.instanceID)
	if err != nil {
		return request, err
	}
	service, extension, err := b.extensionOf(v, i, o.extension)
	switch {
	case err != nil:
		return request, err
	case extension.Proxy != nil:
		return request, lifecycle.Refuse(http.StatusNotFound, "The extension %s is a proxy and has no runs: give the path of one of its operations.", extension.Name())
	case i.Record.Hosted():
		return request, lifecycle.Refuse(http.StatusNotFound, "The instance has no deployment of its own to run an errand on.")
	case !o.tick.IsZero() && !o.tick.After(runs.Ticks[o.extension]):
		return request, errTicked
	}
	if err := lifecycle.Bind(i.State(v.now)); err != nil {
		return request, err
	}
	if run, active := activeRun(v, runs); active {
		return request, busyWith(run)
	}
	record := i.Record
	runs.InstanceID, runs.Deployment, runs.Service = record.InstanceID, record.Deployment, record.Service
	runs.Organization, runs.Space, runs.Epoq = record.Organization, record.Space, record.Last().Epoq
	request = templates.RunRequest{
		ID: completion.Next(v.now, runs.Last), Extension: o.extension, Errand: extension.Errand, User: o.user, Scheduled: !o.tick.IsZero(),
		Requested: v.now.UTC(), Deadline: v.now.Add(service.Timeout).UTC().Truncate(time.Millisecond),
	}
	if runs.Add(request); request.Scheduled {
		if runs.Ticks == nil {
			runs.Ticks = map[string]time.Time{}
		}
		runs.Ticks[o.extension] = o.tick.UTC()
	}
	return request, nil
}

// activeRun returns the run that has not ended, if there is one.
func activeRun(v view, runs *templates.Runs) (run Run, active bool) {
	request := runs.Request(runs.Last)
	if request == nil {
		return run, false
	}
	run, _ = judgeRun(v, runs, *request) // an unreadable report counts as a claim, until the deadline
	return run, !run.Ended()
}

func busyWith(run Run) *lifecycle.Refusal {
	refusal := lifecycle.Refuse(http.StatusUnprocessableEntity, "The run %s of %s is %s. Try again when it has ended, which is by %s.",
		run.ID, run.Extension, run.State, run.Deadline.Format(time.RFC3339))
	refusal.Key = "ConcurrencyError"
	return refusal
}

// runChange is changeOf for a run.
func runChange(edits templates.Edits, runs *templates.Runs, request templates.RunRequest, verb string) gitstore.Change {
	change := gitstore.Change{Message: fmt.Sprintf("%s broker: %s %s of instance id=%s\n\nRun: %s\n", runs.Service, verb, request.Extension, runs.InstanceID, request.ID)}
	addEdits(&change, edits)
	return change
}

// findRun returns one of the runs of an instance's extension.
func (b *Broker) findRun(v view, instanceID, extension, id string) (*templates.Runs, templates.RunRequest, error) {
	runs, err := b.reader.Runs(v.templates, instanceID)
	if err != nil {
		return nil, templates.RunRequest{}, err
	}
	n := slices.IndexFunc(runs.Requests, func(r templates.RunRequest) bool { return r.ID.String() == id && r.Extension == extension })
	if n < 0 {
		return nil, templates.RunRequest{}, v.unless(lifecycle.Refuse(http.StatusNotFound, "The extension has no such run, or no longer remembers it."))
	}
	return runs, runs.Requests[n], nil
}

// cancelRun cancels a run that no pipeline has claimed. It may be repeated.
func (b *Broker) cancelRun(ctx context.Context, v view, instanceID, extension, id string) (Run, error) {
	if err := b.writable(); err != nil {
		return Run{}, err
	}
	runs, request, err := b.findRun(v, instanceID, extension, id)
	if err != nil {
		return Run{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	switch run, err := b.withdrawRun(ctx, runs, request); {
	case err != nil, run.State == completion.Cancelled:
		return run, err
	case run.Ended():
		return run, lifecycle.Refuse(http.StatusConflict, "The run has already %s.", run.State)
	default:
		refusal := busyWith(run)
		refusal.Description = "A pipeline has started the run, so it cannot be cancelled any more."
		return run, refusal
	}
}

// withdrawRun commits the cancellation of a run if that is still pending, and returns the run as it then is.
func (b *Broker) withdrawRun(ctx context.Context, runs *templates.Runs, request templates.RunRequest) (Run, error) {
	now := b.now()
	secrets, err := b.options.Secrets.Update(ctx, func(secrets *gitstore.Snapshot) (gitstore.Change, error) {
		v := view{secrets: secrets, now: now}
		if run, _ := judgeRun(v, runs, request); run.State != completion.Pending {
			return gitstore.Change{}, nil
		}
		var edits templates.Edits
		err := edits.PutRunReport(secrets, runs, cancellation(request, now))
		return runChange(edits, runs, request, "cancel"), err
	})
	if err != nil {
		return Run{}, err
	}
	return judgeRun(view{secrets: secrets, now: now}, runs, request)
}

func cancellation(request templates.RunRequest, now time.Time) completion.RunReport {
	return completion.RunReport{Report: completion.Report{
		Epoq: request.ID, Action: completion.Run, State: completion.Cancelled, At: now.UTC().Truncate(time.Millisecond),
	}}
}

// excludeRuns refuses an operation that is about to begin on i while a run is
// under way. A delete cancels a run that is only pending, and a create starts
// the history anew, since the id may now be another tenant's.
func (b *Broker) excludeRuns(v view, i lifecycle.Instance, kind templates.Kind, edits *templates.Edits) error {
	if i.Record == nil {
		return nil
	}
	runs, err := b.reader.Runs(v.templates, i.Record.InstanceID)
	if err != nil || len(runs.Requests) == 0 {
		return err
	}
	if kind == templates.Create {
		runs.Requests = []templates.RunRequest{}
		return edits.PutRuns(runs)
	}
	run, active := activeRun(v, runs)
	if kind == templates.Delete && run.State == completion.Pending {
		request := *runs.Request(runs.Last)
		if b.options.Secrets == b.options.Templates {
			return edits.PutRunReport(v.secrets, runs, cancellation(request, v.now))
		}
		// This holds up the templates' writer for one push. It cannot deadlock, as
		// what writes to the secrets only ever reads the templates.
		ctx, cancel := context.WithTimeout(context.Background(), followTimeout)
		defer cancel()
		if run, err = b.withdrawRun(ctx, runs, request); err != nil {
			return err
		}
		active = !run.Ended()
	}
	if active {
		return busyWith(run)
	}
	return nil
}
