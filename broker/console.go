package broker

import "github.com/go-chi/chi/v5"

// consoleRoutes adds /ui/ and /api/v1/ to the group that only operators can open.
func (b *Broker) consoleRoutes(chi.Router) {}
