package gitstore

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

// serveTLS serves the fixture over HTTP/2, with a certificate for 127.0.0.1 and
// example.com, and returns the CA as PEM.
func (f *fixture) serveTLS() (server *httptest.Server, ca string) {
	server = httptest.NewUnstartedServer(f)
	server.EnableHTTP2 = true
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	f.t.Cleanup(server.Close)
	return server, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

// requireLogin answers other credentials with an error that quotes them.
func (f *fixture) requireLogin(username, password string) {
	f.intercept(always, func(w http.ResponseWriter, r *http.Request) {
		if u, p, _ := r.BasicAuth(); u != username || p != password {
			http.Error(w, fmt.Sprintf("no account for %s with %s", u, p), http.StatusUnauthorized)
			return
		}
		f.backend.ServeHTTP(w, r)
	})
}

func TestHTTPSWithAPrivateCAAndAToken(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	server, ca := f.serveTLS()
	f.url = server.URL + "/repo.git"
	f.requireLogin(tokenUsername, "t0ken")
	_, err := f.store(func(o *Options) { o.Password = "t0ken" }).Refresh(t.Context())
	wantUnavailable(t, err, "certificate")

	login := func(o *Options) { o.CACert, o.Password = ca, "t0ken" }
	exercise(t, f, login)

	f.intercept(always, hang)
	_, err = f.store(login, func(o *Options) { o.Timeout = shortTimeout }).Refresh(t.Context())
	wantUnavailable(t, err, "timed out")
}

func TestCredentials(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.commit("other", file("a", "x")) // gives the store something to log
	with := func(userinfo string) string { return strings.Replace(f.url, "://", "://"+userinfo+"@", 1) }
	for _, tc := range []struct {
		options            Options
		username, password string
	}{
		{Options{URL: f.url, Username: "epoq", Password: "s3cret"}, "epoq", "s3cret"},
		{Options{URL: with("epoq:s3cret%2F%40")}, "epoq", "s3cret/@"},
		{Options{URL: with("epoq"), Password: "s3cret"}, "epoq", "s3cret"},
		{Options{URL: with("s3cret")}, "s3cret", ""},
	} {
		var log logBuffer
		log.attach(&tc.options)
		s, err := New(tc.options)
		must(t, err)
		f.requireLogin(tc.username, tc.password)
		refresh(t, s)

		f.requireLogin("somebody", "else")
		_, readErr := s.Refresh(t.Context())
		wantUnavailable(t, readErr, "the credentials are wrong")
		_, writeErr := s.Update(t.Context(), increment)
		if text := fmt.Sprint(readErr, writeErr); strings.Contains(text, "s3cret") || log.count("s3cret") > 0 || log.count(f.url) == 0 {
			t.Errorf("want the url without its secret in\n%s\n%s", text, &log.text)
		}
	}
}

func TestATokenWithNoUsernameIsSentAsItsHostAsks(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	basic := func(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }
	for _, tc := range []struct{ host, username, token, want string }{
		{"github.com", "", "ghs_1", basic("x-access-token:ghs_1")},
		{"bitbucket.org", "", "oauth1", basic("x-token-auth:oauth1")},
		{"bitbucket.org", "", "ATCTT1", basic("x-token-auth:ATCTT1")},
		{"bitbucket.org", "", "ATATT1", basic("x-bitbucket-api-token-auth:ATATT1")},
		{"bitbucket.org", "epoq", "ATATT1", basic("epoq:ATATT1")},
		{"git.example.com", "", "BBDC-1", "Bearer BBDC-1"},
	} {
		host := hostInMemory(func(w http.ResponseWriter, r *http.Request) {
			if got := r.Header.Get("Authorization"); got != tc.want {
				t.Errorf("%+v: got %s", tc, got)
			}
			f.backend.ServeHTTP(w, r)
		})
		s, err := New(Options{URL: "https://" + tc.host + "/repo.git", Username: tc.username, Password: tc.token, Transport: host})
		must(t, err)
		refresh(t, s)
	}
}

// A hostInMemory answers for any host, without the network.
type hostInMemory http.HandlerFunc

func (h hostInMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	h(w, r)
	response := w.Result()
	response.Request = r
	return response, nil
}

func TestCredentialsThatMayOnlyRead(t *testing.T) {
	t.Parallel()
	f, s := started(t)
	f.intercept(func(r *http.Request) bool { return strings.Contains(r.RequestURI, receivePack) }, status(http.StatusForbidden))
	_, err := s.Update(t.Context(), increment)
	wantUnavailable(t, err, "the credentials do not allow this")
}

func TestRedirect(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.intercept(func(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/old/") }, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, strings.Replace(r.RequestURI, "/old/", "/repo.git/", 1), http.StatusMovedPermanently)
	})
	exercise(t, f, func(o *Options) { o.URL = strings.Replace(f.url, "repo.git", "old", 1) })
}

func TestPushIsOneRequestOnAKeptConnection(t *testing.T) {
	t.Parallel()
	f, s := started(t)
	clients := make(chan string, 100)
	f.intercept(always, func(w http.ResponseWriter, r *http.Request) {
		clients <- r.RemoteAddr
		f.backend.ServeHTTP(w, r)
	})
	for range 5 {
		update(t, s, increment)
	}
	equal(t, "requests", len(clients), 5)
	f.commit("main", file("other", "x"))
	refresh(t, s)
	update(t, s, increment)
	for first := <-clients; len(clients) > 0; {
		equal(t, "connection", <-clients, first)
	}
}

// Loopback addresses bypass a proxy, so the url has a name. Only the proxy,
// which takes every name for the fixture, ever sees it.
func TestProxyFromTheEnvironment(t *testing.T) {
	f := newFixture(t)
	server, ca := f.serveTLS()
	var tunnels, plain atomic.Int64
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			plain.Add(1)
			f.ServeHTTP(w, r)
			return
		}
		tunnels.Add(1)
		tunnel(t, w, server.Listener.Addr().String())
	}))
	defer proxy.Close()
	for name, value := range map[string]string{"HTTP_PROXY": proxy.URL, "HTTPS_PROXY": proxy.URL, "NO_PROXY": ""} {
		t.Setenv(name, value)
		t.Setenv(strings.ToLower(name), value)
	}
	for _, scheme := range []string{"http", "https"} {
		update(t, f.store(func(o *Options) { o.URL, o.CACert = scheme+"://example.com/repo.git", ca }), increment)
	}
	equal(t, "proxied both", plain.Load() > 0 && tunnels.Load() > 0, true)
	f.wantHistory(2)
}

func tunnel(t *testing.T, w http.ResponseWriter, address string) {
	upstream, err := net.Dial("tcp", address)
	if err != nil {
		t.Error(err)
		return
	}
	defer func() { _ = upstream.Close() }()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		t.Error(err)
		return
	}
	defer func() { _ = client.Close() }()
	fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(upstream, client) }()
	_, _ = io.Copy(client, upstream)
}
