package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/binding"
	"github.com/epoq-broker/epoq/broker/internal/check"
	"github.com/epoq-broker/epoq/broker/internal/cloudfoundry"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/rollout"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A Checkup says what a Diagnosis covers.
type Checkup struct {
	// Repair first takes the steps that the records say are due.
	Repair bool
	// PollInterval is how often a running broker reads git.
	PollInterval time.Duration
	// CompareDirector is nil if there is no director.
	CompareDirector func(context.Context) ([]assess.Finding, error)
}

// A Diagnosis is what doctor did and found.
type Diagnosis struct {
	Repaired, Findings        []Finding
	GitRead, DirectorCompared bool
	// Failed counts the failed instances. A failed deploy is not a finding.
	Failed int
	// Stopped are the rollouts that failures have stopped. They are no findings either.
	Stopped      []rollout.Status
	CloudFoundry cloudfoundry.Comparison
}

// Diagnose examines git, and compares it with every other server. The results of
// a step are kept if a later one fails, so use the result in any case.
func (d Doctor) Diagnose(ctx context.Context, checkup Checkup) (result Diagnosis, _ error) {
	census, err := d.freshCensus(ctx)
	if err != nil {
		return result, err
	}
	failed, err := census.Select(Filter{State: "failed"})
	if err != nil {
		return result, err
	}
	result.Failed = len(failed)
	for _, r := range census.Rollouts() {
		if r.State == record.RolloutStopped {
			result.Stopped = append(result.Stopped, r)
		}
	}
	// A running broker sees a due step at its next poll, and then needs a push or two.
	patience := min(checkup.PollInterval+3*time.Second, 30*time.Second)
	var repairErr error
	if checkup.Repair {
		if result.Repaired, repairErr = d.Repair(ctx); repairErr != nil {
			patience = 0
		}
	}
	d.Fleet.CheckClocks(ctx) // as a delete does, which may be among the remedies
	inGit, err := d.Examine(ctx, patience)
	if err != nil {
		return result, errors.Join(repairErr, err)
	}
	result.GitRead, result.Findings = true, append(d.refusedPushes(ctx), inGit...)

	errs := []error{repairErr}
	// Cloud Controller's jobs come on top of a broker's time.
	if result.CloudFoundry, err = d.CompareCloudFoundry(ctx, 2*patience); err != nil {
		errs = append(errs, fmt.Errorf("comparing git with Cloud Foundry: %w", err))
	}
	result.replace(result.CloudFoundry.Findings)
	unbindable, err := d.ExamineBindings(ctx)
	if err != nil {
		errs = append(errs, fmt.Errorf("reading the passwords that binds need: %w", err))
	}
	result.add(unbindable)
	if checkup.CompareDirector != nil {
		differences, err := checkup.CompareDirector(ctx)
		if err != nil {
			errs = append(errs, fmt.Errorf("comparing git with the director: %w", err))
		}
		result.DirectorCompared = err == nil
		result.replace(differences)
	}
	return result, errors.Join(errs...)
}

// Repair takes the steps that the records say are due, until none is left. It returns those
// that are done, and names in the error those that failed, so use the result in any case.
func (d Doctor) Repair(ctx context.Context) (repaired []Finding, _ error) {
	steps, stepsErr := d.Loop.Finish(ctx)
	bindings, bindingsErr := d.finishBindings(ctx)
	for _, done := range append(steps, bindings...) {
		repaired = append(repaired, Finding{Finding: done, Repaired: true})
	}
	return repaired, errors.Join(stepsErr, bindingsErr)
}

func (d Doctor) finishBindings(ctx context.Context) ([]assess.Finding, error) {
	if d.Fleet.ReadOnly {
		return nil, nil // the steps' error says so
	}
	v, err := d.Fleet.Cached()
	if err != nil {
		return nil, err
	}
	return d.Checker.Bindings.Finish(ctx, v)
}

func (d *Diagnosis) add(findings []assess.Finding) {
	for _, found := range findings {
		d.Findings = append(d.Findings, Finding{Finding: found})
	}
}

// replace adds another server's findings. Where git shows the same problem, they replace its finding, having more detail.
func (d *Diagnosis) replace(findings []assess.Finding) {
	for _, found := range findings {
		d.Findings = slices.DeleteFunc(d.Findings, func(f Finding) bool { return f.Deployment == found.Deployment && f.Kind == found.Kind })
	}
	d.add(findings)
}

// refusedPushes returns a finding for each repository that Epoq could not write to.
func (d Doctor) refusedPushes(ctx context.Context) (findings []Finding) {
	if d.Fleet.ReadOnly {
		return nil
	}
	try := func(key string, store *gitstore.Store) {
		if err := store.CheckPush(ctx); err != nil {
			problem := fmt.Sprintf("A push to %s would fail, and with it every operation. Check the login's right to write, the branch's protection and the host's disk: %v", key, err)
			findings = append(findings, generalFinding(assess.PushRefused, problem))
		}
	}
	stores := d.Fleet.Stores
	try("git.templates", stores.Templates)
	if stores.Secrets != stores.Templates {
		try("git.secrets", stores.Secrets)
	}
	return findings
}

// CompareCloudFoundry compares git with each Cloud Controller that is kept in step.
func (d Doctor) CompareCloudFoundry(ctx context.Context, patience time.Duration) (cloudfoundry.Comparison, error) {
	return d.Platforms.Compare(ctx, d.Fleet, patience)
}

// ExamineBindings asks the director and CredHub what a bind would, and changes nothing.
func (d Doctor) ExamineBindings(ctx context.Context) ([]assess.Finding, error) {
	v, err := d.Fleet.Fresh(ctx)
	if err != nil {
		return nil, err
	}
	catalog, err := v.Catalog()
	if err != nil {
		return nil, err
	}
	found := make([][]assess.Finding, len(d.Fleet.Directors))
	errs := make([]error, len(d.Fleet.Directors))
	var all sync.WaitGroup
	for n, director := range d.Fleet.Directors {
		all.Go(func() {
			found[n], errs[n] = d.examineBindingsOn(ctx, v, catalog.Services, director)
			errs[n] = d.Fleet.At(director, errs[n])
		})
	}
	all.Wait()
	return slices.Concat(found...), errors.Join(errs...)
}

func (d Doctor) examineBindingsOn(ctx context.Context, v fleet.View, services []*service.Service, director *fleet.Director) ([]assess.Finding, error) {
	err := check.Scopes(ctx, v, services, director)
	if errors.Is(err, secret.ErrScope) {
		return []assess.Finding{generalFinding(assess.Kind(completion.MissingScope), fmt.Sprintf("Binds fail: %v. %s", d.Fleet.At(director, err), binding.ScopeAdvice)).Finding}, nil
	}
	if err != nil {
		return nil, err
	}
	return d.Checker.Bindings.Examine(ctx, v, director)
}
