package doctor

import (
	"fmt"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/describe"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/runs"
)

// extensions judges the errands of an instance that can be read.
func (c *Census) extensions(line *describe.Instance, depth runs.Depth) ([]runs.Extension, error) {
	i := c.accounts[line].Instance()
	return runs.Watch(c.view, i, c.catalog.ByID(i.Record.ServiceID), depth)
}

func (c *Census) extensionFindings(line *describe.Instance) (findings []Finding) {
	extensions, unreadable := c.extensions(line, runs.ToLastSuccess)
	for _, err := range fleet.EachError(unreadable) {
		findings = append(findings, findingOf(line, assess.BrokenFile, cannotRead(err)))
	}
	for _, e := range extensions {
		if finding, found := findingAbout(e, line); found {
			findings = append(findings, finding)
		}
	}
	return findings
}

// findingAbout returns the finding about an extension that is failing or overdue.
func findingAbout(e runs.Extension, line *describe.Instance) (_ Finding, found bool) {
	stamp := func(t time.Time) string { return t.UTC().Format(time.RFC3339) }
	success := "It has no success on record"
	if e.LastSuccess != nil {
		success = "Its last success was at " + stamp(e.LastSuccess.Finished)
	}
	again := fmt.Sprintf("Run `epoq action run %s %s --wait`", line.InstanceID, e.Name)
	switch { // either would refuse a run
	case e.Active != nil:
		again = fmt.Sprintf("The run %s is %s: see that the pipeline finishes it", e.Active.ID, e.Active.State)
	case line.InProgress():
		again += " once it is no longer " + string(line.State)
	}
	switch e.Health {
	case runs.Failing:
		finding := findingOf(line, assess.RunFailed, fmt.Sprintf("The latest run of %s, %s, ended at %s. %s. %s. Fix the cause. %s.",
			e.Name, e.LastFailure.ID, stamp(e.LastFailure.Finished), strings.TrimSuffix(e.LastFailure.Description, "."), success, again))
		finding.Output = e.Output
		return finding, true
	case runs.Overdue:
		return findingOf(line, assess.RunOverdue, fmt.Sprintf("A successful run of %s is overdue. %s. %s. Check that a broker which is not read-only was up at its ticks.", e.Name, success, again)), true
	}
	return Finding{}, false
}

// countExtensions counts instances by service, extension and health. Only service files give the labels.
func (c *Census) countExtensions() map[[3]string]int {
	counts := map[[3]string]int{}
	for _, svc := range c.catalog.Services {
		for _, e := range svc.Extensions {
			for _, health := range runs.Healths() {
				if e.IsWatched() {
					counts[[3]string{svc.Name, e.Name(), string(health)}] = 0
				}
			}
		}
	}
	for _, line := range c.Instances {
		i, readable := c.instance(line)
		if !readable {
			for labels := range counts {
				if labels[2] == string(runs.Unknown) && (line.Service == "" || line.Service == labels[0]) {
					counts[labels]++
				}
			}
			continue
		}
		if svc := c.catalog.ByID(i.Record.ServiceID); svc != nil && len(svc.Extensions) > 0 {
			extensions, _ := c.extensions(line, runs.ToLastSuccess) // what cannot be read is Unknown
			for _, e := range extensions {
				counts[[3]string{svc.Name, e.Name, string(e.Health)}]++
			}
		}
	}
	return counts
}
