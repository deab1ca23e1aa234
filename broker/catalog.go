package broker

import (
	"net/http"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/templates"
)

// serveCatalog reads git afresh, since an operator pushes a service file and
// updates the platform in the same breath.
func (b *Broker) serveCatalog(w http.ResponseWriter, r *http.Request) {
	var catalog *templates.Catalog
	v, err := b.best(r.Context())
	if err == nil {
		catalog, err = b.catalog(v)
	}
	if err == nil && catalog.Incomplete {
		err = lifecycle.Refuse(http.StatusServiceUnavailable, "A service file is broken or missing, and a catalog without it would withdraw that service. The broker's operator can run `epoq check` to see why.")
	}
	if err != nil {
		writeRefusal(w, exchangeOf(r.Context()).refusal(err))
		return
	}
	var body struct {
		Services []templates.Offering `json:"services"`
	}
	for _, service := range catalog.Services {
		body.Services = append(body.Services, service.Catalog)
	}
	writeJSON(w, http.StatusOK, body)
}
