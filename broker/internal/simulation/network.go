package simulation

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"time"
)

// The hosts. None is ever looked up.
const (
	templatesHost = "templates.invalid"
	secretsHost   = "secrets.invalid"
	directorHost  = "director.invalid"
	credHubHost   = "credhub.invalid"
	brokerHost    = "broker.invalid"
	nestedHost    = "nested.invalid"
	loginHost     = "login.invalid"
)

var errConnection = errors.New("the connection failed")

// longestDelay is how late a push, or a call to a nested broker, may land.
const longestDelay = 70 * time.Second

// An effect is what a trouble does to requests.
type effect string

const (
	down  effect = "is down"
	hung  effect = "hangs"
	lossy effect = "loses replies"
	slow  effect = "is slow"
	late  effect = "holds changes back"
)

// A trouble lies on the way to a host for a time.
type trouble struct {
	effect
	host  string
	from  string // the only machine that it affects, if any
	since time.Duration
	until time.Duration
}

// directorTroubledAt reports whether no replica could rely on an instance's director at a time.
func (w *world) directorTroubledAt(in *instance, at time.Duration) bool {
	return slices.ContainsFunc(w.troubles, func(t *trouble) bool {
		wasInForce := t.since <= at && at < t.until
		return t.host == w.directorOf(in).prefix+directorHost && t.from == "" && wasInForce
	})
}

func (w *world) hadTroubleWith(hosts ...string) bool {
	return slices.ContainsFunc(w.troubles, func(t *trouble) bool { return slices.Contains(hosts, kindOf(t.host)) })
}

// A passage is what becomes of one request.
type passage struct {
	there, back time.Duration
	refused     bool // it never arrives
	lost        bool // its reply does not
}

// losesReply rolls on a lossy way. The reply to a change is the worst to lose.
func losesReply(d dice, request string) bool {
	return !strings.HasPrefix(request, http.MethodGet) && d.chance(0.6) || d.chance(0.1)
}

// passageOf rolls for a request. The roll depends on who asks whom and when, and not on other requests.
func (w *world) passageOf(from, host, request string) passage {
	d := w.dice(from+host+request, int64(w.now()))
	p := passage{there: d.between(30*time.Millisecond, 200*time.Millisecond), back: d.between(30*time.Millisecond, 200*time.Millisecond)}
	for _, t := range w.troubles {
		sparesSender := t.from != "" && t.from != from
		if t.host != host || sparesSender || w.now() >= t.until {
			continue
		}
		switch t.effect {
		case down:
			p.refused = true
		case hung:
			p.refused, p.there = true, max(t.until-w.now(), p.there)
		case lossy:
			p.lost = p.lost || losesReply(d, request)
		case slow:
			// A director that acts more than 5 s after a request was broken off is beyond what claims promise.
			p.there, p.back = d.between(time.Second, 4*time.Second), d.between(time.Second, 4*time.Second)
		case late:
			if host == nestedHost && !strings.HasPrefix(request, http.MethodGet) && d.chance(0.5) {
				p.there = d.between(5*time.Second, longestDelay)
			} else if strings.HasSuffix(request, "/git-receive-pack") && d.chance(0.7) {
				p.there = d.between(15*time.Second, longestDelay)
			}
		}
	}
	return p
}

// A link is a process's way to the servers. It is cut when alive ends.
type link struct {
	w       *world
	machine string
	alive   context.Context
}

func (l link) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body) // it is in memory
		_ = r.Body.Close()
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	host, name := r.URL.Hostname(), r.Method+" "+r.URL.Path
	if kindOf(host) == credHubHost {
		name = r.Method // its paths have random ids
	}
	l.w.mu.Lock()
	p := l.w.passageOf(l.machine, host, name)
	l.w.mu.Unlock()
	if p.refused || l.alive.Err() != nil {
		wait(r.Context(), p.there)
		return nil, errConnection
	}
	reply, arrival := httptest.NewRecorder(), time.Now().Add(p.there)
	arrived := r.WithContext(context.Background())
	arrived.Body = io.NopCloser(bytes.NewReader(body))
	if !wait(r.Context(), p.there) {
		// What has been sent arrives, whether or not the sender still waits.
		time.AfterFunc(time.Until(arrival), func() { l.deliver(reply, arrived) })
		return nil, r.Context().Err()
	}
	l.deliver(reply, arrived)
	if !wait(r.Context(), p.back) || p.lost || l.alive.Err() != nil {
		return nil, errConnection
	}
	return &http.Response{StatusCode: reply.Code, Header: reply.Header(), Body: io.NopCloser(reply.Body), Request: r}, nil
}

func (l link) deliver(reply http.ResponseWriter, r *http.Request) {
	l.w.mu.Lock()
	defer l.w.mu.Unlock()
	l.w.hosts[r.URL.Hostname()].ServeHTTP(reply, r)
	if b := l.w.directorAt(r.URL.Hostname()); b != nil {
		l.w.directorAnswered(b, l.machine, r)
	}
}
