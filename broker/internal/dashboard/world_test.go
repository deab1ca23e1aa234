package dashboard_test

import (
	"cmp"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/broker/internal/cloudcontroller"
	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/operators/director/simulator/foundation"
)

const (
	firstKey  = "the-first-key-of-thirty-two-characters"
	secondKey = "the-second-key-of-thirty-two-characters"
	settings  = `dashboard: true
maintenance_windows: {max_gap: 744h, min_length: 2h}
extensions:
- {id: "urn:osbext:backup:v1", path: /backup, description: Back up every schema, errand: dump, tenants: true}
- {id: "urn:osbext:tune:v1", path: /tune, description: For operators alone, errand: tune}`
	proxies = `
- {id: "urn:osbext:restore:v1", path: /restore, description: "List the backups, and restore one", tenants: true, proxy: &proxy {path: /admin, openapi: services/openapi/restore.yml}}
- {id: "urn:osbext:admin:v1", path: /admin, description: For operators alone, proxy: *proxy}`
)

// A site is replicas behind one address, and the foundations Paris and, if asked for, Tokyo.
type site struct {
	*brokertest.Replica
	nesting *brokertest.Nesting
	url     string
	client  *http.Client
	serving atomic.Pointer[broker.Broker]
	paris   *foundation.Foundation
	tokyo   *foundation.Foundation
	// catalog is nil unless the service has backups, which are in the directory store.
	catalog *backups.Catalog
	store   string
	// down is a part of the paths at which the foundations answer as a router does with nothing behind it.
	down atomic.Pointer[string]
}

type shape struct {
	plainHTTP, tokyo, nested, children, backups bool
	tokenLength                                 int
}

func newSite(t *testing.T, shape shape) *site {
	s := &site{}
	var w *brokertest.World
	switch {
	case shape.nested:
		s.nesting = new(brokertest.NewNesting(t, simulator.Options{}, ""))
		w = s.nesting.World
		w.Write(w.Templates, "services/openapi/restore.yml", restoreDocument(t))
		w.Set(settings + proxies)
	case shape.backups:
		w, s.store = brokertest.NewWorld(t), t.TempDir()
		w.Set("dashboard: true\nmaintenance_windows: true\nbackups: {tenants: true}")
		s.catalog = w.BackupStoreIn(s.store)
	default:
		w = brokertest.NewWorld(t)
		w.Set(settings)
	}
	if shape.children {
		w.WithChildren("parent: {services: [db]}\ndashboard: true\nmaintenance_info: {version: 1.0.0}")
	}
	w.Edit(brokertest.ServiceFile, "dashboard_url:", "#")
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.serving.Load().ServeHTTP(w, r) }))
	if shape.plainHTTP {
		front.Start()
	} else {
		front.StartTLS()
	}
	t.Cleanup(front.Close)
	s.url, s.client = front.URL, front.Client()
	start := func() *foundation.Foundation {
		f := foundation.Start(foundation.Options{TokenLength: shape.tokenLength, Intercept: func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if down := s.down.Load(); down != nil && strings.Contains(r.URL.Path, *down) {
				http.Error(w, "404 Not Found: Requested route does not exist.", http.StatusNotFound)
			} else {
				next.ServeHTTP(w, r)
			}
		}})
		t.Cleanup(f.Close)
		return f
	}
	if s.paris = start(); shape.tokyo {
		s.tokyo = start()
	}
	s.Replica = &brokertest.Replica{World: w}
	s.Replica = s.start(firstKey).As(brokertest.Paris)
	s.register(s.paris, brokertest.Paris)
	if shape.tokyo {
		s.register(s.tokyo, brokertest.Tokyo)
	}
	return s
}

// start puts a new replica behind the site's address.
func (s *site) start(keys ...string) *brokertest.Replica {
	return s.startWith(func(*broker.Options) {}, keys...)
}

func (s *site) startWith(configure func(*broker.Options), keys ...string) *brokertest.Replica {
	r := s.Idle(brokertest.WithPlatforms, configure, func(o *broker.Options) {
		o.ExternalURL, o.Backups = s.url, s.catalog
		o.Dashboard = &broker.Dashboard{Client: "epoq", ClientSecret: "a secret/with+signs", SessionKeys: keys}
		o.CloudFoundry = map[string]broker.CloudFoundry{"paris": {API: s.paris.URL(), CACert: s.paris.CACert()}}
		if s.tokyo != nil {
			o.CloudFoundry["tokyo"] = broker.CloudFoundry{API: s.tokyo.URL(), CACert: s.tokyo.CACert()}
		}
		if s.nesting != nil {
			s.nesting.Login(o)
			brokertest.WithCredHub(s.nesting.Director)(o)
		}
	})
	r.Sync()
	s.serving.Store(r.Broker)
	return r
}

func (s *site) register(f *foundation.Foundation, login broker.Login) {
	admin, err := cloudcontroller.New(f.URL(), f.CACert(), f.Client(), f.ClientSecret())
	s.Must(err)
	_, err = admin.CreateBroker(s.T.Context(), cloudcontroller.Broker{Name: "epoq", URL: s.Address, Authentication: cloudcontroller.Basic(login.Username, login.Password)})
	s.Must(err)
}

// create has a foundation make an instance, and deploys it. parameters may be empty.
func (s *site) create(f *foundation.Foundation, id, name, parameters string) {
	created := make(chan error, 1)
	go func() {
		created <- f.Create(s.T.Context(), foundation.Instance{GUID: id, Name: name, Offering: "db", Plan: "small"}, []byte(cmp.Or(parameters, "{}")))
	}()
	s.Eventually("the create is accepted", func() bool { return s.Record(id) != nil || len(created) > 0 })
	if len(created) > 0 {
		s.T.Fatalf("the create has ended early: %v", <-created)
	}
	if s.nesting != nil {
		s.nesting.Deploy(id)
		s.nesting.Recorded(id)
	} else {
		s.Deploy(id)
	}
	s.Sync()
	s.Must(<-created)
}

// A user is a browser with no script.
type user struct {
	*site
	browser *http.Client
}

func (s *site) visitor() user {
	jar, err := cookiejar.New(nil)
	s.Must(err)
	return user{s, &http.Client{Transport: s.client.Transport, Jar: jar}}
}

// as logs in by way of an instance's page.
func (s *site) as(role foundation.Role, id string) user {
	u := s.visitor()
	u.answer(u.open(id).Is(http.StatusOK, "Simulated login"), role)
	return u
}

func (u user) answer(login page, role foundation.Role) page {
	return u.send(http.MethodPost, login.url, url.Values{"role": {string(role)}})
}

// A page is where a request has ended, after redirects.
type page struct {
	brokertest.Response
	url string
}

func (p page) Is(status int, parts ...string) page {
	p.T.Helper()
	p.Response.Is(status, parts...)
	return p
}

var furniture = regexp.MustCompile(`(?s)<style>.*?</style>|<script>.*?</script>`)

// send may be called from any goroutine. headers come in pairs.
func (u user) send(method, address string, form url.Values, headers ...string) page {
	u.T.Helper()
	p := page{Response: brokertest.Response{T: u.T}}
	request, err := http.NewRequestWithContext(u.T.Context(), method, address, strings.NewReader(form.Encode()))
	if err != nil {
		u.T.Error(err)
		return p
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for n := 0; n < len(headers); n += 2 {
		request.Header.Set(headers[n], headers[n+1])
	}
	response, err := u.browser.Do(request)
	if err != nil {
		u.T.Error(err)
		return p
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		u.T.Error(err)
	}
	p.Status, p.Header, p.Text, p.url = response.StatusCode, response.Header, furniture.ReplaceAllString(string(body), ""), response.Request.URL.String()
	return p
}

func (u user) open(path string) page {
	u.T.Helper()
	return u.send(http.MethodGet, u.url+"/dashboard/"+path, nil)
}

// A form is one of a page's, ready to be sent.
type form struct {
	url    string
	values url.Values
}

var (
	forms  = regexp.MustCompile(`(?s)<form.*?</form>`)
	hidden = regexp.MustCompile(`type="hidden" name="(\w+)" value="([^"]*)"`)
)

// form finds the form that has a text, and fills it with pairs of a name and a value.
func (p page) form(text string, pairs ...string) form {
	p.T.Helper()
	for _, markup := range forms.FindAllString(p.Text, -1) {
		if strings.Contains(markup, text) {
			f := form{p.url, url.Values{}}
			for _, field := range hidden.FindAllStringSubmatch(markup, -1) {
				f.values.Set(field[1], html.UnescapeString(field[2]))
			}
			for n := 0; n < len(pairs); n += 2 {
				f.values.Set(pairs[n], pairs[n+1])
			}
			return f
		}
	}
	p.T.Fatalf("no form has %q:\n%s", text, p.Text)
	return form{}
}

func (p page) window(day, hour, length, zone string) form {
	p.T.Helper()
	return p.form("Save the window", "do", "window", "day", day, "hour", hour, "length", length, "zone", zone)
}

func (u user) submit(f form, headers ...string) page {
	u.T.Helper()
	return u.send(http.MethodPost, f.url, f.values, headers...)
}

// unchanged checks that act commits nothing.
func (s *site) unchanged(act func()) {
	s.T.Helper()
	before := s.Tips()
	act()
	if s.Tips() != before {
		s.T.Fatalf("git has changed:\n%s", s.Git(brokertest.TemplatesRepo, "log", "-1", "--all", "-p"))
	}
}
