package doctor

import (
	"errors"
	"fmt"
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/assess"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/broker/internal/runs"
	"github.com/epoq-broker/epoq/broker/internal/status"
	"github.com/epoq-broker/epoq/templates/record"
)

func (c *census) detail(ref string) (status.Detail, error) {
	v := c.view
	line, err := status.Find(c.lines, ref)
	if errors.Is(err, status.ErrNotFound) && record.ValidID(ref) {
		// The list cannot tell whose a broken record is when a digest names its file.
		if _, unreadable := v.Reader.Record(v.Templates, ref); unreadable != nil {
			line, err = &status.Instance{InstanceID: ref, State: status.Unreadable, Description: unreadable.Error()}, nil
		}
	}
	if err != nil {
		return status.Detail{}, err
	}
	i, readable := c.instance(line)
	d := status.Outline(*line)
	if slices.Contains(c.lost, line) {
		d.Advice = "" // it has no file to mend, and its description says what to do
	} else if readable {
		d = status.Describe(*line, c.accounts[line], v.ServiceOf(i.Record), v.Reader.Paths(i.Record.Deployment), v.Now)
	}
	if line.InstanceID == "" {
		return d, nil
	}
	if parent, err := status.Find(c.lines, line.ParentID); err == nil && parent.InstanceID == line.ParentID {
		d.ParentName = parent.Name
	}
	for _, r := range c.rollouts() {
		if r.Service == line.Service {
			d.Rollout = r.PartOf(line.InstanceID)
		}
	}
	childrenErr := c.addChildren(&d)
	bindings, bindingsErr := v.Reader.Bindings(v.Templates, line.InstanceID)
	for _, binding := range bindings {
		d.Bindings = append(d.Bindings, status.Binding{BindingID: binding.BindingID, Created: binding.Created, CredHubRef: binding.CredHubRef, Pending: binding.Pending})
	}
	recent, runsErr := runs.List(v, line.InstanceID)
	for _, run := range recent {
		d.Runs = append(d.Runs, *run.Status())
	}
	if readable {
		extensions, _ := c.extensions(line, runs.ToLastFailure) // runsErr names the same files
		d.Extensions = append(d.Extensions, extensions...)
		d.Findings = c.findingsBeside(d.Advice, line)
		d.HideSecrets(i.Record, v.ServiceOf(i.Record))
	}
	actions, actionsErr := v.Reader.Actions(v.Templates, line.InstanceID)
	for _, action := range slices.Backward(actions.List) {
		d.Actions = append(d.Actions, status.Action{Action: action})
	}
	for _, problem := range fleet.EachError(errors.Join(i.Actual.Unreadable, childrenErr, bindingsErr, runsErr, actionsErr)) {
		d.Problems = append(d.Problems, problem.Error())
	}
	return d, nil
}

// findingsBeside returns an instance's findings, but for those that its advice or its list of unreadable files stands for.
func (c *census) findingsBeside(advice string, line *status.Instance) []status.Finding {
	account, undeployable := c.accounts[line], c.overrideFindingsOf(line)
	conditions := slices.DeleteFunc(account.Conditions(), func(c assess.Condition) bool {
		if c.Kind == assess.Override && len(c.Remedies) > 0 {
			return len(undeployable) > 0 // only rendering shows that its redeploy would be refused
		}
		return advice != "" && c.Advice.String() == advice
	})
	findings := slices.Concat(undeployable, line.Findings(conditions...), c.extensionFindings(line))
	return slices.DeleteFunc(findings, func(f status.Finding) bool { return f.Kind == assess.BrokenFile })
}

// addChildren adds the children that are not deleted, other brokers' included.
func (c *census) addChildren(d *status.Detail) error {
	children, _, err := c.view.Children(d.InstanceID) // the list has the unreadable
	if err != nil {
		return fmt.Errorf("reading the children: %w", err)
	}
	for _, child := range children {
		line, err := status.Find(c.lines, child.Record.InstanceID)
		if err != nil || line.InstanceID != child.Record.InstanceID {
			line = new(status.Summarise(assess.Assess(assess.Observed{Instance: child}, c.view.Now)))
		}
		if line.State != lifecycle.Deleted {
			d.Children = append(d.Children, line)
		}
	}
	status.Sort(d.Children)
	return nil
}
