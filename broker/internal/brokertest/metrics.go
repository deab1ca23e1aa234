package brokertest

import (
	"net/http"
	"net/http/httptest"
)

// Scrape returns the replica's metrics.
func (r *Replica) Scrape() string {
	r.T.Helper()
	recorder := httptest.NewRecorder()
	r.Broker.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if recorder.Code != http.StatusOK {
		r.T.Fatalf("/metrics answered %d: %s", recorder.Code, recorder.Body)
	}
	return recorder.Body.String()
}
