package osbapi

import (
	"net/http"
	"regexp"
	"strings"
)

// Platforms append /v2/... to the address as it was registered. People register it
// with a slash at its end, with /v2, or as the catalog's own URL.
var (
	repeatedStart = regexp.MustCompile(`^/+(v2/+(catalog/*)?)?v2/`)
	catalogSlash  = regexp.MustCompile(`^/v2/catalog/+$`)
)

func fixPath(path string) string {
	return catalogSlash.ReplaceAllLiteralString(repeatedStart.ReplaceAllLiteralString(path, "/v2/"), "/v2/catalog")
}

// fixAddress routes a request as if the broker had been registered by its address alone.
func fixAddress(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path := fixPath(r.URL.Path)
		if path != "/v2/catalog" && strings.HasSuffix(path, "/v2/catalog") && !strings.HasPrefix(path, "/v2/service_instances/") {
			refuse(http.StatusNotFound, "The catalog is at /v2/catalog. Register the broker by its address alone, with no path after it.").write(w)
			return
		}
		if path != r.URL.Path {
			r = r.Clone(r.Context())
			r.URL.Path, r.URL.RawPath = path, fixPath(r.URL.RawPath)
		}
		next.ServeHTTP(w, r)
	})
}
