package broker

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/status"
	"github.com/epoq-broker/epoq/templates"
)

// A Finding is something that needs an operator. It quotes no parameter.
type Finding = status.Finding

// Doctor reads git afresh and returns what is wrong there. It changes nothing.
//
// The repositories are not read at one instant, and running brokers are at work
// on them. So a finding counts only if a second look confirms it, and a step that
// is due only if nobody takes it within patience.
func (b *Broker) Doctor(ctx context.Context, patience time.Duration) ([]Finding, error) {
	const between = 500 * time.Millisecond
	c, findings, err := b.diagnose(ctx)
	for until := time.Now().Add(patience); err == nil && len(findings) > 0; {
		var again []Finding
		if c, again, err = b.diagnose(ctx); err != nil {
			break
		}
		findings = confirmed(findings, again)
		if !time.Now().Before(until) || !slices.ContainsFunc(findings, func(f Finding) bool { return f.Kind == status.Unfinished }) {
			break
		}
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case <-time.After(between):
		}
	}
	if err != nil {
		return nil, err
	}
	check := checker{reader: b.reader, templates: c.view.templates, models: c.view.models, coa: b.options.COA}
	if _, err := check.run(); err != nil {
		return nil, err
	}
	return slices.Concat(serviceFindings(check.Errors), b.editedModels(c), findings), nil
}

func confirmed(first, second []Finding) []Finding {
	seen := map[Finding]bool{}
	for _, finding := range first {
		seen[finding] = true
	}
	return slices.DeleteFunc(second, func(finding Finding) bool { return !seen[finding] })
}

// diagnose takes one look at the deployments and their records.
func (b *Broker) diagnose(ctx context.Context) (*census, []Finding, error) {
	c, err := b.freshCensus(ctx)
	if err != nil {
		return nil, nil, err
	}
	findings := b.fleetFindings(c)
	for line, i := range c.instances {
		if finding, due := status.Due(*line, i, c.view.now); due {
			findings = append(findings, finding)
		}
	}
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Deployment, b.Deployment), cmp.Compare(a.InstanceID, b.InstanceID))
	})
	return c, findings, nil
}

func serviceFindings(problems []string) (findings []Finding) {
	for _, problem := range problems {
		findings = append(findings, Finding{Kind: status.BrokenService, Problem: problem})
	}
	return findings
}

// editedModels compares each version that the catalog offers with its frozen model.
func (b *Broker) editedModels(c *census) (findings []Finding) {
	for _, service := range c.catalog.Services {
		var compared []string
		for _, plan := range service.Catalog.Plans {
			values := service.AtVersion(templates.Values{}, plan.Version())
			if slices.Contains(compared, values.Frozen) {
				continue
			}
			compared = append(compared, values.Frozen)
			// A model that cannot be read is one of the checker's errors.
			if edited, _ := b.reader.Edited(c.view.templates, c.view.models, service, values); len(edited) > 0 {
				findings = append(findings, Finding{Kind: status.EditedModel, Problem: fmt.Sprintf(
					"The model %s was edited after %s was frozen, so no instance gets the edits to %s. Raise maintenance_info.version in the service file %s, or revert them.",
					service.Model, values.Frozen, strings.Join(edited, ", "), service.Name)})
			}
		}
	}
	return findings
}

// fleetFindings returns what a census shows to be wrong, but for steps that are due.
func (b *Broker) fleetFindings(c *census) (findings []Finding) {
	judged := make(map[string]bool, len(c.lines))
	for _, line := range c.lines {
		judged[line.Deployment] = true
		i, readable := c.instances[line]
		if readable {
			hasTemplates := isIn(c.view.templates, b.reader.Paths(i.Record.Deployment).Vars)
			findings = append(findings, status.Examine(*line, i, hasTemplates, c.view.now)...)
			if _, err := b.reader.Runs(c.view.templates, line.InstanceID); err != nil {
				findings = append(findings, line.Finding(status.BrokenFile, status.CannotRead(err.Error())))
			}
			continue
		}
		findings = append(findings, line.Finding(status.BrokenFile, status.CannotRead(line.Description)))
		for _, service := range c.catalog.Services {
			if line.InstanceID != "" {
				judged[service.DeploymentName(line.InstanceID)] = true
			}
		}
	}
	_, unreadable := b.reader.Rollouts(c.view.templates)
	for _, err := range eachError(unreadable) {
		findings = append(findings, Finding{Kind: status.BrokenFile, Problem: status.CannotRead(err.Error())})
	}
	return append(findings, b.strays(c, judged)...)
}

// strays judges the deployments under our services' aliases that are no instance of ours.
func (b *Broker) strays(c *census, judged map[string]bool) (findings []Finding) {
	// Snapshots are in memory, so a listing fails only if the root is no directory.
	inTemplates, _ := b.reader.Deployments(c.view.templates)
	inSecrets, _ := b.reader.Deployments(c.view.secrets)
	names := slices.DeleteFunc(slices.Concat(inTemplates, inSecrets), func(name string) bool { return judged[name] || ownerOf(c.catalog, name) == nil })
	if len(names) == 0 {
		return nil
	}
	// Another broker's service may have the same alias.
	recorded := b.reader.Recorded(c.view.templates)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if kind, problem := b.stray(c.view, name); kind != "" && !recorded[name] {
			findings = append(findings, Finding{Deployment: name, Kind: kind, Problem: problem})
		}
	}
	return findings
}

func (b *Broker) stray(v view, name string) (kind, problem string) {
	paths := b.reader.Paths(name)
	if isIn(v.templates, paths.Vars) {
		if vars, err := b.reader.COABVars(v.templates, name); vars != nil || err != nil {
			return "", "" // COAB made it, for a service that is not ours
		}
		return status.Orphan, "It has templates and no record, so the broker says that it does not exist. Restore its record under .epoq/instances from git's history."
	}
	switch {
	case isIn(v.templates, paths.Template), isIn(v.models, paths.Template): // an operator's own deployment
	case isIn(v.secrets, paths.Enable):
		return status.NoTemplates, "It is enabled, but has neither templates nor a record. " + status.BreaksCOA +
			" Restore them from git's history, or if nobody needs it remove " + paths.Enable + " from the secrets repository."
	case isIn(v.secrets, paths.Manifest) && b.options.COA:
		return status.Approval, status.AwaitsApproval
	case isIn(v.secrets, paths.Manifest):
		return status.Orphan, "The secrets repository has its manifest, and no record names it. Check that the templates repository is the right one and was not rewound. If the deployment is gone, remove " + paths.Dir + "."
	}
	return "", ""
}

func isIn(repository fs.FS, path string) bool {
	_, err := fs.Lstat(repository, path)
	return err == nil
}
