package doctor

import (
	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
)

// Counts are what the metrics tell of a census.
type Counts struct {
	// Findings has each known kind, and no other: a report may be any program's.
	Findings map[assess.Kind]int
	// Extensions counts instances by service, extension and health.
	Extensions map[[3]string]int
	// Health counts instances by service and state of health.
	Health map[[2]string]int
}

// Count takes a census of a view.
func Count(v fleet.View) (Counts, error) {
	c, err := Doctor{}.TakeCensus(v, nil)
	if err != nil {
		return Counts{}, err
	}
	findings := map[assess.Kind]int{}
	for _, kind := range assess.Kinds() {
		findings[kind] = 0
	}
	for _, finding := range c.Findings() {
		if _, known := findings[finding.Kind]; known {
			findings[finding.Kind]++
		}
	}
	health := map[[2]string]int{}
	for _, line := range c.Instances {
		if line.Health.State != "" {
			health[[2]string{line.Service, string(line.Health.State)}]++
		}
	}
	return Counts{findings, c.countExtensions(), health}, nil
}
