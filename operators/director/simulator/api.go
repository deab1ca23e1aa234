package simulator

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// The director's error codes, named as in its source.
const (
	codeGeneric                      = 100
	codeTaskNotFound                 = 10000
	codeTaskCancelled                = 10001
	codeReleaseInvalidArchive        = 30002
	codeReleaseNotFound              = 30005
	codeReleaseVersionNotFound       = 30006
	codeReleaseInUse                 = 30007
	codeReleaseSha1DoesNotMatch      = 30015
	codeValidationInvalidType        = 40000
	codeValidationMissingField       = 40001
	codeStemcellInvalidArchive       = 50000
	codeStemcellNotFound             = 50003
	codeStemcellSha1DoesNotMatch     = 50007
	codeDeploymentNotFound           = 70000
	codeInstanceNotFound             = 70001
	codeJobNotFound                  = 70009
	codeContextIDViolatedMax         = 70010
	codeInvalidState                 = 140008
	codeUnknownVMType                = 140004
	codeUnknownDiskType              = 140012
	codeInvalidDisk                  = 140013
	codeInvalidZone                  = 140016
	codeMissingZones                 = 140017
	codeUnknownNetwork               = 150001
	codeCanonicalNameTaken           = 190009
	codeInvalidProperty              = 190014
	codeInvalidMigration             = 190018
	codeIgnoredInstancesModification = 190020
	codeIgnoredInstancesDeletion     = 190021
	codeInvalidConfigReference       = 190025
	codeDNSInvalidCanonicalName      = 420001
	codeBadManifest                  = 440001
	codeRPCRemoteException           = 450001
	codeRunErrand                    = 510000
	codeVariableFetch                = 540001
	codeVariableNameSyntax           = 540004
	codeVariableGeneration           = 540005
	codeVariablePlacement            = 540007
	codeUnauthorized                 = 600000
)

// failure is an error with one of the director's codes.
type failure struct {
	code    int
	message string
}

func (f *failure) Error() string { return f.message }

func fail(code int, format string, args ...any) error {
	return &failure{code: code, message: fmt.Sprintf(format, args...)}
}

// route is a handler of the director's API. A failure becomes its JSON, and any
// other error the empty 500 of an unexpected exception.
type route func(http.ResponseWriter, *http.Request) error

func (handle route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := handle(w, r)
	if f, ok := errors.AsType[*failure](err); ok {
		status := http.StatusBadRequest
		switch f.code {
		case codeTaskNotFound, codeDeploymentNotFound:
			status = http.StatusNotFound
		case codeUnauthorized:
			status = http.StatusUnauthorized
		}
		reply(w, status, object{"code": f.code, "description": f.message})
	} else if err != nil {
		w.WriteHeader(http.StatusInternalServerError)
	}
}

func (d directorAPI) directorRoutes() http.Handler {
	mux := http.NewServeMux()
	for pattern, handler := range map[string]route{
		"/":                                              noEndpoint,
		"GET /info":                                      d.getInfo,
		"GET /deployments":                               guarded(d.mayList, d.listDeployments),
		"POST /deployments":                              requireContentType("text/yaml", guarded(d.mayCreate, d.postDeployment)),
		"GET /deployments/{name}":                        d.onDeployment(d.readScopes, d.getDeployment),
		"DELETE /deployments/{name}":                     d.onDeployment(d.adminScopes, d.deleteDeployment),
		"GET /deployments/{name}/instances":              d.onDeployment(d.readScopes, d.listInstances),
		"GET /deployments/{name}/variables":              d.onDeployment(d.adminScopes, d.listVariables),
		"GET /deployments/{name}/certificate_expiry":     d.onDeployment(d.readScopes, d.listCertificateExpiry),
		"POST /deployments/{name}/diff":                  requireContentType("text/yaml", guarded(d.mayDiff, d.postDiff)),
		"POST /deployments/{name}/ssh":                   requireContentType("application/json", d.onDeployment(d.adminScopes, d.postSSH)),
		"GET /configs":                                   guarded(d.mayListConfigs, d.listConfigs),
		"DELETE /configs":                                guarded(d.mayCreate, d.deleteConfig),
		"GET /deployments/{name}/errands":                d.onDeployment(d.readScopes, d.listErrands),
		"POST /deployments/{name}/errands/{errand}/runs": d.onDeployment(d.adminScopes, d.postErrand),
		"GET /tasks":                                     guarded(d.mayList, d.listTasks),
		"GET /tasks/{id}":                                guarded(d.mayReadTask, d.getTask),
		"GET /tasks/{id}/output":                         guarded(d.mayReadOutput, d.getTaskOutput),
		"DELETE /task/{id}":                              guarded(d.isAdmin, d.cancelTask),
		"GET /locks":                                     guarded(d.mayReadAll, d.listLocks),
		"GET /stemcells":                                 guarded(d.mayList, d.listStemcells),
		"POST /stemcells":                                requireContentType("application/json", guarded(d.mayUpload("stemcells"), d.postStemcell)),
		"GET /releases":                                  guarded(d.mayList, d.listReleases),
		"POST /releases":                                 guarded(d.mayUpload("releases"), d.postRelease),

		"PUT /deployments/{name}/instance_groups/{group}/{index}/ignore": d.onDeployment(d.adminScopes, d.putIgnore),
		"PUT /deployments/{name}/jobs/{group}":                           d.onDeployment(d.adminScopes, d.putState),
		"PUT /deployments/{name}/jobs/{group}/{index}":                   d.onDeployment(d.adminScopes, d.putState),
		"DELETE /releases/{release}":                                     guarded(d.isAdmin, d.deleteRelease),
		"GET /disks":                                                     guarded(d.isAdmin, d.listOrphanedDisks),
		"DELETE /disks/{cid}":                                            guarded(d.isAdmin, d.deleteOrphanedDisk),
	} {
		mux.Handle(pattern, handler)
	}
	return route(func(w http.ResponseWriter, r *http.Request) error {
		w.Header().Set("Date", d.clock().UTC().Format(http.TimeFormat))
		switch {
		case r.URL.Path != "/info" && !d.loggedIn(r):
			w.Header().Set("WWW-Authenticate", `Basic realm="BOSH Director"`)
			http.Error(w, fmt.Sprintf("Not authorized: '%s'", r.URL.Path), http.StatusUnauthorized)
		case len(contextID(r)) > 64:
			return fail(codeContextIDViolatedMax, "X-Bosh-Context-Id cannot be more than 64 characters in length")
		default:
			mux.ServeHTTP(w, r)
		}
		return nil
	})
}

func contextID(r *http.Request) string { return r.Header.Get("X-Bosh-Context-Id") }

func (d directorAPI) loggedIn(r *http.Request) bool {
	if d.options.UAA {
		return d.hasToken(r)
	}
	user, password, _ := r.BasicAuth()
	return user == d.Client() && password == d.clientSecret
}

func noEndpoint(w http.ResponseWriter, r *http.Request) error {
	http.Error(w, fmt.Sprintf("Endpoint '%s' not found.", r.URL.Path), http.StatusNotFound)
	return nil
}

// requireContentType answers any other content type as if the route did not exist.
func requireContentType(contentType string, next route) route {
	return func(w http.ResponseWriter, r *http.Request) error {
		if sent, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";"); sent != contentType {
			return noEndpoint(w, r)
		}
		return next(w, r)
	}
}

func (d directorAPI) getInfo(w http.ResponseWriter, r *http.Request) error {
	authentication := object{"type": "basic", "options": object{}}
	if d.options.UAA {
		uaa := d.urls[UAARequest]
		authentication = object{"type": "uaa", "options": object{"url": uaa, "urls": []string{uaa}}}
	}
	user := ""
	if d.loggedIn(r) {
		user = d.Client()
	}
	reply(w, http.StatusOK, object{
		"name": d.Name(), "uuid": d.UUID(), "version": "0.0.0 (simulated)", "user": orNull(user),
		"cpi": "simulated", "stemcell_os": "-", "stemcell_version": "-",
		"user_authentication": authentication,
		"features": object{
			"local_dns":     object{"status": true, "extras": object{"domain_name": "bosh"}},
			"snapshots":     object{"status": false},
			"config_server": object{"status": true, "extras": object{"urls": []string{d.CredHubURL() + "/api/"}}},
		},
	})
	return nil
}
