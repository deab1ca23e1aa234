package doctor

import (
	"github.com/epoq-broker/epoq/broker/internal/assess"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/runs"
	"github.com/epoq-broker/epoq/broker/internal/status"
)

// extensions judges the errands of an instance that can be read.
func (c *census) extensions(line *status.Instance, depth runs.Depth) ([]status.Extension, error) {
	i := c.accounts[line].Instance()
	return runs.Watch(c.view, i, c.catalog.ByID(i.Record.ServiceID), depth)
}

func (c *census) extensionFindings(line *status.Instance) (findings []status.Finding) {
	extensions, unreadable := c.extensions(line, runs.ToLastSuccess)
	for _, err := range fleet.EachError(unreadable) {
		findings = append(findings, line.Finding(assess.BrokenFile, status.CannotRead(err.Error())))
	}
	for _, e := range extensions {
		if finding, found := e.Finding(*line); found {
			findings = append(findings, finding)
		}
	}
	return findings
}

// countExtensions counts instances by service, extension and health. Only service files give the labels.
func (c *census) countExtensions() map[[3]string]int {
	counts := map[[3]string]int{}
	for _, svc := range c.catalog.Services {
		for _, e := range svc.Extensions {
			for _, health := range status.Healths() {
				if e.Proxy == nil {
					counts[[3]string{svc.Name, e.Name(), string(health)}] = 0
				}
			}
		}
	}
	for _, line := range c.lines {
		i, readable := c.instance(line)
		if !readable {
			for labels := range counts {
				if labels[2] == string(status.Unknown) && (line.Service == "" || line.Service == labels[0]) {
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
