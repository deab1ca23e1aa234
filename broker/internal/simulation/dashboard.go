package simulation

import (
	"context"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/epoq-broker/epoq/broker"
)

var dashboardOptions = broker.Dashboard{Client: "epoq", ClientSecret: "dashboard-secret", SessionKeys: []string{strings.Repeat("k", 32)}}

// startLogins serves as much of Cloud Controller and UAA as a dashboard needs. Everyone is a space developer.
func (w *world) startLogins() {
	mux, self := http.NewServeMux(), object{"href": "https://" + loginHost}
	for pattern, body := range map[string]object{
		"GET /{$}":          {"links": object{"uaa": self, "login": self}},
		"GET /info":         nil,
		"POST /oauth/token": {"access_token": "token", "token_type": "bearer"},
		"GET /userinfo":     {"user_id": "developer", "user_name": "developer"},
		"GET /v3/service_instances/{id}/permissions": {"read": true, "manage": true},
	} {
		mux.HandleFunc(pattern, func(out http.ResponseWriter, _ *http.Request) { writeJSON(out, http.StatusOK, body) })
	}
	mux.HandleFunc("GET /oauth/authorize", func(out http.ResponseWriter, r *http.Request) {
		back := url.Values{"code": {"code"}, "state": {r.FormValue("state")}}
		http.Redirect(out, r, r.FormValue("redirect_uri")+"?"+back.Encode(), http.StatusFound)
	})
	w.hosts[loginHost] = mux
}

// A browser is a tenant's. Each of its requests goes to any replica.
type browser struct {
	w      *world
	client *http.Client
}

func (w *world) newBrowser() *browser {
	jar, err := cookiejar.New(nil)
	must(err)
	b := &browser{w: w}
	b.client = &http.Client{Transport: b, Jar: jar, CheckRedirect: func(_ *http.Request, before []*http.Request) error {
		if before[0].Method == http.MethodPost || len(before) > 8 {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	return b
}

func (b *browser) RoundTrip(r *http.Request) (*http.Response, error) {
	w := b.w
	if r.URL.Hostname() != brokerHost {
		return link{w, "browser", w.ctx}.RoundTrip(r)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	name := r.Method + " " + r.URL.Path
	way := w.passageOf("browser", brokerHost, name)
	w.sleep(way.there)
	replica := w.anyReplica(w.dice(name, int64(w.now())))
	if replica == nil {
		return nil, errConnection
	}
	process, reply := replica.process, httptest.NewRecorder()
	ctx, cancel := context.WithTimeout(process.alive, requestTimeout)
	defer cancel()
	arrived := r.Clone(ctx)
	if arrived.Body == nil {
		arrived.Body = http.NoBody
	}
	w.outside(func() { process.broker.ServeHTTP(reply, arrived) })
	w.judgeText("a page", reply.Body.String())
	if way.lost || ctx.Err() != nil {
		return nil, errConnection
	}
	return reply.Result(), nil
}

// send returns the status 0 if no answer came.
func (b *browser) send(method string, in *instance, form url.Values) (status int, page string) {
	request, err := http.NewRequestWithContext(b.w.ctx, method, "https://"+brokerHost+"/dashboard/"+in.id, strings.NewReader(form.Encode()))
	must(err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	b.w.outside(func() {
		if response, err := b.client.Do(request); err == nil {
			body, _ := io.ReadAll(response.Body) // it is in memory
			_ = response.Body.Close()
			status, page = response.StatusCode, string(body)
		}
	})
	return status, page
}

var (
	formMarkup  = regexp.MustCompile(`(?s)<form.*?</form>`)
	hiddenField = regexp.MustCompile(`type="hidden" name="(\w+)" value="([^"]*)"`)
)

// formWith returns the hidden fields of the form that has a button, or nil.
func formWith(page, button string) url.Values {
	for _, markup := range formMarkup.FindAllString(page, -1) {
		if strings.Contains(markup, `id="`+button+`"`) {
			form := url.Values{}
			for _, field := range hiddenField.FindAllStringSubmatch(markup, -1) {
				form.Set(field[1], html.UnescapeString(field[2]))
			}
			return form
		}
	}
	return nil
}

// visit opens an instance's page, and sends one of its forms after a while, perhaps twice.
func (b *browser) visit(d dice, in *instance) {
	w := b.w
	status, page := b.send(http.MethodGet, in, nil)
	w.tell(in, "its dashboard answers %d", status)
	r, form := &request{verb: upgrade}, formWith(page, "upgrade-now")
	switch {
	case form != nil:
	case d.chance(0.6):
		r.verb, form = dump, formWith(page, "use-dump")
	default:
		r.verb, form = openWindow, formWith(page, "save-window")
	}
	if form == nil || !w.sleep(d.between(0, 15*time.Second)) {
		return
	}
	if r.verb == openWindow {
		for name, value := range map[string]string{"do": "window", "day": "*", "hour": "0", "length": "24h", "zone": "UTC"} {
			form.Set(name, value)
		}
	}
	r.onDashboard = true
	w.begin(in, r)
	var clicks sync.WaitGroup
	outcome := refused
	for range 1 + d.IntN(2) {
		after := d.between(0, 2*time.Second)
		w.spawn(&clicks, func() {
			w.sleep(after)
			status, _ := b.send(http.MethodPost, in, form)
			w.tell(in, "%s on the dashboard, sent at %s: %d", r.verb, r.sent.Round(100*time.Millisecond), status)
			if status == http.StatusSeeOther {
				outcome = accepted
			} else if outcome == refused && status/100 != 4 {
				outcome = unknown
			}
		})
	}
	w.outside(clicks.Wait)
	r.answered, r.outcome = w.now(), outcome
	w.counts["dashboard: "+string(r.verb)+" "+string(r.outcome)]++
}
