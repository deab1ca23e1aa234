package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/templates"
)

// A Finding is one difference between git and the director.
type Finding struct {
	Deployment string `json:"deployment_name"`
	// InstanceID is empty for a deployment with no record.
	InstanceID string `json:"instance_id"`
	// Kind is "orphan", "missing", "marker" or "foreign".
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
func (p *Pipeline) Compare(ctx context.Context) ([]Finding, error) {
	findings := []Finding{}
	if p.director == nil {
		return findings, errNoDirector
	}
	before, err := p.read(ctx, time.Now())
	if err != nil {
		return findings, err
	}
	names, err := p.director.Deployments(ctx)
	if err != nil {
		return findings, err
	}
	slices.Sort(names)
	records, recordsErr := p.reader.Records(before.templates)
	found, errs := make([]Finding, len(records)), make([]error, len(records))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(manifestReaders)
	for n, record := range records {
		group.Go(func() error {
			_, listed := slices.BinarySearch(names, record.Deployment)
			if found[n], errs[n] = p.compare(groupCtx, before, record, listed); errors.Is(errs[n], director.ErrUnavailable) {
				return errs[n]
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return findings, err
	}

	// What has changed in git while the director was read was in flight after all.
	after, err := p.read(ctx, time.Now())
	if err != nil {
		return findings, err
	}
	for n, finding := range found {
		if finding.Kind != "" && p.unchanged(before, after, records[n]) {
			findings = append(findings, finding)
		}
	}
	orphans, err := p.orphans(after, names)
	findings = append(findings, orphans...)
	slices.SortFunc(findings, func(a, b Finding) int { return cmp.Compare(a.Deployment, b.Deployment) })
	return findings, errors.Join(append(errs, recordsErr, err)...)
}

func (p *Pipeline) unchanged(before, after view, record *templates.Record) bool {
	paths := p.reader.Paths(record.Deployment)
	now, err := p.reader.Record(after.templates, record.InstanceID)
	return err == nil && now != nil && now.Last().Epoq == record.Last().Epoq && now.Deletion.Cleared == record.Deletion.Cleared &&
		idOf(before.secrets, paths.Report) == idOf(after.secrets, paths.Report) && idOf(before.secrets, paths.Dir) == idOf(after.secrets, paths.Dir)
}

// compare returns the finding about one instance, which has no Kind if all is well.
func (p *Pipeline) compare(ctx context.Context, v view, record *templates.Record, listed bool) (Finding, error) {
	if record.Hosted() {
		return Finding{}, nil
	}
	i, err := p.instanceOf(v, record)
	if err != nil || i.inFlight(time.Now()) {
		return Finding{}, err
	}
	var deployed []byte
	if listed {
		deployed, err = p.director.Manifest(ctx, record.Deployment)
		if listed = err == nil; err != nil && !errors.Is(err, director.ErrNotFound) {
			return Finding{}, err
		}
	}
	kind, problem := i.difference(listed, deployed)
	return Finding{record.Deployment, record.InstanceID, kind, problem}, nil
}

// inFlight reports whether git and the director may differ with nothing amiss.
func (i instance) inFlight(now time.Time) bool {
	last, report := i.record.Last(), i.actual.Report
	switch {
	case report.State == completion.InProgress:
		return true
	case last.Kind != templates.Delete:
		return last.Outcome == "" && i.pending(now) != goal{}
	case last.Outcome == "":
		return !now.After(last.Deadline)
	}
	// Retained, or waiting for a pipeline.
	return last.Outcome == completion.Succeeded && i.record.Deletion.Gone.IsZero() && report.Epoq != last.Epoq
}

// difference judges an instance at rest by what the director has of it.
func (i instance) difference(exists bool, deployed []byte) (kind, problem string) {
	last, report, name := i.record.Last(), i.actual.Report, i.record.Deployment
	deleted := last.Kind == templates.Delete && (last.Outcome == completion.Succeeded || report.Says(last.Epoq, completion.Succeeded))
	everDeployed := i.actual.HasManifest || !i.record.Deployed.Epoq.IsZero()
	m := markerOf(deployed)
	switch {
	case !exists && (deleted || !everDeployed):
		return "", ""
	case !exists:
		return "missing", fmt.Sprintf("Git says that it is deployed, but the director has no such deployment. Check that this is the right director. `epoq redeploy %s` makes it anew, with empty disks.", i.record.InstanceID)
	case len(deployed) > 0 && m.foreign(i.record) != "":
		return "foreign", "The director has a deployment of this name, but " + m.foreign(i.record) + ", so the pipeline will neither change nor delete it. Check that this is the right director, and find out who deployed it."
	case m.epoq.Supersedes(last.Epoq):
		return "marker", fmt.Sprintf("The director has epoq %s, and the record knows nothing after %s. The templates repository may have been rewound: restore its lost commits.", m.epoq, last.Epoq)
	case deleted && report.Says(last.Epoq, completion.Failed):
		return "orphan", "The instance is deleted, but the pipeline keeps failing to delete its deployment. Remove the cause: " + summary(report, i.record)
	case deleted:
		return "orphan", fmt.Sprintf("The instance is deleted, but the director still has its deployment. If nobody needs its data, run `bosh -d %s delete-deployment`.", name)
	case !everDeployed, m.epoq == i.actual.Deployed:
		return "", ""
	case !m.epoq.IsZero() && m.epoq == i.actual.Failed:
		return "marker", fmt.Sprintf("The director has epoq %s, whose deploy failed late, where git has %s. Remove the cause, then repeat the update or run `epoq redeploy %s`.", m.epoq, orNone(i.actual.Deployed), i.record.InstanceID)
	}
	return "marker", fmt.Sprintf("The director has epoq %s where git has %s. Find out who deployed it; `epoq redeploy %s` deploys what git says.", orNone(m.epoq), orNone(i.actual.Deployed), i.record.InstanceID)
}

func orNone(e completion.Epoq) string { return cmp.Or(e.String(), "none") }

// orphans returns the deployments under our services' aliases that no record names.
func (p *Pipeline) orphans(v view, names []string) ([]Finding, error) {
	catalog, err := p.reader.Catalog(v.models)
	if err != nil {
		return nil, err
	}
	// Another broker's service may have the same alias, so all records count.
	records, unreadable := templates.NewReader("", nil).Records(v.templates)
	recorded := map[string]bool{}
	for _, record := range records {
		recorded[record.Deployment] = true
	}
	var findings []Finding
	for _, name := range names {
		ours := slices.ContainsFunc(catalog.Services, func(s *templates.Service) bool { return s.Model != "" && strings.HasPrefix(name, s.Prefix()) })
		// An instance that came from COAB has its templates, and no record until its first change.
		if !ours || recorded[name] || idOf(v.templates, p.reader.Paths(name).Vars) != (contentID{}) {
			continue
		}
		problem := fmt.Sprintf("No record names this deployment. Check that the templates repository is the right one and was not rewound. If nobody needs its data, run `bosh -d %s delete-deployment`.", name)
		if unreadable != nil {
			problem = "No readable record names this deployment. Repair the records that cannot be read before you judge it."
		}
		findings = append(findings, Finding{Deployment: name, Kind: "orphan", Problem: problem})
	}
	return findings, nil
}
