package broker

import (
	"context"

	"github.com/go-chi/chi/v5"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/templates"
)

// extensionRoutes adds the routes of extensions to the authenticated group.
func (b *Broker) extensionRoutes(chi.Router) {}

// runSchedules starts scheduled runs and records the outcomes of runs, until ctx ends.
func (b *Broker) runSchedules(context.Context) {}

// excludeRuns refuses an operation that is about to begin on i while a run is
// under way, or adds to edits what ends that run.
func (b *Broker) excludeRuns(view, lifecycle.Instance, templates.Kind, *templates.Edits) error {
	return nil
}
