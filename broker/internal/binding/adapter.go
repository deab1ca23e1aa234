package binding

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/adapter"
	"github.com/epoq-broker/epoq/broker/internal/credhub"
	"github.com/epoq-broker/epoq/broker/internal/deployed"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// What create-binding makes works at once, and it cannot be run twice. So only the request that has committed
// a record runs it, and all others leave that record alone until the run must have ended: an unbind
// that came between would find nothing to delete, and remove the only trace of what is about to be made.

// adapterClaim outlasts bindTimeout, also by a clock that is a little off.
const adapterClaim = time.Minute

// An adapterBinding is the maker of a binding that a service adapter makes. It serves one request.
type adapterBinding struct {
	target
	program    *adapter.Program
	deployment adapter.Deployment
	// own is the Secret of the record that this request has prepared. mayExist
	// says that the adapter may have made something for that record.
	own      string
	mayExist bool
}

// AdapterInput returns the calls that gather an adapter's input at a director.
func AdapterInput(d *fleet.Director) adapter.Director {
	return adapter.Director{IPs: d.IPs, Manifest: d.Manifest}
}

// open finds an adapter, and gathers its input once.
func (a *adapterBinding) open(ctx context.Context, name string) error {
	if a.program != nil {
		return nil
	}
	director := AdapterInput(a.Vault.Director)
	program, err := a.Adapters.Find(name, director)
	if err != nil {
		return lifecycle.SetupError{Cause: err}
	}
	deployment, err := director.Describe(ctx, a.Record.Deployment)
	if err != nil {
		return lifecycle.UpstreamError{Cause: err}
	}
	if deployment.Secrets, err = adapter.SecretsIn(deployment.Manifest, a.Variables(ctx)); err != nil {
		return err
	}
	if deployment, err = deployment.WithFilled(a.readInClear()); err != nil {
		return lifecycle.UpstreamError{Cause: err}
	}
	a.program, a.deployment = program, deployment
	return nil
}

// readInClear returns the variables that the adapter looks for in the manifest itself, since it once wrote them there.
func (a *adapterBinding) readInClear() (names []string) {
	if a.Service != nil {
		names = append(names, a.Service.AdapterFills...)
	}
	if adoption := a.Record.Adoption; adoption != nil {
		names = append(names, adoption.InClear...)
	}
	return names
}

// prepare gathers the input first, so that a director that is down leaves nothing to undo. A repeat needs none.
func (a *adapterBinding) prepare(ctx context.Context, _ Request, binding *record.Binding) error {
	binding.Adapter, a.own = a.Service.Adapter, binding.Secret
	binding.Since = a.Fleet.Now().UTC().Truncate(time.Second) // the view is older than the request's deadline
	stored, err := a.recordIn(a.View)
	if err != nil {
		return err
	}
	if stored != nil {
		binding.Adapter = stored.Adapter
		return nil
	}
	if err := a.SecretParametersSettled(); err != nil {
		return err
	}
	return a.open(ctx, binding.Adapter)
}

func (a *adapterBinding) claimed(stored *record.Binding, now time.Time) bool {
	if stored.Pending != record.Binds || stored.Secret == a.own {
		return false
	}
	return now.Sub(stored.Since).Abs() < adapterClaim
}

func (a *adapterBinding) create(ctx context.Context, req Request, binding *record.Binding) (Answer, error) {
	if binding.Secret != a.own {
		return a.recall(ctx, binding)
	}
	if err := a.open(ctx, binding.Adapter); err != nil {
		return Answer{}, err
	}
	call := adapter.Call{Deployment: a.deployment, BindingID: a.BindingID}
	if err := params.Decode(req.Body, &call.Request); err != nil {
		return Answer{}, fmt.Errorf("the request's body is %w", err)
	}
	schemas, _ := a.Service.SchemasFor(a.Running(a.View.Now))
	call.Request["parameters"] = schemas.Binding.Create.Fill(req.Parameters)

	made, err := a.program.CreateBinding(ctx, call)
	if err != nil {
		return Answer{}, a.createFailed(ctx, req, err)
	}
	a.mayExist = true
	kept := map[string]any{"credentials": made.Credentials, "syslog_drain_url": made.SyslogDrainURL, "route_service_url": made.RouteServiceURL}
	if err := a.Vault.CredHub.Set(ctx, a.secretPath(binding), kept); err != nil {
		return Answer{}, lifecycle.UpstreamError{Cause: err}
	}
	return answerOf(made), nil
}

func answerOf(made adapter.Binding) Answer {
	return Answer{Credentials: made.Credentials, SyslogDrainURL: made.SyslogDrainURL, RouteServiceURL: made.RouteServiceURL}
}

func (a *adapterBinding) createFailed(ctx context.Context, req Request, err error) error {
	failure, ran := errors.AsType[*adapter.Failure](err)
	if !ran {
		return lifecycle.UpstreamError{Cause: err}
	}
	switch failure.Code {
	case adapter.Exists: // and is not this request's to undo
		return lifecycle.Refuse(lifecycle.Conflict, "The service has a binding with this id already, which this broker has not made.")
	case adapter.NeedsApp:
		return lifecycle.Refuse(lifecycle.NeedsApp, "The service makes bindings only for apps, and the request names none.")
	case adapter.NotImplemented:
		return lifecycle.SetupError{Cause: fmt.Errorf("%s does not implement create-binding", a.program.Command)}
	}
	a.mayExist = true
	return a.explain(ctx, failure, "The service could not make the binding", req.Parameters)
}

// handedOutKey is among what CredHub keeps of a binding, once git has said that it is complete.
const handedOutKey = "handed_out"

// activate only takes a note, since an adapter's binding works once it is made. If a restore
// of git makes the binding pending again, that tells it from one that no app has got.
func (a *adapterBinding) activate(ctx context.Context, binding *record.Binding) error {
	kept, err := a.kept(ctx, binding)
	if err == nil && kept[handedOutKey] == nil {
		kept[handedOutKey] = true
		err = a.Vault.CredHub.Set(ctx, a.secretPath(binding), kept)
	}
	if err != nil {
		return lifecycle.UpstreamError{Cause: err}
	}
	return nil
}

func (a *adapterBinding) isActive(ctx context.Context, binding *record.Binding) (bool, error) {
	if a.Vault.CredHub == nil {
		return false, deployed.ErrNoCredHub
	}
	kept, err := a.kept(ctx, binding)
	if errors.Is(err, credhub.ErrAbsent) {
		return false, nil
	}
	return kept[handedOutKey] != nil, err
}

// kept returns what CredHub has of a binding.
func (a *adapterBinding) kept(ctx context.Context, binding *record.Binding) (map[string]any, error) {
	value, err := a.Vault.CredHub.Get(ctx, a.secretPath(binding))
	if err != nil {
		return nil, err
	}
	kept, _ := value.(map[string]any)
	if kept["credentials"] == nil {
		return nil, fmt.Errorf("%s in CredHub has no credentials", a.secretPath(binding))
	}
	return kept, nil
}

func (a *adapterBinding) recall(ctx context.Context, binding *record.Binding) (Answer, error) {
	kept, err := a.kept(ctx, binding)
	if errors.Is(err, credhub.ErrAbsent) && binding.Pending == record.Binds {
		return Answer{}, lifecycle.UpstreamError{Cause: err, Description: "An earlier request for this binding was interrupted, and is being undone. Try again."}
	}
	if err != nil {
		return Answer{}, lifecycle.UpstreamError{Cause: err}
	}
	text, _ := json.Marshal(kept) // it came as JSON
	made, err := adapter.ParseBinding(text)
	if err != nil {
		return Answer{}, lifecycle.UpstreamError{Cause: fmt.Errorf("%s in CredHub %w", a.secretPath(binding), err)}
	}
	return answerOf(made), nil
}

func (a *adapterBinding) revoke(ctx context.Context, binding *record.Binding) error {
	if binding.Secret == a.own && !a.mayExist {
		return nil
	}
	if err := a.open(ctx, binding.Adapter); err != nil {
		return err
	}
	request := map[string]any{"service_id": a.Record.ServiceID, "plan_id": a.Running(a.View.Now).PlanID}
	err := a.program.DeleteBinding(ctx, adapter.Call{Deployment: a.deployment, BindingID: a.BindingID, Request: request})
	if failure, ran := errors.AsType[*adapter.Failure](err); ran {
		return a.explain(ctx, failure, "The service could not revoke the binding, so it may still work", nil)
	}
	if err != nil {
		return lifecycle.UpstreamError{Cause: err}
	}
	return nil
}

// searchTimeout is for finding the secrets in what an adapter has printed, even after the request's time is up.
const searchTimeout = 5 * time.Second

// explain gives the tenant an adapter's standard output, and the log its standard error, both without secrets.
func (a *adapterBinding) explain(ctx context.Context, failure *adapter.Failure, outcome string, parameters map[string]any) error {
	explained := lifecycle.UpstreamError{Cause: failure, Description: fmt.Sprintf("%s: %v.", outcome, failure)}
	if failure.Stdout == "" && failure.Stderr == "" {
		return explained
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), searchTimeout)
	defer cancel()
	secrets, err := a.Vault.SecretsOf(ctx, a.View, a.Record, a.deployment.Manifest)
	if err != nil {
		explained.Cause = fmt.Errorf("%w; what it printed is left out, since it cannot be searched for secrets: %w", failure, err)
		return explained
	}
	a.program.AddSecrets(secrets, a.deployment)
	if said := adapter.Quote(secrets, failure.Stdout); said != "" {
		explained.Description = fmt.Sprintf("%s: %q.", outcome, said)
	}
	secrets.AddVariable(parameters)
	if parameters != nil {
		params.MapSecrets(parameters, a.Service.BindingSecretPaths(parameters), func(_ string, value any) any {
			secrets.AddParameter(value)
			return value
		})
	}
	explained.Cause = fmt.Errorf("%w: %s", failure, adapter.Quote(secrets, failure.Stdout+"\n"+failure.Stderr))
	return explained
}
