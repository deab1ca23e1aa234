package checks

import (
	"fmt"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/templates/repos"
)

// elsewhere returns those of the director's deployments whose instance is on another director. uuid is this one's.
func (c *Checker) elsewhere(v repos.View, names []string, uuid string) (findings []assess.Finding) {
	has := map[string]bool{}
	for _, name := range names {
		has[name] = true
	}
	records, _ := c.Source.Reader.Records(v.Templates) // Compare names those that cannot be read
	for _, rec := range records {
		if c.Source.Has(rec) || !has[rec.Deployment] {
			continue
		}
		// If its report names this director, it is the instance's own, and the configuration is at fault.
		if actual, err := c.Source.Reader.ActualOf(v.Secrets, rec); err == nil && actual.Report.Director == uuid {
			continue
		}
		findings = append(findings, about(rec.Deployment, rec.InstanceID, assess.Condition{Kind: assess.Foreign, Detail: fmt.Sprintf(
			"It has a deployment of this name, and the instance is on the director %s. Epoq leaves this one alone. Check the directors' addresses, and find out which of the two has the data.", rec.DirectorName())})...)
	}
	return findings
}
