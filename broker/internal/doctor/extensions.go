package doctor

import (
	"slices"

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
		if e.Health == runs.Failing || e.Health == runs.Overdue {
			finding := findingsOf(line, c.accounts[line].LacksRun(c.watched(line, e)))[0]
			finding.Output = e.Output
			findings = append(findings, finding)
		}
	}
	return findings
}

// KindsOf returns those of one instance's findings, each once. It judges no other instance.
func (c *Census) KindsOf(id string) (kinds []assess.Kind) {
	line := c.Line(id)
	account, readable := c.accounts[line]
	if !readable {
		return nil
	}
	for _, f := range append(findingsOf(line, account.Conditions()...), c.extensionFindings(line)...) {
		if !slices.Contains(kinds, f.Kind) {
			kinds = append(kinds, f.Kind)
		}
	}
	return kinds
}

// watched returns what an assessment needs to know of an extension.
func (c *Census) watched(line *describe.Instance, e runs.Extension) assess.WatchedRun {
	runOf := func(run *runs.Summary) *assess.Run {
		return &assess.Run{ID: run.ID, State: run.State, Description: run.Description, Finished: run.Finished}
	}
	rec := c.accounts[line].Instance().Record
	w := assess.WatchedRun{Extension: e.Name, Transfer: c.catalog.ByID(rec.ServiceID).Extension(e.Name).Transfer}
	w.Refused = c.view.RefuseRun(rec, w.Transfer) != nil
	if e.LastSuccess != nil {
		w.LastSuccess = e.LastSuccess.Finished
	}
	if e.Health == runs.Failing {
		w.Failure = runOf(e.LastFailure)
	}
	if e.Active != nil {
		w.Active = runOf(e.Active)
	}
	return w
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
