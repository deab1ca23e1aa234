package broker

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/broker/internal/openapi"
	"github.com/epoq-broker/epoq/templates"
)

// extensionRoutes adds the routes of extensions to the authenticated group.
func (b *Broker) extensionRoutes(router chi.Router) {
	router.Get("/v2/extensions/{service}/{extension}/openapi.json", refusing(b.serveDocument))
	for _, method := range openapi.Methods {
		router.Method(method, "/v2/service_instances/{instance_id}/extensions/{extension}", refusing(b.serveExtension))
		router.Method(method, "/v2/service_instances/{instance_id}/extensions/{extension}/*", refusing(b.serveExtension))
	}
}

// refusing answers the error of a handler that has written nothing.
func refusing(serve func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := serve(w, r); err != nil {
			writeRefusal(w, exchangeOf(r.Context()).refusal(err))
		}
	}
}

var errCatalogIncomplete = lifecycle.Refuse(http.StatusServiceUnavailable, "The extension is unavailable until the operator has mended the broker's catalog.")

func (b *Broker) serveDocument(w http.ResponseWriter, r *http.Request) error {
	v, err := b.best(r.Context())
	if err != nil {
		return err
	}
	catalog, err := b.catalog(v)
	if err != nil {
		return err
	}
	for _, service := range catalog.Services {
		e := service.Extension(chi.URLParam(r, "extension"))
		if e == nil || service.Name != chi.URLParam(r, "service") {
			continue
		}
		document, err := documentOf(v.models, service, e)
		if err != nil {
			return err
		}
		published, err := document.Publish(e.Name(), e.Description)
		if err == nil {
			writeJSON(w, http.StatusOK, json.RawMessage(published))
		}
		return err
	}
	if catalog.Incomplete {
		return errCatalogIncomplete
	}
	return v.unless(lifecycle.Refuse(http.StatusNotFound, "There is no such extension."))
}

// An addressee is the instance and the extension that a request names.
type addressee struct {
	lifecycle.Instance
	view      view
	service   *templates.Service
	extension *templates.Extension
}

func (b *Broker) addressee(ctx context.Context, instanceID, extension string) (a addressee, err error) {
	if a.view, a.Instance, err = b.lookUp(ctx, instanceID, hasExtensions); err != nil {
		return a, err
	}
	if a.service, a.extension, err = b.extensionOf(a.view, a.Instance, extension); err != nil {
		return a, a.view.unless(err)
	}
	return a, nil
}

// hasExtensions decides whether an instance in a state has extensions, busy or not.
func hasExtensions(state lifecycle.State) error {
	if state == lifecycle.Creating {
		return nil
	}
	return lifecycle.FetchBinding(state)
}

// extensionOf returns an extension that the instance's plan has, or a refusal.
func (b *Broker) extensionOf(v view, i lifecycle.Instance, name string) (*templates.Service, *templates.Extension, error) {
	if err := hasExtensions(i.State(v.now)); err != nil {
		return nil, nil, err
	}
	catalog, err := b.catalog(v)
	if err != nil {
		return nil, nil, err
	}
	if service := catalog.ByID(i.Record.ServiceID); service != nil {
		if e := service.Extension(name); e != nil && service.Offers(e, i.Current(v.now).PlanID) {
			return service, e, nil
		}
	} else if catalog.Incomplete {
		return nil, nil, errCatalogIncomplete
	}
	return nil, nil, lifecycle.Refuse(http.StatusNotFound, "The instance's plan has no extension %.100q.", name)
}

func (b *Broker) serveExtension(w http.ResponseWriter, r *http.Request) error {
	body, refusal := wholeBody(w, r)
	if refusal != nil {
		return refusal
	}
	a, err := b.addressee(r.Context(), chi.URLParam(r, "instance_id"), chi.URLParam(r, "extension"))
	if err != nil {
		return err
	}
	request := openapi.Request{
		Method: r.Method, Steps: stepsOf(chi.URLParam(r, "*"), r.URL.RawPath != ""),
		Query: r.URL.RawQuery, ContentType: r.Header.Get("Content-Type"), Body: body,
	}
	if a.extension.Proxy == nil {
		return b.serveRuns(w, r, a, request)
	}
	answer, err := b.forward(r.Context(), a, request, r.Header)
	if err == nil {
		writeAnswer(w, answer)
	}
	return err
}

// stepsOf splits a path that has no slash at its start. A step that cannot be decoded becomes empty.
func stepsOf(path string, escaped bool) []string {
	if path == "" {
		return nil
	}
	steps := strings.Split(path, "/")
	for n := 0; escaped && n < len(steps); n++ {
		steps[n], _ = url.PathUnescape(steps[n])
	}
	return steps
}

func (b *Broker) serveRuns(w http.ResponseWriter, r *http.Request, a addressee, request openapi.Request) error {
	id, name, steps := a.Record.InstanceID, a.extension.Name(), request.Steps
	if len(steps) == 0 || len(steps) > 2 || steps[0] != "runs" {
		return lifecycle.Refuse(http.StatusNotFound, "The extension has no such route.")
	}
	var run Run
	var err error
	switch all := len(steps) == 1; {
	case all && r.Method == http.MethodPost:
		return b.servePostRun(w, r, order{instanceID: id, extension: name}, request.Body)
	case all && r.Method == http.MethodGet:
		var body struct {
			Runs []Run `json:"runs"`
		}
		if body.Runs, err = b.runsOf(a.view, id); err == nil {
			body.Runs = slices.DeleteFunc(body.Runs, func(run Run) bool { return run.Extension != name })
			writeJSON(w, http.StatusOK, body)
		}
		return err
	case !all && r.Method == http.MethodGet:
		run, err = b.fetchRun(a, steps[1])
	case !all && r.Method == http.MethodDelete:
		run, err = b.cancelRun(r.Context(), a.view, id, name, steps[1])
	default:
		return lifecycle.Refuse(http.StatusMethodNotAllowed, "This route does not take that method.")
	}
	if err == nil {
		writeJSON(w, http.StatusOK, run)
	}
	return err
}

func (b *Broker) fetchRun(a addressee, id string) (Run, error) {
	runs, request, err := b.findRun(a.view, a.Record.InstanceID, a.extension.Name(), id)
	if err != nil {
		return Run{}, err
	}
	return judgeRun(a.view, runs, request)
}

func (b *Broker) servePostRun(w http.ResponseWriter, r *http.Request, o order, body []byte) error {
	var arguments map[string]json.RawMessage
	if len(bytes.TrimSpace(body)) > 0 && (json.Unmarshal(body, &arguments) != nil || len(arguments) > 0) {
		return lifecycle.Refuse(http.StatusBadRequest, "An errand takes no arguments: send no body, or {}.")
	}
	if _, user := originator(r.Header.Get(identityHeader)); len(user) <= 255 { // it is kept in git
		o.user = user
	}
	run, err := b.startRun(r.Context(), o)
	if err == nil {
		w.Header().Set("Location", "/v2/service_instances/"+o.instanceID+"/extensions/"+o.extension+"/runs/"+run.ID)
		writeJSON(w, http.StatusAccepted, run)
	}
	return err
}
