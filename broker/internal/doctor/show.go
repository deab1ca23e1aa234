package doctor

import (
	"errors"
	"fmt"
	"slices"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/describe"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/broker/internal/runs"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// Show describes the instance that ref names: by its id, its deployment's name,
// or its own name or a prefix of either, if that fits no other instance.
func (c *Census) Show(ref string) (Detail, error) {
	v := c.view
	line, err := c.named(ref)
	if err != nil {
		return Detail{}, err
	}
	d := Detail{
		Instance: *line, Settings: []describe.Setting{}, Operations: []describe.Operation{}, Children: []*describe.Instance{},
		Bindings: []Binding{}, Runs: []runs.Summary{}, Extensions: []runs.Extension{}, Problems: []string{},
	}
	account, readable := c.accounts[line]
	i := account.Instance()
	if readable {
		d.addAccount(account, v)
	} else if !slices.Contains(c.lost, line) { // that has no file to fix, and its description says what to do
		d.Advice = assess.AdviceOnFile(c.causes[line])
	}
	if line.InstanceID == "" {
		return d, nil
	}
	if parent := c.Line(line.ParentID); parent != nil {
		d.ParentName = parent.Name
	}
	if source := c.Line(line.CopyOf); source != nil {
		d.CopyOfName = source.Name
	}
	for _, r := range c.Rollouts() {
		if r.Service == line.Service {
			d.Rollout = r.PartOf(line.InstanceID)
		}
	}
	childrenErr := c.addChildren(&d)
	bindings, bindingsErr := v.Reader.Bindings(v.Templates, line.InstanceID)
	for _, binding := range bindings {
		d.Bindings = append(d.Bindings, Binding{
			BindingID: binding.BindingID, Created: binding.Created, CredHubRef: binding.CredHubRef, Pending: binding.Pending, User: binding.User, ReadOnly: binding.ReadOnly,
		})
	}
	recent, runsErr := runs.List(v, line.InstanceID)
	for _, run := range recent {
		d.Runs = append(d.Runs, *run.Summary())
		if d.LastBackup == nil && run.Transfer == record.Backup && run.State == completion.Succeeded {
			d.LastBackup = run.Summary()
		}
	}
	if readable {
		extensions, _ := c.extensions(line, runs.ToLastFailure) // runsErr names the same files
		d.Extensions = append(d.Extensions, extensions...)
		d.Findings = c.findingsBeside(d, line)
		d.hideSecrets(i.Record, v.ServiceOf(i.Record))
	}
	actions, actionsErr := v.Reader.Actions(v.Templates, line.InstanceID)
	for _, action := range slices.Backward(actions.List) {
		d.Actions = append(d.Actions, Action{Action: action})
	}
	for _, problem := range fleet.EachError(errors.Join(i.Actual.Unreadable, childrenErr, bindingsErr, runsErr, actionsErr)) {
		d.Problems = append(d.Problems, problem.Error())
	}
	return d, nil
}

func (c *Census) named(ref string) (*describe.Instance, error) {
	line, err := Lookup{}.find(c.Instances, ref)
	if c.Line(ref) == nil && record.ValidID(ref) {
		// The list cannot tell whose a broken record is when a digest names its file.
		if _, unreadable := c.view.Reader.Record(c.view.Templates, ref); unreadable != nil {
			line, err = &describe.Instance{InstanceID: ref, State: describe.Unreadable, Description: unreadable.Error()}, nil
		}
	}
	return line, err
}

// addAccount adds what an instance's record and the pipeline's report tell.
func (d *Detail) addAccount(a assess.Assessment, v fleet.View) {
	i, next := a.Instance(), a.NextStep()
	rec, svc := i.Record, v.ServiceOf(i.Record)
	d.Adopted, d.NestedBroker, d.Advice = i.Adopted, rec.HasNestedBroker(), next.String()
	for _, remedy := range next.Remedies {
		if !remedy.Unhold {
			d.Commands = append(d.Commands, remedy.CommandLine())
		}
	}
	d.Desired, d.Deployed = describe.ValuesOf(rec.Desired, svc), describe.ValuesOf(a.OnDirector(), svc)
	for _, attempt := range a.MayRun() {
		d.Attempts = append(d.Attempts, Attempt{describe.ValuesOf(attempt, svc), describe.Differences(a.OnDirector(), attempt, svc)})
	}
	d.Settings, d.Overrides = describe.Compare(d.Deployed, d.Desired), a.Overrides()
	d.CopiedBackup = rec.CopiedBackup().ID
	d.Operations = describe.Operations(i, v.Now)
	if a.Latest.State == completion.Failed {
		d.Failure = failureOf(a, v.Reader.Paths(rec.Deployment))
	}
}

func failureOf(a assess.Assessment, paths templates.Paths) *Failure {
	i := a.Instance()
	failure, last := &Failure{Cause: a.Latest.Cause, Reason: a.Latest.Description}, i.Record.Last()
	if last.Kind != record.Delete && !i.Record.Hosted() {
		failure.Extent = i.Actual.ExtentOf(last.Epoq)
	}
	if report := i.Actual.Report; report.Epoq == last.Epoq {
		failure.Obstacle, failure.Task, failure.Detail = report.Obstacle, report.Task, completion.WithoutColours(report.Detail)
	}
	if i.Actual.Failed == last.Epoq {
		failure.Manifest = paths.Failure
	}
	return failure
}

// findingsBeside returns an instance's findings, but for those that its advice or its list of unreadable files stands for.
func (c *Census) findingsBeside(d Detail, line *describe.Instance) []Finding {
	account, undeployable := c.accounts[line], c.overrideFindingsOf(line)
	hasService := c.view.ServiceOf(account.Instance().Record) != nil
	conditions := slices.DeleteFunc(account.Conditions(), func(c assess.Condition) bool {
		if c.Kind == assess.Override && len(c.Remedies) > 0 {
			return len(undeployable) > 0 // only rendering shows that its redeploy would be refused
		}
		return d.Advice != "" && d.isAdvisedOn(c.Kind, hasService)
	})
	findings := slices.Concat(undeployable, findingsOf(line, conditions...), c.extensionFindings(line))
	return slices.DeleteFunc(findings, func(f Finding) bool { return f.Kind == assess.BrokenFile })
}

// isAdvisedOn reports whether the instance's next step is what answers a kind of condition.
func (d Detail) isAdvisedOn(kind assess.Kind, hasService bool) bool {
	switch kind {
	case assess.Stuck, assess.Superseded:
		return d.Failed()
	case assess.Approval:
		return true
	case assess.RetiredPlan:
		return d.State == lifecycle.Ready
	}
	if d.Failure == nil || kind != assess.Kind(d.Failure.Obstacle) {
		return false
	}
	// After a deploy, a broken service file or a rewound record comes before an obstacle.
	return d.State == lifecycle.DeleteFailed || hasService && d.Failure.Cause != completion.Superseded
}

// addChildren adds the children that are not deleted, other brokers' included.
func (c *Census) addChildren(d *Detail) error {
	children, _, err := c.view.Children(d.InstanceID) // the list has the unreadable
	if err != nil {
		return fmt.Errorf("reading the children: %w", err)
	}
	for _, child := range children {
		line := c.Line(child.Record.InstanceID)
		if line == nil {
			line = new(describe.Summarise(assess.Assess(assess.Observed{Instance: c.view.WithHealth(child)}, c.view.Now)))
		}
		if line.State != lifecycle.Deleted {
			d.Children = append(d.Children, line)
		}
	}
	slices.SortFunc(d.Children, byUrgency)
	return nil
}

// hideSecrets takes the passwords that a record still has in clear out of the texts
// that other programs wrote, perhaps before those passwords counted as secrets.
func (d *Detail) hideSecrets(rec *record.Record, svc *service.Service) {
	texts := []*string{&d.Description, &d.Advice}
	if d.Failure != nil {
		texts = append(texts, &d.Failure.Reason, &d.Failure.Detail)
	}
	for n := range d.Operations {
		texts = append(texts, &d.Operations[n].Description, &d.Operations[n].Detail)
	}
	for n := range d.Runs {
		texts = append(texts, &d.Runs[n].Description, &d.Runs[n].Cause)
	}
	for n := range d.Extensions {
		texts = append(texts, &d.Extensions[n].Output)
		if failure := d.Extensions[n].LastFailure; failure != nil {
			texts = append(texts, &failure.Description, &failure.Cause)
		}
	}
	for n := range d.Findings {
		f := &d.Findings[n]
		f.Condition = assess.Condition{Kind: f.Kind, Detail: f.String()} // its advice may quote them too
		texts = append(texts, &f.Detail, &f.Output)
	}
	var secrets record.Redaction
	secrets.AddParameter(params.SecretsInGit(rec, svc))
	for _, text := range texts {
		*text = secrets.Apply(*text)
	}
}
