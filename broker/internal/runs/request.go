package runs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/extension"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// A run is requested in the templates repository, where its commit excludes that
// of an operation. It is cancelled in the secrets repository, where its commit
// excludes a pipeline's claim.

// errHasRun says that an order's tick, or its form, has its run already, perhaps from another replica.
var errHasRun = errors.New("the order has its run")

// An Order asks for a run.
type Order struct {
	InstanceID, Extension, User string
	Restore                     Restore
	tick                        time.Time        // zero unless a schedule asks
	seen                        *completion.Epoq // nil unless a form asks
}

// Start commits the request for a run.
func (r Runner) Start(ctx context.Context, o Order) (run Run, err error) {
	if err := r.Fleet.Writable(); err != nil {
		return run, err
	}
	ctx, cancel := context.WithTimeout(ctx, fleet.WriteTimeout)
	defer cancel()
	if o, err = r.resolve(ctx, o); err != nil {
		return run, err
	}
	var request record.RunRequest
	if err := r.Fleet.Commit(ctx, fleet.Once(&request, o.landed, o.decide)); err != nil {
		return run, err
	}
	return runOf(o.InstanceID, request, completion.RunReport{}, request.Requested), nil
}

// StartOnce is Start for a form, which may be sent twice. seen is the extension's latest run that the
// form's page showed, or zero. If the user has asked for the same run since, it is a repeat, and nothing more is done.
func (r Runner) StartOnce(ctx context.Context, o Order, seen completion.Epoq) (repeat bool, err error) {
	o.seen = &seen
	if _, err = r.Start(ctx, o); errors.Is(err, errHasRun) {
		return true, nil
	}
	return false, err
}

// landed reports whether a view has a request. Its time tells it from a rival's with the same id.
func (o Order) landed(v fleet.View, request record.RunRequest) bool {
	runs, err := v.Reader.Runs(v.Templates, o.InstanceID)
	if err != nil {
		return false // decide returns it
	}
	found := runs.Request(request.ID)
	return found != nil && found.Requested.Equal(request.Requested)
}

// decide returns an order's request and its commit, or refuses it.
func (o Order) decide(v fleet.View) (request record.RunRequest, change gitstore.Change, err error) {
	runs, err := v.Reader.Runs(v.Templates, o.InstanceID)
	if err != nil {
		return request, change, err
	}
	if err := o.checkForm(runs); err != nil {
		return request, change, err
	}
	if request, err = addRun(v, runs, o); err != nil {
		return request, change, err
	}
	var edits templates.Edits
	err = edits.PutRuns(runs)
	return request, runChange(edits, runs, request, "request"), err
}

// checkForm returns an error if the extension has had a run that the order's form did not show.
func (o Order) checkForm(runs *record.Runs) (err error) {
	if o.seen == nil {
		return nil
	}
	for _, run := range runs.Requests {
		isNew := o.seen.IsZero() || run.ID.Supersedes(*o.seen)
		if run.Extension != o.Extension || !isNew {
			continue
		}
		if asked := (Restore{run.Transfer.From.ID, run.Transfer.SkipBackup}); run.User == o.User && asked == o.Restore {
			return errHasRun
		}
		err = lifecycle.ErrOutdatedForm
	}
	return err
}

// addRun adds an order's request to the instance's runs, or refuses it.
func addRun(v fleet.View, runs *record.Runs, o Order) (request record.RunRequest, err error) {
	i, err := v.InstanceWithValues(o.InstanceID)
	if err != nil {
		return request, err
	}
	t, err := extension.Of(v, i, o.Extension)
	switch {
	case err != nil:
		return request, err
	case t.Extension.Proxy != nil:
		return request, lifecycle.Refuse(lifecycle.NotFound, "The extension %s is a proxy and has no runs: give the path of one of its operations.", t.Extension.Name())
	case i.Record.Hosted() && t.Extension.Transfer == "":
		return request, lifecycle.Refuse(lifecycle.NotFound, "The instance has no deployment of its own to run an errand on.")
	case !o.tick.IsZero() && o.isServed(runs, v.Now):
		return request, errHasRun
	}
	if err := lifecycle.Bind(i.State(v.Now)); err != nil {
		return request, err
	}
	transfer, err := o.transferOf(t.Extension)
	if err != nil {
		return request, err
	}
	if err := v.RefuseRun(i.Record, transfer.Kind); err != nil {
		return request, err
	}
	request = appendRun(v, runs, i.Record, record.RunRequest{
		Extension: o.Extension, Errand: t.Extension.Errand, Transfer: transfer,
		User: o.User, UserName: v.Caller.UserName, Login: v.Caller.String(), Operator: v.Caller.Operator, Scheduled: !o.tick.IsZero(),
	}, timeoutOf(transfer, t.Service.TimeoutOf(t.Extension)))
	if request.Scheduled && o.tick.After(runs.Ticks[o.Extension]) {
		if runs.Ticks == nil {
			runs.Ticks = map[string]time.Time{}
		}
		runs.Ticks[o.Extension] = o.tick.UTC()
	}
	return request, nil
}

// appendRun gives a request its id and its times, and adds it to an instance's runs.
func appendRun(v fleet.View, runs *record.Runs, rec *record.Record, request record.RunRequest, timeout time.Duration) record.RunRequest {
	runs.InstanceID, runs.Deployment, runs.Service = rec.InstanceID, rec.Deployment, rec.Service
	runs.Organization, runs.Space, runs.Epoq = rec.Organization, rec.Space, rec.Last().Epoq
	request.ID = completion.Next(v.Now, runs.Last)
	request.Requested, request.Deadline = v.Now.UTC(), v.Now.Add(timeout).UTC().Truncate(time.Millisecond)
	runs.AddKeeping(request, lastOutcomes(v, runs, request.Extension))
	return request
}

// isServed reports whether the order's tick has had its run. A last tick that is still to come is from a wrong
// clock. It stays on record, or that replica would ask again and again, and the requests since then tell instead.
func (o Order) isServed(runs *record.Runs, now time.Time) bool {
	if last := runs.Ticks[o.Extension]; !isAhead(last, now) {
		return !o.tick.After(last)
	}
	return slices.ContainsFunc(runs.Requests, func(r record.RunRequest) bool {
		isSince := !r.Requested.Before(o.tick) && !isAhead(r.Requested, now)
		return r.Scheduled && r.Extension == o.Extension && isSince
	})
}

// isAhead reports whether a time that should be past was written by a clock that is ahead of ours.
func isAhead(written, now time.Time) bool { return written.After(now.Add(lifecycle.SkewTolerance)) }

// runChange is fleet.Change for a run.
func runChange(edits templates.Edits, runs *record.Runs, request record.RunRequest, verb string) gitstore.Change {
	change := gitstore.Change{Message: fmt.Sprintf("%s broker: %s %s of instance id=%s\n\nRun: %s\n", runs.Service, verb, request.Extension, runs.InstanceID, request.ID)}
	fleet.DeploymentTrailer.AddTo(&change, runs.Deployment)
	if t := request.Transfer; t.Kind == record.Restore {
		fleet.ChangesTrailer.AddTo(&change, "from="+t.From.ID, "of="+t.From.InstanceID)
	} else if t.Reason != "" {
		fleet.ChangesTrailer.AddTo(&change, string(t.Reason))
	}
	repos.AddEdits(&change, edits)
	return change
}

func findRun(t extension.Target, id string) (*record.Runs, record.RunRequest, error) {
	runs, err := t.View.Reader.Runs(t.View.Templates, t.Record.InstanceID)
	if err != nil {
		return nil, record.RunRequest{}, err
	}
	n := slices.IndexFunc(runs.Requests, func(r record.RunRequest) bool { return r.ID.String() == id && r.Extension == t.Extension.Name() })
	if n < 0 {
		return nil, record.RunRequest{}, t.View.UnlessStale(lifecycle.Refuse(lifecycle.NotFound, "The extension has no such run, or no longer remembers it."))
	}
	return runs, runs.Requests[n], nil
}
