package secret_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func TestASecretEndsUpWithTheDirectorThatTheCommitChose(t *testing.T) {
	w := brokertest.NewWorld(t)
	hubs := map[string]*simulator.Director{"north": w.Simulate(simulator.Options{}), "south": w.Simulate(simulator.Options{})}
	directors := brokertest.WithDirectors("north", "south")
	r := w.Replica(directors, func(o *broker.Options) {
		for name, hub := range hubs {
			o.Director(name).CredHub = new(brokertest.CredHubOf(hub))
		}
	})
	// Another replica takes the place on north between the request's decision and its push.
	other, overtake := w.Idle(directors), sync.Once{}
	w.Fault(func(rw http.ResponseWriter, request *http.Request, git http.Handler) {
		if strings.Contains(request.URL.Path, brokertest.PushesTo(brokertest.TemplatesRepo)) {
			overtake.Do(func() {
				w.Intercept.Store(nil)
				other.Put("first")
			})
		}
		git.ServeHTTP(rw, request)
	})
	r.Ready("i1", password("mine"))
	r.IsOn("first", "north")
	r.IsOn("i1", "south")

	north, south := site{r, hubs["north"]}, site{r, hubs["south"]}
	r.Contains(south.desired("i1"), long("mine"))
	r.Contains(strings.Join(methodsAt(hubs["north"]), " "), http.MethodPut)
	north.keeps()
	south.keeps("mine")
}

func methodsAt(hub *simulator.Director) (methods []string) {
	for _, request := range hub.Requests(simulator.CredHubRequest) {
		methods = append(methods, request.Method)
	}
	return methods
}
