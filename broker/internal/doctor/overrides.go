package doctor

import (
	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/check"
	"github.com/epoq-broker/epoq/broker/internal/describe"
	"github.com/epoq-broker/epoq/broker/lifecycle"
)

// overrideFindings are those that take too long for each look at memory: they read or render an instance's files.
func (c *Census) overrideFindings() (findings []Finding) {
	for _, line := range c.Instances {
		findings = append(findings, c.overrideFindingsOf(line)...)
	}
	return findings
}

func (c *Census) overrideFindingsOf(line *describe.Instance) (findings []Finding) {
	v := c.view
	i, readable := c.instance(line)
	if !readable || i.Record.Hosted() {
		return nil
	}
	if err := v.Reader.CheckUntouched(v.Templates, i.Record); err != nil {
		findings = append(findings, findingOf(line, assess.Override, err.Error()+". Until then it can be deleted but not deployed."))
	}
	if svc := v.ServiceOf(i.Record); svc != nil && len(i.Overrides) > 0 && line.State != lifecycle.Deleted {
		if err := check.OverridesRender(v, i, svc); err != nil {
			findings = append(findings, findingOf(line, assess.Override, i.Record.Redact(err.Error())+". Until that is fixed, it can be deleted but not deployed."))
		}
	}
	return findings
}
