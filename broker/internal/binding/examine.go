package binding

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/credhub"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// examinedAtOnce leaves most of the director's capacity to tenants.
const examinedAtOnce = 4

// Examine finds a director's instances that have lost a secret or for which a bind would be refused, those whose
// users are not their bindings, and the bindings that no request will finish.
func (b Binder) Examine(ctx context.Context, v fleet.View, director *fleet.Director) ([]assess.Finding, error) {
	if director.CredHub == nil {
		return nil, nil
	}
	list, err := v.List()
	if err != nil {
		return nil, err
	}
	findings := make([][]assess.Finding, len(list.Instances))
	abandoned := Abandoned(v)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(examinedAtOnce)
	for n, listed := range list.Instances {
		if listed.Record.DirectorName() != director.Name {
			continue
		}
		i, err := v.InstanceWithValues(listed.Record.InstanceID)
		if err != nil {
			continue // it is among git's own findings
		}
		group.Go(func() error {
			t, err := b.targetOf(v, i, Ref{InstanceID: i.Record.InstanceID})
			if err != nil {
				return err
			}
			found, err := t.examine(ctx)
			findings[n] = append(t.unfinished(abandoned), found...)
			return err
		})
	}
	err = group.Wait()
	return slices.Concat(findings...), err
}

func (t target) finding(kind assess.Kind, format string, args ...any) assess.Finding {
	return assess.Finding{Deployment: t.Record.Deployment, InstanceID: t.InstanceID, Condition: assess.Condition{Kind: kind, Detail: fmt.Sprintf(format, args...)}}
}

func (t target) unfinished(abandoned []*record.Binding) (findings []assess.Finding) {
	for _, binding := range abandoned {
		if binding.InstanceID == t.InstanceID {
			findings = append(findings, t.finding(assess.Unfinished, "The %s of the binding %q was never finished. "+
				"Check that `epoq serve` is running and read its log, or run `epoq doctor --repair`.", binding.Pending, binding.BindingID))
		}
	}
	return findings
}

// examine returns an error if the director or CredHub does not answer.
func (t target) examine(ctx context.Context) ([]assess.Finding, error) {
	if lost, err := t.lostParameters(ctx); len(lost) > 0 || err != nil {
		return lost, err
	}
	names, examined := t.secretsAtRest()
	if !examined {
		return nil, nil
	}
	variables := t.Vault.VariablesOf(t.Instance.Instance, t.View.Now)
	for _, name := range names {
		_, err := variables.Running(ctx, name)
		if err == nil {
			continue
		}
		if errors.Is(err, secret.ErrUncertain) && t.State(t.View.Now) != lifecycle.Ready {
			return nil, nil // its failed update is the problem
		}
		if kind, advice := remedy(err, t.InstanceID); kind != "" {
			return []assess.Finding{t.finding(kind, "Binds fail: %v. %s", err, advice)}, nil
		}
		if t.lacksDeployment(ctx) {
			return nil, nil
		}
		return nil, fmt.Errorf("%s: %w", t.Record.Deployment, err)
	}
	if !t.HasDatabase() {
		return nil, nil
	}
	return t.examineUsers(ctx)
}

// lostParameters finds the secret parameters that CredHub lacks. After a restore of git the record may name
// the wrong ones, and that has a finding of its own.
func (t target) lostParameters(ctx context.Context) ([]assess.Finding, error) {
	if !t.serves() || t.InDoubt() {
		return nil, nil
	}
	lost, err := t.Vault.Lost(ctx, t.Instance.Instance, t.View.Now)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Record.Deployment, err)
	}
	if len(lost) == 0 {
		return nil, nil
	}
	var places []string
	for _, value := range lost {
		places = append(places, fmt.Sprintf("%.200q at %s", value.Location, value.Path))
	}
	return []assess.Finding{t.finding(assess.Credentials, "Updates fail, since CredHub lacks a secret parameter: %s. "+
		"Restore each there, or have the tenant send it again with `cf update-service NAME -c`.", strings.Join(places, ", "))}, nil
}

// serves reports whether its tenant has the instance, with no operation under way.
func (t target) serves() bool {
	state := t.State(t.View.Now)
	return state == lifecycle.Ready || state == lifecycle.UpdateFailed
}

// lacksDeployment reports whether the instance has a finding of the director's own.
func (t target) lacksDeployment(ctx context.Context) bool {
	if t.Vault.Director.Has == nil {
		return false
	}
	has, err := t.Vault.Director.Has(ctx, t.Record.Deployment)
	return err == nil && !has
}

// secretsAtRest lists what a bind would read from CredHub, if the instance can be examined now.
func (t target) secretsAtRest() (names []string, examined bool) {
	if !t.bindsAtRest() {
		return nil, false
	}
	names, err := t.Secrets()
	return names, err == nil // a model that cannot be read is among git's own findings
}

// bindsAtRest reports whether Epoq makes the instance's bindings, and nothing is under way on its deployment.
func (t target) bindsAtRest() bool {
	if !t.serves() {
		return false
	}
	host, err := t.Host()
	if err == nil && host.Actual.Report.State == completion.InProgress {
		return false
	}
	return t.Service != nil && !t.Record.HasNestedBroker()
}

// ScopeAdvice is what to do about secret.ErrScope.
const ScopeAdvice = "Give the broker's director.client that scope."

// remedy returns the kind of finding for a variable that cannot be told, and the way out, or "".
func remedy(err error, id string) (kind assess.Kind, advice string) {
	redeploy := fmt.Sprintf("`epoq redeploy %s`, or for all `epoq rollout start --service NAME --redeploy`. That gives every machine CredHub's newest value, so bind apps again if it differs.", id)
	switch {
	case errors.Is(err, secret.ErrScope):
		return assess.Kind(completion.MissingScope), ScopeAdvice
	case errors.Is(err, secret.ErrNoDirector):
		return assess.Credentials, "Add director to the configuration."
	case errors.Is(err, secret.ErrLost):
		return assess.Credentials, "Restore CredHub's database, or check that CredHub has the variable and run " + redeploy
	case errors.Is(err, secret.ErrUncertain):
		return assess.Credentials, "Run " + redeploy
	case errors.Is(err, credhub.ErrAbsent):
		return assess.Credentials, "If it was lost, restore it."
	}
	return "", ""
}
