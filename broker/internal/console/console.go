// Package console serves the fleet's status, read-only: as pages under /ui/ and
// as JSON under /api/v1/. The pages need no script, and nothing from elsewhere.
// Authentication is the caller's job.
package console

import (
	"embed"
	"encoding/json"
	"errors"
	"html/template"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/doctor"
	"github.com/epoq-broker/epoq/broker/internal/web"
)

//go:embed pages assets
var files embed.FS

const (
	sources = "style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'"
	// patience is how overdue a reading may be before pages warn of it.
	patience = time.Minute
)

type console struct {
	reader
	poll time.Duration
	mux  *http.ServeMux
}

// New returns the handler of /ui, /ui/ and /api/v1/. poll is how often git is read.
func New(d doctor.Doctor, poll time.Duration) http.Handler {
	c := &console{reader: reader{doctor: d}, poll: poll, mux: http.NewServeMux()}
	route(c, "overview", "/ui/{$}", "/api/v1/overview", overviewOf)
	route(c, "instances", "/ui/instances", "/api/v1/instances", listOf)
	route(c, "instance", "/ui/instances/{ref}", "/api/v1/instances/{ref}", c.instanceOf)
	route(c, "rollouts", "/ui/rollouts", "/api/v1/rollouts", func(latest *reading, _ *http.Request) (rollouts, error) {
		return latest.rollouts(), nil
	})
	for _, name := range []string{"console.css", "live.js", "icon.svg"} {
		c.mux.HandleFunc("GET /ui/assets/"+name, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, files, "assets/"+name) })
	}
	c.mux.HandleFunc("GET /ui/assets/base.css", func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "base.css", time.Time{}, strings.NewReader(web.Stylesheet))
	})
	missing := failure{http.StatusNotFound, "there is nothing at this address"}
	c.mux.HandleFunc("GET /ui/", func(w http.ResponseWriter, _ *http.Request) { missing.page(w) })
	c.mux.HandleFunc("GET /api/v1/", func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, missing.status, missing) })
	return c
}

func (c *console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	web.Guard(w.Header(), sources)
	c.mux.ServeHTTP(w, r)
}

// route serves what load returns, both as the named page and as JSON.
func route[T any](c *console, name, pagePath, apiPath string, load func(*reading, *http.Request) (T, error)) {
	read := func(w http.ResponseWriter, r *http.Request) (p page[T], err error) {
		latest, confirmed, err := c.read()
		if err != nil {
			return p, failure{http.StatusServiceUnavailable, err.Error()}
		}
		w.Header().Set("Epoq-Confirmed-At", confirmed.UTC().Format(time.RFC3339))
		p = page[T]{Name: name, Now: c.doctor.Fleet.Now(), Confirmed: confirmed, Status: http.StatusOK}
		p.Stale = p.Now.Sub(confirmed) > c.poll+patience
		p.Data, err = load(latest, r)
		if err != nil || r.URL.Query().Has("still") {
			return p, err
		}
		if data, follows := any(p.Data).(progressing); follows && data.busy() {
			p.Reload = r.URL.EscapedPath()
		}
		return p, nil
	}
	layout := layoutOf(name)
	c.mux.HandleFunc("GET "+pagePath, func(w http.ResponseWriter, r *http.Request) {
		p, err := read(w, r)
		if m, isMistake := errors.AsType[mistake](err); isMistake {
			p.Status, p.Mistake = m.status, m.Description
		} else if err != nil {
			failureOf(err).page(w)
			return
		}
		web.Write(w, p.Status, layout(), p)
	})
	c.mux.HandleFunc("GET "+apiPath, func(w http.ResponseWriter, r *http.Request) {
		if p, err := read(w, r); err != nil {
			writeJSON(w, failureOf(err).status, failureOf(err))
		} else {
			writeJSON(w, http.StatusOK, p.Data)
		}
	})
}

// A page is what a template gets.
type page[T any] struct {
	Name           string
	Now, Confirmed time.Time
	Stale          bool
	Status         int
	Data           T
	// Mistake is what is wrong with the values in the page's form.
	Mistake string
	// Reload is the address that a browser with no script goes to while something is under way, or empty.
	Reload string
}

// progressing is the data of a page that may show work under way.
type progressing interface{ busy() bool }

// Mode tells live.js how the page keeps up. A list does not, or its rows would move under the pointer.
func (p page[T]) Mode() string {
	switch {
	case p.Status >= http.StatusInternalServerError:
		return "recover"
	case p.Status != http.StatusOK, p.Name == "instances":
		return "still"
	}
	return "patch"
}

// Age is that of the reading, in milliseconds.
func (p page[T]) Age() int64 { return p.Now.Sub(p.Confirmed).Milliseconds() }

// Ago says how long before the page something was.
func (p page[T]) Ago(t time.Time) string { return assess.Span(p.Now.Sub(t)) }

// layoutOf returns a page's template, which is parsed when it is first shown.
func layoutOf(name string) func() *template.Template {
	return sync.OnceValue(func() *template.Template {
		shared := template.Must(template.New("layout.html").Funcs(web.Functions()).Funcs(functions).Parse(web.Parts))
		return template.Must(shared.ParseFS(files, "pages/layout.html", "pages/parts.html", "pages/"+name+".html"))
	})
}

var failureLayout = layoutOf("failure")

func writeJSON[T any](w http.ResponseWriter, code int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // fails only when the client has gone
}

// A failure is an answer other than 200. Its JSON is shaped like an OSB error.
type failure struct {
	status      int
	Description string `json:"description"`
}

func (f failure) Error() string { return f.Description }

func (f failure) Title() string { return http.StatusText(f.status) }

func (f failure) page(w http.ResponseWriter) {
	web.Write(w, f.status, failureLayout(), page[failure]{Name: "failure", Status: f.status, Data: f})
}

// A mistake is a failure that a page shows beside its form, which keeps what was typed.
type mistake struct{ failure }

func (m mistake) Unwrap() error { return m.failure }

func failureOf(err error) (f failure) {
	switch {
	case errors.As(err, &f):
		return f
	case errors.Is(err, doctor.ErrNotFound):
		return failure{http.StatusNotFound, err.Error()}
	case errors.Is(err, doctor.ErrAmbiguous):
		return failure{http.StatusConflict, err.Error()}
	}
	return failure{http.StatusInternalServerError, err.Error()}
}
