package checks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// A Finding is one difference between git and the director.
type Finding struct {
	Deployment string `json:"deployment_name"`
	// InstanceID is empty for a deployment with no record, and both are for the director itself.
	InstanceID string `json:"instance_id"`
	// Kind is "orphan", "marker", "foreign", "clock", or a completion.Obstacle.
	Kind string `json:"kind"`
	// Problem says what is wrong and what to do about it.
	Problem string `json:"problem"`
}

// manifestReaders is how many manifests Compare asks the director for at once.
const manifestReaders = 8

// Compare reads git afresh and returns where the director differs from it,
// ordered by deployment. It changes nothing. Work in flight and retained
// deployments are no findings. The list is valid even when the error names
// instances that could not be compared.
func (c *Checker) Compare(ctx context.Context) ([]Finding, error) {
	findings := []Finding{}
	if c.Director == nil {
		return findings, ErrNoDirector
	}
	before, err := c.Source.Stores.AsOf(ctx, time.Now())
	if err != nil {
		return findings, err
	}
	info, err := c.Director.Info(ctx)
	if err != nil {
		return findings, err
	}
	findings = append(findings, clockFindings(info, c.Source.Now())...)
	scopes, err := c.Director.Scopes(ctx)
	if err != nil {
		return findings, err
	}
	findings = append(findings, scopeFindings(info, scopes)...)
	names, err := c.Director.Deployments(ctx)
	if errors.As(err, new(*director.ScopeError)) {
		return append(findings, LacksScope(err).finding(&record.Record{})), nil
	} else if err != nil {
		return findings, err
	}
	records, recordsErr := c.Source.Reader.Records(before.Templates)
	found, errs := make([][]Finding, len(records)), make([]error, len(records))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(manifestReaders)
	for n, rec := range records {
		group.Go(func() error {
			found[n], errs[n] = c.compare(groupCtx, before, rec, info.UUID)
			if errors.As(errs[n], new(*director.ScopeError)) {
				found[n], errs[n] = []Finding{LacksScope(errs[n]).finding(rec)}, nil
			}
			if errors.Is(errs[n], director.ErrUnavailable) {
				return errs[n]
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return findings, err
	}

	// What has changed in git while the director was read was in flight after all.
	after, err := c.Source.Stores.AsOf(ctx, time.Now())
	if err != nil {
		return findings, err
	}
	for n, more := range found {
		if len(more) > 0 && c.unchanged(before, after, records[n]) {
			findings = append(findings, more...)
		}
	}
	orphans, err := c.orphans(ctx, after, names)
	findings = append(findings, orphans...)
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(a.Deployment, b.Deployment) })
	return findings, errors.Join(append(errs, recordsErr, err)...)
}

func (c *Checker) unchanged(before, after repos.View, rec *record.Record) bool {
	paths := c.Source.Reader.Paths(rec.Deployment)
	now, err := c.Source.Reader.Record(after.Templates, rec.InstanceID)
	if err != nil || now == nil {
		return false
	}
	if now.Last().Epoq != rec.Last().Epoq || now.Deletion.Cleared != rec.Deletion.Cleared {
		return false
	}
	same := func(path string) bool { return work.IDOf(before.Secrets, path) == work.IDOf(after.Secrets, path) }
	return same(paths.Report) && same(paths.Dir)
}

// compare returns the findings about one instance.
func (c *Checker) compare(ctx context.Context, v repos.View, rec *record.Record, uuid string) ([]Finding, error) {
	if rec.Hosted() {
		return nil, nil
	}
	i, err := c.Source.InstanceOf(v, rec)
	if err != nil || inFlight(i, c.Source.Now()) {
		return nil, err
	}
	if f := otherDirector(i, uuid); f.Fails() && rec.Deletion.Gone.IsZero() {
		return []Finding{f.finding(rec)}, nil
	}
	// The list of deployments will not do: it leaves out those that the client may not see.
	deployed, absent, err := c.Manifest(ctx, rec.Deployment)
	if err != nil {
		return nil, err
	}
	if kind, problem := disagreement(i, absent, deployed); kind != "" {
		return []Finding{{rec.Deployment, rec.InstanceID, kind, problem}}, nil
	}
	if len(deployed) == 0 {
		return nil, nil
	}
	drifted := drifted(i, deployed, nil)
	machines, err := c.Machines(ctx, rec.Deployment)
	if err == nil && !drifted.Fails() && !failedInAnotherCI(i) {
		drifted, err = c.forgottenAttempt(ctx, i, nil, deployed, machines)
	}
	var findings []Finding
	for _, f := range append(Unreachable(rec.Deployment, machines), drifted) {
		if f.Fails() {
			findings = append(findings, f.finding(rec))
		}
	}
	return findings, err
}

// failedInAnotherCI reports whether git knows of a failed deploy that cannot be told from one by hand,
// since only the built-in pipeline says which task is its own. Its reports name the director.
func failedInAnotherCI(i work.Instance) bool {
	return i.Actual.HasFailure && i.Actual.Report.Director == ""
}

func (f Failure) finding(rec *record.Record) Finding {
	return Finding{rec.Deployment, rec.InstanceID, string(f.Obstacle), f.Detail}
}

// inFlight reports whether git and the director may differ with nothing amiss.
func inFlight(i work.Instance, now time.Time) bool {
	last, report := i.Record.Last(), i.Actual.Report
	switch {
	case report.State == completion.InProgress:
		return true
	case last.Kind != record.Delete:
		return last.Outcome == "" && !i.Pending(now).IsZero()
	case last.Outcome == "":
		return !now.After(last.Deadline)
	}
	// Retained, or waiting for a pipeline.
	return last.Outcome == completion.Succeeded && i.Record.Deletion.Gone.IsZero() && report.Epoq != last.Epoq
}

// disagreement judges an instance at rest by what the director has of it.
func disagreement(i work.Instance, absent bool, held []byte) (kind, problem string) {
	last, m := i.Record.Last(), work.MarkerOf(held)
	succeeded := last.Outcome == completion.Succeeded || i.Actual.Report.Says(last.Epoq, completion.Succeeded)
	deleted := last.Kind == record.Delete && succeeded
	expected := i.EverDeployed() && !deleted
	switch {
	case expected && len(held) == 0:
		f := missing(i, completion.Deploy)
		return string(f.Obstacle), f.Detail
	case absent:
		return "", ""
	case len(held) > 0 && m.Foreign(i.Record) != "":
		return "foreign", "The director has a deployment of this name, but " + m.Foreign(i.Record) + ", so the pipeline will neither change nor delete it. Check that this is the right director, and find out who deployed it."
	case m.Epoq.Supersedes(last.Epoq):
		return "marker", fmt.Sprintf("The director has epoq %s, and the record knows nothing after %s. The templates repository may have been rewound: restore its lost commits.", m.Epoq, last.Epoq)
	case deleted:
		return leftAfterDelete(i, held)
	case expected:
		return otherEpoq(i, m)
	}
	return "", ""
}

// leftAfterDelete judges a deployment that the director has of a deleted instance.
func leftAfterDelete(i work.Instance, held []byte) (kind, problem string) {
	if report := i.Actual.Report; report.Says(i.Record.Last().Epoq, completion.Failed) {
		return "orphan", "The instance is deleted, but the pipeline keeps failing to delete its deployment. Remove the cause: " + work.Summary(i) + i.SkipAdvice(report)
	}
	if len(held) == 0 {
		return "foreign", "The instance is deleted, and the director has a deployment of this name with no manifest. Find out who is deploying it."
	}
	return "orphan", fmt.Sprintf("The instance is deleted, but the director still has its deployment. If nobody needs its data, run `bosh -d %s delete-deployment`.", i.Deployment())
}

// otherEpoq judges the marker of the director's manifest by the one that git says it has.
func otherEpoq(i work.Instance, m record.Marker) (kind, problem string) {
	inGit, id := i.Actual.Holds(), i.Record.InstanceID
	asCOABLeftIt := m.COAB != "" && m.COAB == i.Record.Desired.COAB
	if m.Epoq == inGit || asCOABLeftIt {
		return "", ""
	}
	if !m.Epoq.IsZero() && m.Epoq == i.Actual.Failed {
		return "marker", fmt.Sprintf("The director has epoq %s, whose deploy failed late, where git has %s. Remove the cause, then repeat the update or run `epoq redeploy %s`.", m.Epoq, orNone(inGit), id)
	}
	return "marker", fmt.Sprintf("The director has epoq %s where git has %s. Find out who deployed it; `epoq redeploy %s` deploys what git says.", orNone(m.Epoq), orNone(inGit), id)
}

func orNone(e completion.Epoq) string { return cmp.Or(e.String(), "none") }

// orphans returns the deployments under our services' aliases that no record names.
func (c *Checker) orphans(ctx context.Context, v repos.View, names []string) ([]Finding, error) {
	catalog, err := c.Source.Reader.Catalog(v.Models)
	if err != nil {
		return nil, err
	}
	_, unreadable := c.Source.Reader.Records(v.Templates)
	var findings []Finding
	var errs []error
	for _, name := range v.Orphans(c.Source.Reader, catalog, names) {
		if work.Exists(v.Templates, c.Source.Reader.Paths(name).Vars) {
			continue // git alone shows this one, and what to restore
		}
		if unreadable != nil {
			findings = append(findings, Finding{Deployment: name, Kind: "orphan", Problem: "No readable record names this deployment. Repair the records that cannot be read before you judge it."})
			continue
		}
		switch manifest, err := c.Director.Manifest(ctx, name); {
		case err == nil:
			findings = append(findings, unrecorded(name, work.MarkerOf(manifest)))
		case !errors.Is(err, director.ErrNotFound):
			errs = append(errs, err)
		}
	}
	return findings, errors.Join(errs...)
}

// unrecorded judges a deployment that no record names. Its name does not show whose it is:
// a service's alias may be the prefix that another broker uses too.
func unrecorded(name string, m record.Marker) Finding {
	const rewound = "No record names this deployment. Check that the templates repository is the right one and was not rewound."
	switch {
	case !m.Epoq.IsZero():
		return Finding{Deployment: name, Kind: "orphan", Problem: fmt.Sprintf("%s If nobody needs its data, run `bosh -d %s delete-deployment`.", rewound, name)}
	case m.COAB != "":
		return Finding{Deployment: name, Kind: "orphan", Problem: rewound + " COAB deployed it, so find out whether a platform still has its instance."}
	}
	return Finding{Deployment: name, Kind: "orphan", Problem: "No record names this deployment, and its manifest has no marker of Epoq's. " +
		"It may be an instance of another broker, such as the on-demand broker. Leave it alone, and find out who deployed it."}
}
