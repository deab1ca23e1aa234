package dashboard_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/operators/director/simulator/foundation"
)

func TestOnlyAPlatformThatCanLogInIsGivenDashboards(t *testing.T) {
	s := newSite(t, shape{})
	address := `"dashboard_url":"` + s.url + `/dashboard/i1"`
	s.Send(http.MethodGet, "/v2/catalog", "").Is(http.StatusOK, `"dashboard_client":{"id":"epoq-db","secret":"a secret/with+signs","redirect_uri":"`+s.url+`/dashboard/sso/callback"}`)
	s.Finish("i1", s.Put("i1").Is(http.StatusAccepted, address))
	s.Get("i1").Is(http.StatusOK, address)
	s.Patch("i1", brokertest.Named("sales")).Is(http.StatusAccepted, address)

	tokyo := s.As(brokertest.Tokyo)
	s.Lacks(tokyo.Send(http.MethodGet, "/v2/catalog", "").Is(http.StatusOK).Text+tokyo.Put("i2").Is(http.StatusAccepted).Text, "dashboard")
	s.Lacks(s.Objects(), "with+signs")
	for r, want := range map[*brokertest.Replica]string{s.Replica: "add cloud_foundry.tokyo.api", s.Idle(): "add external_url and dashboard"} {
		review, err := r.Broker.Checker.Check(t.Context(), nil)
		s.Must(err)
		s.Contains(strings.Join(review.Warnings, "\n"), want)
	}
}

func TestReadSeesAndManageActs(t *testing.T) {
	s := newSite(t, shape{})
	s.create(s.paris, "i1", "orders", "")
	s.Release("1.1.0", "1.11")
	developer, auditor, stranger := s.as(foundation.Developer, "i1"), s.as(foundation.Auditor, "i1"), s.as(foundation.Stranger, "i1")
	own := developer.open("i1").Is(http.StatusOK, "orders")
	s.Contains(own.Header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
	s.Lacks(own.Header.Get("Content-Security-Policy"), "unsafe")
	s.Contains(own.Header.Get("Cache-Control"), "no-store")
	s.Lacks(auditor.open("i1").Is(http.StatusOK, "orders", "Version 1.1.0 is available", "Only a developer").Text, "Upgrade now", "Save the window", "Run backup")

	s.unchanged(func() {
		for _, f := range []form{own.form("Upgrade now"), own.form("Run backup"), own.window("SAT", "2", "4h", "UTC")} {
			auditor.submit(f).Is(http.StatusForbidden, "Nothing was done")
			stranger.submit(f).Is(http.StatusNotFound)
			s.visitor().submit(f).Is(http.StatusForbidden, "session has ended")
			developer.submit(f, "Sec-Fetch-Site", "same-site").Is(http.StatusForbidden, "another site")
			developer.submit(f, "Origin", "https://app.example.com").Is(http.StatusForbidden, "another site")
		}
		developer.submit(own.form("Run backup", "do", "delete")).Is(http.StatusBadRequest)
		developer.submit(own.form("Run backup", "more", strings.Repeat("x", 70_000))).Is(http.StatusBadRequest, "64 KiB")
		// Each action asks again.
		s.paris.Demote(foundation.Developer, foundation.Auditor)
		developer.submit(own.form("Upgrade now")).Is(http.StatusForbidden)
		s.paris.Demote(foundation.Developer, foundation.Stranger)
		developer.open("i1").Is(http.StatusNotFound)
	})
}

func TestAnotherSpacesInstanceLooksLikeNone(t *testing.T) {
	s := newSite(t, shape{})
	s.create(s.paris, "i1", "orders", "")
	stranger := s.as(foundation.Stranger, "missing")
	for _, suffix := range []string{"", "/extensions/backup"} {
		theirs, none := stranger.open("i1"+suffix).Is(http.StatusNotFound), stranger.open("missing"+suffix).Is(http.StatusNotFound)
		if theirs.Text != none.Text {
			t.Errorf("they differ:\n%s\n%s", theirs.Text, none.Text)
		}
	}
	var logins [2]string
	for n, id := range []string{"i1", "missing"} {
		address, err := url.Parse(s.visitor().open(id).url)
		s.Must(err)
		logins[n] = address.Host + " " + address.Query().Get("client_id")
	}
	if logins[0] != logins[1] {
		t.Errorf("before a login they differ: %v", logins)
	}

	developer := s.as(foundation.Developer, "i1")
	s.Write(s.Templates, "services/other.yml", "model: db\nalias: o\ndashboard: true\ncatalog: {id: other, name: other, description: Other, bindable: false, plans: [{id: p, name: p, description: P}]}")
	s.Edit(brokertest.ServiceFile, "dashboard: true", "")
	developer.open("i1").Is(http.StatusNotFound, "No such instance")
}

func TestAnInstanceIsCheckedAtItsOwnPlatform(t *testing.T) {
	s := newSite(t, shape{tokyo: true})
	s.create(s.paris, "i1", "orders", "")
	s.create(s.tokyo, "i2", "sessions", "")
	// Tokyo comes to have an instance with the id of one of Paris's.
	s.FailsWith(s.tokyo.Create(t.Context(), foundation.Instance{GUID: "i1", Name: "twin", Offering: "db", Plan: "small"}, nil))
	u := s.as(foundation.Developer, "i2")
	u.open("i2").Is(http.StatusOK, "sessions")
	u.answer(u.open("i1").Is(http.StatusOK, "Simulated login"), foundation.Stranger).Is(http.StatusNotFound)
	u.open("i2").Is(http.StatusOK, "sessions")

	// An instance that no platform owns asks where to log in.
	s.Edit(brokertest.RecordPath("i2"), `"owner": "tokyo",`, "")
	s.Sync()
	u = s.visitor()
	u.open("i2").Is(http.StatusOK, "Where do you log in?", "?platform=paris", "?platform=tokyo")
	s.Lacks(u.answer(u.open("i2?platform=paris"), foundation.Developer).Is(http.StatusOK, "?platform=tokyo").Text, "sessions", "=paris")
	s.Lacks(u.answer(u.open("i2?platform=tokyo"), foundation.Developer).Is(http.StatusServiceUnavailable, "epoq owner i2 --platform tokyo").Text, "sessions")

	// Ids that do not exist get each of those entrances, and always the same one.
	entrances := map[string]bool{}
	for n := range 24 {
		var seen [2]string
		for m := range seen {
			seen[m], _, _ = strings.Cut(strings.TrimSuffix(s.visitor().open(fmt.Sprint("missing", n)).url, fmt.Sprint(n)), "?")
		}
		if entrances[seen[0]] = true; seen[0] != seen[1] {
			t.Fatalf("one id has two entrances: %v", seen)
		}
	}
	if len(entrances) != 3 {
		t.Errorf("the entrances are %v", entrances)
	}
}

func TestSessionsWorkOnEveryReplicaAndEnd(t *testing.T) {
	s := newSite(t, shape{tokenLength: 9000})
	s.create(s.paris, "i1", "orders", "")
	u := s.visitor()
	first, second := u.open("i1"), u.open("i1") // two tabs
	s.start(secondKey, firstKey)
	u.answer(first, foundation.Developer).Is(http.StatusOK, "orders")
	s.start(firstKey, secondKey)
	u.open("i1").Is(http.StatusOK, "orders")
	u.answer(second, foundation.Developer).Is(http.StatusOK, "orders")
	u.answer(second, foundation.Developer).Is(http.StatusBadRequest, "The login did not finish")

	address, err := url.Parse(s.url)
	s.Must(err)
	cookies := u.browser.Jar.Cookies(address)
	for _, cookie := range cookies {
		if len(cookie.String()) > 4096 || !strings.HasPrefix(cookie.Name, "__Host-epoq.session.paris.") || len(cookies) != 4 {
			t.Fatalf("of %d cookies, %s has %d bytes", len(cookies), cookie.Name, len(cookie.Value))
		}
	}
	for name, end := range map[string]func(){
		"its key is gone":    func() { s.start(strings.ToUpper(firstKey)) },
		"an hour has passed": func() { s.Pass(61 * time.Minute) },
		"UAA has revoked it": s.paris.RevokeTokens,
		"it is cut short": func() {
			u.browser.Jar.SetCookies(address, []*http.Cookie{{Name: "__Host-epoq.session.paris.3", Value: "AAAA", Path: "/", Secure: true}})
		},
		"its user logs out": func() { u.submit(u.open("i1").form("Log out", "do", "logout")).Is(http.StatusOK, "logged out") },
	} {
		t.Log(name)
		end()
		login := u.open("i1").Is(http.StatusOK, "Simulated login")
		u.answer(login, foundation.Developer).Is(http.StatusOK, "orders")
	}
}

// twin returns another browser with a copy of the user's cookies.
func (u user) twin() user {
	address, err := url.Parse(u.url)
	u.Must(err)
	twin := u.visitor()
	for _, cookie := range u.browser.Jar.Cookies(address) {
		cookie.Path = "/"
		twin.browser.Jar.SetCookies(address, []*http.Cookie{cookie})
	}
	return twin
}

func TestACookieSentAfterLogoutIsRefusedByEveryReplica(t *testing.T) {
	s := newSite(t, shape{})
	s.create(s.paris, "i1", "orders", "")
	u, colleague := s.as(foundation.Developer, "i1"), s.as(foundation.Auditor, "i1")
	kept, own := u.twin(), u.open("i1")
	logOut := own.form("Log out", "do", "logout")
	other := s.start(firstKey) // which has read git before the logout
	s.start(firstKey)
	u.submit(logOut).Is(http.StatusOK, "logged out")

	s.serving.Store(other.Broker)
	u.answer(u.open("i1"), foundation.Developer).Is(http.StatusOK, "orders")
	s.unchanged(func() {
		s.Lacks(kept.twin().open("i1").Is(http.StatusForbidden, "session has ended").Text, "orders")
		kept.twin().submit(own.form("Run backup")).Is(http.StatusForbidden, "session has ended")
		kept.twin().submit(logOut).Is(http.StatusOK)
		s.visitor().submit(logOut).Is(http.StatusOK)
	})
	u.open("i1").Is(http.StatusOK, "orders")
	colleague.open("i1").Is(http.StatusOK, "orders")

	// One user makes a bounded number of commits, and git keeps only the recent ones.
	for range 8 {
		u.submit(logOut).Is(http.StatusOK)
		u.answer(u.open("i1"), foundation.Developer).Is(http.StatusOK, "orders")
	}
	u.submit(logOut).Is(http.StatusOK)
	u.answer(u.open("i1"), foundation.Developer).Is(http.StatusTooManyRequests)
	s.as(foundation.Auditor, "i1").open("i1").Is(http.StatusOK, "orders")
	s.Pass(3 * time.Hour)
	s.as(foundation.Developer, "i1").submit(logOut).Is(http.StatusOK)
	if file := s.Read(s.Templates, ".epoq/logouts.json"); strings.Count(file, "generation") != 1 {
		t.Error(file)
	}
}

func TestALogoutThatGitDoesNotTake(t *testing.T) {
	s := newSite(t, shape{})
	s.create(s.paris, "i1", "orders", "")
	u := s.as(foundation.Developer, "i1")
	kept, logOut := u.twin(), u.open("i1").form("Log out", "do", "logout")

	s.startWith(func(o *broker.Options) { o.ReadOnly = true }, firstKey)
	kept.twin().submit(logOut).Is(http.StatusServiceUnavailable, "this browser only")
	kept.twin().open("i1").Is(http.StatusForbidden)

	replica := s.start(firstKey)
	lift := s.Refuse(".git")
	u.submit(logOut).Is(http.StatusServiceUnavailable, "this browser only")
	u.open("i1").Is(http.StatusOK, "Simulated login")
	kept.twin().open("i1").Is(http.StatusForbidden)
	lift()
	replica.Run()
	s.Eventually("the logout is committed", func() bool { return s.Has(s.Templates, ".epoq/logouts.json") })
	s.start(firstKey)
	kept.twin().open("i1").Is(http.StatusForbidden)
}

func TestALoginBelongsToTheBrowserThatBeganIt(t *testing.T) {
	s := newSite(t, shape{})
	s.create(s.paris, "i1", "orders", "")
	u, other := s.visitor(), s.visitor()
	mine, theirs := u.open("i1"), other.open("i1")
	u.answer(theirs, foundation.Developer).Is(http.StatusBadRequest, "The login did not finish")

	// A code that was given for another browser's challenge.
	mixed, err := url.Parse(theirs.url)
	s.Must(err)
	own, err := url.Parse(mine.url)
	s.Must(err)
	query := mixed.Query()
	query.Set("state", own.Query().Get("state"))
	mixed.RawQuery = query.Encode()
	u.answer(page{url: mixed.String()}, foundation.Developer).Is(http.StatusServiceUnavailable, "Try again")

	u.answer(u.open("i1"), "nobody").Is(http.StatusForbidden, "The login was declined")
	late := u.open("i1")
	s.Pass(16 * time.Minute)
	u.answer(late, foundation.Developer).Is(http.StatusBadRequest)
}

func TestATokenThatCookiesCannotHoldIsAnError(t *testing.T) {
	s := newSite(t, shape{tokenLength: 12_000})
	u := s.visitor()
	u.answer(u.open("i1"), foundation.Developer).Is(http.StatusInternalServerError)
	s.Contains(s.Log.String(), "bytes of cookies")
}

func TestItSaysWhatIsDown(t *testing.T) {
	s := newSite(t, shape{})
	s.create(s.paris, "i1", "orders", "")
	u := s.as(foundation.Developer, "i1")
	backUp := u.open("i1").form("Run backup")
	s.unchanged(func() {
		s.down.Store(new("/v3/"))
		s.Lacks(u.open("i1").Is(http.StatusServiceUnavailable, "Cloud Foundry is not answering").Text, "orders", "127.0.0.1")
		u.submit(backUp).Is(http.StatusServiceUnavailable, "nothing was done")
		s.down.Store(new("/info"))
		s.visitor().open("i1").Is(http.StatusServiceUnavailable, "login is not working")
		u.open("i1").Is(http.StatusOK)
		s.down.Store(new("/oauth/token"))
		late := s.visitor()
		late.answer(late.open("i1"), foundation.Developer).Is(http.StatusServiceUnavailable, "login is not working", "Try again")
		s.down.Store(nil)

		lift := s.Refuse(brokertest.PushesTo(brokertest.TemplatesRepo))
		u.submit(backUp).Is(http.StatusServiceUnavailable, "not confirmed", "It has not run yet")
		lift()
		s.startWith(func(o *broker.Options) { o.ReadOnly, o.ReadOnlyMessage = true, "Moving house until noon." }, firstKey)
		u.submit(backUp).Is(http.StatusServiceUnavailable, "Moving house")
		s.Refuse(".git")
		s.Lacks(u.open("i1").Is(http.StatusOK, "orders", "This may be out of date").Text, "Run backup", "127.0.0.1")
	})
}
