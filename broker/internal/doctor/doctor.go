package doctor

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/background"
	"github.com/epoq-broker/epoq/broker/internal/check"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// Examine reads git afresh and returns what is wrong there. It changes nothing.
//
// The repositories are not read at one instant, and running brokers are at work
// on them. So a finding counts only if a second look confirms it, and a step that
// is due only if nobody takes it within patience.
func (d Doctor) Examine(ctx context.Context, patience time.Duration) ([]Finding, error) {
	const between = 500 * time.Millisecond
	c, findings, err := d.look(ctx)
	for until := time.Now().Add(patience); err == nil && len(findings) > 0; {
		var again []Finding
		if c, again, err = d.look(ctx); err != nil {
			break
		}
		findings = confirmed(findings, again)
		if !time.Now().Before(until) || !slices.ContainsFunc(findings, func(f Finding) bool { return f.Kind == assess.Unfinished }) {
			break
		}
		background.Sleep(ctx, between)
		err = ctx.Err()
	}
	if err != nil {
		return nil, err
	}
	broken, err := check.Errors(c.view)
	if err != nil {
		return nil, err
	}
	return slices.Concat(serviceFindings(broken), c.editedModels(), findings, c.overrideFindings()), nil
}

func confirmed(first, second []Finding) []Finding {
	seen := map[findingKey]bool{}
	for _, finding := range first {
		seen[keyOf(finding)] = true
	}
	return slices.DeleteFunc(second, func(finding Finding) bool { return !seen[keyOf(finding)] })
}

// look takes one look at the deployments and their records.
func (d Doctor) look(ctx context.Context) (*Census, []Finding, error) {
	c, err := d.freshCensus(ctx)
	if err != nil {
		return nil, nil, err
	}
	findings := c.findings()
	for line, account := range c.accounts {
		if step, due := account.DueStep(); due {
			findings = append(findings, findingsOf(line, step)...)
		}
	}
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Deployment, b.Deployment), cmp.Compare(a.InstanceID, b.InstanceID))
	})
	return c, findings, nil
}

// Findings returns what one look at memory shows, with no model rendered.
func (c *Census) Findings() []Finding {
	var problems []string
	for _, err := range c.catalog.Problems {
		problems = append(problems, strings.Split(err.Error(), "\n")...)
	}
	return slices.Concat(serviceFindings(problems), c.editedModels(), c.findings())
}

func serviceFindings(problems []string) (findings []Finding) {
	for _, problem := range problems {
		findings = append(findings, generalFinding(assess.BrokenService, problem))
	}
	return findings
}

// editedModels compares each version that the catalog offers with its frozen model.
func (c *Census) editedModels() (findings []Finding) {
	for _, svc := range c.catalog.Services {
		var compared []string
		for _, plan := range svc.Catalog.Plans {
			values := svc.AtVersion(record.Values{}, plan.Version())
			if slices.Contains(compared, values.Frozen) {
				continue
			}
			compared = append(compared, values.Frozen)
			// A model that cannot be read is one of the checker's errors.
			if edited, _ := c.view.Reader.Edited(c.view.Templates, c.view.Models, svc, values); len(edited) > 0 {
				findings = append(findings, generalFinding(assess.EditedModel, fmt.Sprintf(
					"The model %s was edited after %s was frozen, so no instance gets the edits to %s. Raise maintenance_info.version in the service file %s, or revert them.",
					svc.Model, values.Frozen, strings.Join(edited, ", "), svc.Name)))
			}
		}
	}
	return findings
}

// findings returns what a census shows to be wrong, but for steps that are due.
func (c *Census) findings() (findings []Finding) {
	for _, line := range c.Instances {
		if account, readable := c.accounts[line]; readable {
			findings = append(findings, findingsOf(line, account.Conditions()...)...)
			findings = append(findings, c.extensionFindings(line)...)
		} else if slices.Contains(c.lost, line) {
			findings = append(findings, findingOf(line, assess.Restore, "A broker has seen that "+line.Description+"."))
		} else {
			findings = append(findings, findingOf(line, assess.BrokenFile, cannotRead(c.causes[line])))
		}
	}
	_, unreadable := c.view.Reader.Rollouts(c.view.Templates)
	for _, err := range fleet.EachError(unreadable) {
		findings = append(findings, generalFinding(assess.BrokenFile, cannotRead(err)))
	}
	for _, problem := range check.UnclaimedOverrides(c.view) {
		findings = append(findings, generalFinding(assess.Override, problem+"."))
	}
	return append(findings, c.strays()...)
}

// modelErrors has, for each frozen model and plan that was tried, why it cannot be read.
type modelErrors map[[2]string]error

// of tries the frozen models that an instance runs with. The checker tries only those on offer.
func (tried modelErrors) of(v fleet.View, i lifecycle.Instance, svc *service.Service) error {
	state := i.State(v.Now)
	serves := state == lifecycle.Ready || state == lifecycle.UpdateFailed
	if svc == nil || i.Record.Hosted() || !serves {
		return nil
	}
	for _, values := range i.InForce(v.Now) {
		key := [2]string{values.Frozen, values.PlanID}
		if _, known := tried[key]; !known && values.Frozen != "" {
			values.Overrides = nil
			_, tried[key] = v.Reader.Model(v.Templates, v.Models, svc, values)
		}
		if tried[key] != nil {
			return tried[key]
		}
	}
	return nil
}

// strays judges the deployments under our services' aliases, or the on-demand broker's, that are no instance of ours.
func (c *Census) strays() (findings []Finding) {
	v := c.view
	// Snapshots are in memory, so a listing fails only if the root is no directory.
	inTemplates, _ := v.Reader.Deployments(v.Templates)
	inSecrets, _ := v.Reader.Deployments(v.Secrets)
	names := slices.DeleteFunc(slices.Concat(inTemplates, inSecrets), func(name string) bool { return c.deployments[name] })
	for _, name := range slices.Concat(v.Orphans(v.Reader, c.catalog, names), v.Unadopted(v.Reader, c.catalog, names)) {
		if kind, problem := stray(v, name); kind != "" {
			findings = append(findings, newFinding(name, "", kind, problem))
		}
	}
	return findings
}

func stray(v fleet.View, name string) (kind assess.Kind, problem string) {
	paths := v.Reader.Paths(name)
	if isIn(v.Templates, paths.Vars) {
		return assess.Orphan, "It has templates and no record, so the broker says that it does not exist. Restore its record under .epoq/instances from git's history."
	}
	switch {
	case isIn(v.Templates, paths.Template), isIn(v.Models, paths.Template): // an operator's own deployment
	case isIn(v.Secrets, paths.Enable):
		return assess.NoTemplates, "It is enabled, but has neither templates nor a record. " + assess.BreaksCOA +
			" Restore them from git's history, or if nobody needs it remove " + paths.Enable + " from the secrets repository."
	case isIn(v.Secrets, paths.Manifest) && v.Deployer().DeletesOnApproval():
		return assess.Approval, assess.AwaitsApproval
	case isIn(v.Secrets, paths.Manifest):
		return assess.Orphan, "The secrets repository has its manifest, and no record names it. Check that the templates repository is the right one and was not rewound. If the deployment is gone, remove " + paths.Dir + "."
	}
	return "", ""
}

func isIn(repository fs.FS, path string) bool {
	_, err := fs.Lstat(repository, path)
	return err == nil
}
