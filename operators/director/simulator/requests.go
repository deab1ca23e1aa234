package simulator

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
)

const (
	maxRequestBytes = 16 << 20
	// keptRequests bounds the memory of a demo that is left running.
	keptRequests = 20000
)

// Request is a request that one of the servers received.
type Request struct {
	// Deployment is set for a nested broker, whose Path then starts at /v2.
	Deployment   string
	Method, Path string
	Query        url.Values
	Header       http.Header
	Body         string
	// Status is the answer's. It is 0 while there is none, and if it was dropped.
	Status int

	at Point
}

// Requests returns what one server has received, oldest first, including what
// faults turned away. Only the latest 20,000 requests of all servers are kept.
func (d *Director) Requests(server Point) []Request {
	d.mu.Lock()
	defer d.mu.Unlock()
	var requests []Request
	for _, r := range d.requests {
		if r.at == server {
			requests = append(requests, *r)
		}
	}
	return requests
}

// withFaults records a server's requests and applies faults to them. It runs routes
// with d.mu held and with both bodies in memory, so that handlers are atomic and
// never wait for a client.
func (d *Director) withFaults(at Point, routes http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
		if err != nil {
			http.Error(w, "The request is too large or incomplete.", http.StatusRequestEntityTooLarge)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		record := &Request{at: at, Method: r.Method, Path: r.URL.Path, Query: r.URL.Query(), Header: r.Header.Clone(), Body: string(body)}
		if at == BrokerRequest {
			name, rest, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
			record.Deployment, record.Path = name, "/"+rest
		}
		var f *fault
		d.locked(func() {
			d.requests = append(d.requests[max(0, len(d.requests)+1-keptRequests):], record)
			f = d.matchFault(at, record.Deployment, record.Method+" "+record.Path)
		})

		a := httptest.NewRecorder()
		if f.After {
			d.locked(func() { routes.ServeHTTP(a, r) })
		}
		f.wait(r.Context())
		switch {
		case f.Drop, f.Hold && r.Context().Err() != nil:
			panic(http.ErrAbortHandler) // net/http's way to close without answering
		case f.Status != 0:
			a = faultAnswer(f.Fault)
		case !f.After:
			d.locked(func() { routes.ServeHTTP(a, r) })
		}
		d.locked(func() { record.Status = a.Code })
		maps.Copy(w.Header(), a.Header())
		w.WriteHeader(a.Code)
		_, _ = a.Body.WriteTo(w)
	})
}

func (d *Director) locked(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f()
}

func faultAnswer(f Fault) *httptest.ResponseRecorder {
	a, reason := httptest.NewRecorder(), cmp.Or(f.Reason, http.StatusText(f.Status))
	switch {
	case f.At == DirectorRequest:
		http.Error(a, reason, f.Status)
	case f.At == BrokerRequest && f.Status == http.StatusOK:
		reply(a, f.Status, object{"state": "failed", "description": reason})
	case f.At == BrokerRequest:
		reply(a, f.Status, object{"description": reason})
	default:
		reply(a, f.Status, object{"error": reason})
	}
	return a
}

// object is a JSON object or a YAML mapping.
type object = map[string]any

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

// decode reads a JSON body, keeping numbers exact.
func decode(r *http.Request, into any) error {
	decoder := json.NewDecoder(r.Body)
	decoder.UseNumber()
	return decoder.Decode(into)
}

// orNull makes a zero value encode as JSON's null.
func orNull[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}

// A jsonRoute is a handler of CredHub, which returns the status and the body of its answer.
type jsonRoute func(*http.Request) (status int, body any)

func (handle jsonRoute) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status, body := handle(r)
	if body == nil {
		w.WriteHeader(status)
		return
	}
	reply(w, status, body)
}
