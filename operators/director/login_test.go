package director_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func TestWrongSecret(t *testing.T) {
	for _, uaa := range []bool{false, true} {
		t.Run(fmt.Sprint("uaa=", uaa), func(t *testing.T) {
			sim, _ := start(t, simulator.Options{UAA: uaa})
			o := optionsFor(sim)
			o.ClientSecret = "hunter2"
			_, err := connect(t, o).Deploy(t.Context(), "x", manifest("r_1"))
			wantKind(t, err, unauthorized)
			posts := count(sim, simulator.DirectorRequest, func(r simulator.Request) bool { return r.Method == http.MethodPost })
			if strings.Contains(err.Error(), "hunter2") || posts > 1 {
				t.Errorf("error %q after %d posts", err, posts)
			}
		})
	}
}

func TestASecretWithSignsLogsIn(t *testing.T) {
	for name, o := range map[string]simulator.Options{"basic": {}, "UAA": {UAA: true}, "legacy UAA": {UAA: true, LegacyUAA: true}} {
		t.Run(name, func(t *testing.T) {
			o.ClientSecret = "a+b %2F:100%"
			_, c := start(t, o)
			if _, err := c.Deployments(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestRejectedTokenIsRenewedOnceForAllCallers(t *testing.T) {
	sim, c := start(t, simulator.Options{UAA: true})
	const rounds, callers = 3, 8
	for round := range rounds {
		sim.RevokeTokens()
		var wg sync.WaitGroup
		for i := range callers {
			wg.Go(func() {
				if _, err := c.Deploy(t.Context(), "x", manifest(fmt.Sprintf("r_%d_%d", round, i))); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
	}
	if grants, tasks := len(sim.Requests(simulator.UAARequest)), len(sim.Tasks()); grants != rounds || tasks != rounds*callers {
		t.Errorf("%d grants and %d tasks, want %d and %d", grants, tasks, rounds, rounds*callers)
	}
}

func TestTokenIsRenewedWithoutBeingRejected(t *testing.T) {
	var grants int
	var mu sync.Mutex
	// This director accepts any token, so only the expiry can cause a grant.
	c := scripted(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/info":
			fmt.Fprintf(w, `{"user_authentication":{"type":"uaa","options":{"url":"https://%s/uaa/"}}}`, r.Host)
		case "/uaa/oauth/token":
			mu.Lock()
			defer mu.Unlock()
			grants++
			fmt.Fprint(w, `{"access_token":"t","token_type":"bearer","expires_in":1}`)
		default:
			fmt.Fprint(w, "[]")
		}
	})
	began := time.Now()
	eventually(t, "a second grant", func() bool {
		ok(c.Deployments(t.Context()))
		mu.Lock()
		defer mu.Unlock()
		return grants > 1
	})
	if took := time.Since(began); took < 500*time.Millisecond {
		t.Errorf("a token good for a second was renewed after %v", took)
	}
}

func TestUAAOutageIsNotBadCredentials(t *testing.T) {
	sim, c := start(t, simulator.Options{UAA: true})
	sim.Inject(simulator.Fault{At: simulator.UAARequest, Times: 1, Status: http.StatusServiceUnavailable})
	_, err := c.Deployments(t.Context())
	wantKind(t, err, unavailable)
	ok(c.Deployments(t.Context()))
}

func TestSecretIsNotSentInClear(t *testing.T) {
	plain := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a request went out in clear") }))
	defer plain.Close()
	c := scripted(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"user_authentication":{"type":"uaa","options":{"url":%q}}}`, plain.URL)
	})
	_, err := c.Deployments(t.Context())
	wantKind(t, err, unavailable)
}
