package checks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// manifestReaders is how many manifests Compare asks the director for at once.
const manifestReaders = 8

// Compare reads git afresh and returns where the director differs from it,
// ordered by deployment. It changes nothing. Work in flight and retained
// deployments are no findings. The list is valid even when the error names
// instances that could not be compared.
func (c *Checker) Compare(ctx context.Context) ([]assess.Finding, error) {
	findings := []assess.Finding{}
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
	findings = append(findings, about("", "", directorClock(info, c.Source.Now()))...)
	scopes, err := c.Director.Scopes(ctx)
	if err != nil {
		return findings, err
	}
	findings = append(findings, about("", "", uploadScope(info, scopes))...)
	names, err := c.Director.Deployments(ctx)
	if errors.As(err, new(*director.ScopeError)) {
		return append(findings, about("", "", scopeCondition(err))...), nil
	} else if err != nil {
		return findings, err
	}
	records, recordsErr := c.Source.Records(before)
	found, errs := make([][]assess.Finding, len(records)), make([]error, len(records))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(manifestReaders)
	for n, rec := range records {
		group.Go(func() error {
			conditions, err := c.compare(groupCtx, before, rec, info.UUID)
			if errors.As(err, new(*director.ScopeError)) {
				conditions, err = []assess.Condition{scopeCondition(err)}, nil
			}
			found[n], errs[n] = about(rec.Deployment, rec.InstanceID, conditions...), err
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
	findings = slices.Concat(findings, orphans, c.elsewhere(after, names, info.UUID))
	slices.SortStableFunc(findings, func(a, b assess.Finding) int { return cmp.Compare(a.Deployment, b.Deployment) })
	return findings, errors.Join(append(errs, recordsErr, err)...)
}

// about returns a finding for each of some conditions that is not zero.
func about(deployment, id string, conditions ...assess.Condition) (findings []assess.Finding) {
	for _, c := range conditions {
		if c.Kind != "" {
			findings = append(findings, assess.Finding{Deployment: deployment, InstanceID: id, Condition: c})
		}
	}
	return findings
}

func scopeCondition(err error) assess.Condition {
	return assess.Condition{Kind: assess.Kind(completion.MissingScope), Detail: LacksScope(err).Detail}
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

// orphans returns the deployments under our services' aliases that no record names.
func (c *Checker) orphans(ctx context.Context, v repos.View, names []string) ([]assess.Finding, error) {
	catalog, err := c.Source.Reader.Catalog(v.Models)
	if err != nil {
		return nil, err
	}
	_, unreadable := c.Source.Reader.Records(v.Templates)
	var findings []assess.Finding
	var errs []error
	for _, name := range v.Orphans(c.Source.Reader, catalog, names) {
		if work.Exists(v.Templates, c.Source.Reader.Paths(name).Vars) {
			continue // git alone shows this one, and what to restore
		}
		if unreadable != nil {
			findings = append(findings, about(name, "", orphan("No readable record names this deployment. Repair the records that cannot be read before you judge it."))...)
			continue
		}
		switch manifest, err := c.Director.Manifest(ctx, name); {
		case err == nil:
			findings = append(findings, about(name, "", unrecorded(name, work.MarkerOf(manifest)))...)
		case !errors.Is(err, director.ErrNotFound):
			errs = append(errs, err)
		}
	}
	lost, err := c.lostAdoptions(ctx, v, catalog, names)
	return append(findings, lost...), errors.Join(append(errs, err)...)
}

// unrecorded judges a deployment that no record names. Its name does not show whose it is:
// a service's alias may be the prefix that another broker uses too.
func unrecorded(name string, m record.Marker) assess.Condition {
	const rewound = "No record names this deployment. Check that the templates repository is the right one and was not rewound."
	switch {
	case !m.Epoq.IsZero():
		return orphan(rewound + deleteByHand(name))
	case m.COAB != "":
		return orphan(rewound + " COAB deployed it, so find out whether a platform still has its instance.")
	}
	return orphan("No record names this deployment, and its manifest has no marker of Epoq's. " +
		"It may be an instance of another broker, such as the on-demand broker. Leave it alone, and find out who deployed it: `epoq adopt` can take it over.")
}

func orphan(detail string) assess.Condition {
	return assess.Condition{Kind: assess.Orphan, Detail: detail}
}

func deleteByHand(deployment string) string {
	return fmt.Sprintf(" If nobody needs its data, run `bosh -d %s delete-deployment`.", deployment)
}
