package demo

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/scaffold"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// A story is the life of two instances.
type story struct {
	*environment
	orders, sessions *instance
}

func newStory(s *environment) story {
	return story{
		environment: s,
		orders:      &instance{"7c1d6f0e-2b4a-4c57-9d3e-5a8b1f0c9e21", "orders", "small", "1.0.0"},
		sessions:    &instance{"e95b2a84-61f7-4d03-b8c2-7f4e0a9d3c15", "sessions", "small", "1.0.0"},
	}
}

func (s *environment) runStory(ctx context.Context) error {
	start, t := time.Now(), newStory(s)
	fmt.Fprintln(s.out, "Epoq on loopback: the broker, the pipeline, HTTP and git are real; the BOSH director and Cloud Foundry are simulated.")
	err := steps(ctx, t.register, t.marketplace, t.create, t.bind, t.changeParameters, t.changePlan, t.refusePlan,
		t.newStemcell, t.upgrade, t.failDeploy, t.delete, t.history, t.rollout, t.cluster)
	if err == nil {
		fmt.Fprintf(s.out, "\nEvery step went as it should, in %.1f s. To send your own requests: epoq demo --serve\n", time.Since(start).Seconds())
	}
	return err
}

func steps(ctx context.Context, all ...func(context.Context) error) error {
	for _, step := range all {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (t story) marketplace(ctx context.Context) error {
	t.heading("cf marketplace")
	return t.showCatalog(ctx, "1.0.0")
}

func (t story) showCatalog(ctx context.Context, version string) error {
	catalog, err := t.call(ctx, http.MethodGet, "/v2/catalog", "", http.StatusOK)
	if err != nil {
		return err
	}
	for _, service := range catalog.Services {
		for _, plan := range service.Plans {
			t.say("%s  %s  %-12s version %s (%s)", service.Name, plan.Name, plan.Description, plan.Maintenance.Version, plan.Maintenance.Description)
			if plan.Maintenance.Version != version {
				return fmt.Errorf("the catalog should offer version %s", version)
			}
		}
	}
	return nil
}

func (t story) create(ctx context.Context) error {
	t.heading(`cf create-service redis small orders -c '{"cacheSizeMb":128}'`)
	if _, err := t.operate(ctx, http.MethodPut, t.orders, t.orders.createBody(`{"cacheSizeMb":128}`), "succeeded"); err != nil {
		return err
	}
	if err := t.checkDeployed(t.orders, deployed{1, 128, oldStemcell}); err != nil {
		return err
	}
	t.heading("cf create-service redis small sessions")
	if _, err := t.operate(ctx, http.MethodPut, t.sessions, t.sessions.createBody(""), "succeeded"); err != nil {
		return err
	}
	return t.checkDeployed(t.sessions, deployed{1, 64, oldStemcell})
}

func (t story) bindingPath() string {
	return t.orders.path() + "/service_bindings/3a5c7e90-b2d4-4f68-8a1c-5e7092b4d6f8?accepts_incomplete=true"
}

func (t story) bind(ctx context.Context) error {
	t.heading("cf bind-service shop orders")
	binding, err := t.call(ctx, http.MethodPut, t.bindingPath(), t.orders.bindBody(appGUID), http.StatusCreated)
	if err != nil {
		return err
	}
	generated, _ := t.director.Credential("/" + t.director.Name() + "/" + t.orders.deployment() + "/redis_password")
	password, _ := generated.Value.(string)
	if password == "" || !strings.Contains(string(binding.Credentials), password) {
		return errors.New("the binding lacks the password that the director generated")
	}
	t.say("PUT → 201 Created, with the password from CredHub:\n%s", strings.ReplaceAll(string(binding.Credentials), password, "***"))
	return nil
}

// update runs an update that succeeds, and only then changes what Cloud Foundry knows.
func (t story) update(ctx context.Context, i *instance, plan, parameters, version string, want deployed) error {
	if _, err := t.operate(ctx, http.MethodPatch, i, i.updateBody(plan, parameters, version), "succeeded"); err != nil {
		return err
	}
	i.plan = plan
	if version != "" {
		i.version = version
	}
	return t.checkDeployed(i, want)
}

func (t story) changeParameters(ctx context.Context) error {
	t.heading(`cf update-service orders -c '{"cacheSizeMb":256}'`)
	return t.update(ctx, t.orders, "small", `{"cacheSizeMb":256}`, "", deployed{1, 256, oldStemcell})
}

func (t story) changePlan(ctx context.Context) error {
	t.heading("cf update-service orders -p large")
	return t.update(ctx, t.orders, "large", "{}", "1.0.0", deployed{3, 256, oldStemcell})
}

func (t story) refusePlan(ctx context.Context) error {
	t.heading("cf update-service orders -p small")
	return t.refused(ctx, t.orders, t.orders.updateBody("small", "{}", "1.0.0"), http.StatusUnprocessableEntity)
}

func (t story) newStemcell(ctx context.Context) error {
	t.heading("The operator commits stemcell %s as version 1.1.0", newStemcell)
	if err := t.release(ctx, redis, oldStemcell, newStemcell, "1.0.0", "1.1.0"); err != nil {
		return err
	}
	return t.showCatalog(ctx, "1.1.0")
}

func (t story) upgrade(ctx context.Context) error {
	t.heading("cf upgrade-service orders")
	if err := t.update(ctx, t.orders, "large", "{}", "1.1.0", deployed{3, 256, newStemcell}); err != nil {
		return err
	}
	tasks := 0
	for _, task := range t.director.Tasks() {
		if task.Deployment == t.sessions.deployment() {
			tasks++
		}
	}
	if tasks != 1 {
		return fmt.Errorf("sessions should be untouched, but has had %d tasks", tasks)
	}
	if err := t.checkDeployed(t.sessions, deployed{1, 64, oldStemcell}); err != nil {
		return err
	}
	t.heading("The desired state of orders: coab-vars.yml")
	return t.show(ctx, scaffold.Templates, "show", "main:coab-depls/"+t.orders.deployment()+"/template/coab-vars.yml")
}

func (t story) failDeploy(ctx context.Context) error {
	t.heading(`cf update-service sessions -c '{"cacheSizeMb":512}', and the director fails`)
	const reason = "'redis/0f6c1a52-7b3d-4e89-a014-c25d8e7f9b36 (0)' is not running after update. Review logs for failed jobs: redis"
	defer t.director.Inject(simulator.Fault{At: simulator.Deploy, Deployment: t.sessions.deployment(), Times: 1, Reason: reason})()
	last, err := t.operate(ctx, http.MethodPatch, t.sessions, t.sessions.updateBody("small", `{"cacheSizeMb":512}`, ""), "failed")
	if err != nil {
		return err
	}
	if !strings.Contains(last.Description, "redis/0") {
		return errors.New("the failure does not give the director's reason")
	}
	fetched, err := t.call(ctx, http.MethodGet, t.sessions.path(), "", http.StatusOK)
	if err != nil {
		return err
	}
	t.say("GET → still the values in the director's manifest: %s", fetched.Parameters)
	if !strings.Contains(string(fetched.Parameters), `"cacheSizeMb":64`) {
		return errors.New("the instance shows parameters that never deployed")
	}
	return nil
}

func (t story) delete(ctx context.Context) error {
	t.heading("cf unbind-service shop orders")
	if _, err := t.call(ctx, http.MethodDelete, t.bindingPath()+"&"+t.orders.ids(), "", http.StatusOK); err != nil {
		return err
	}
	t.say("DELETE → 200 OK")
	for _, i := range []*instance{t.orders, t.sessions} {
		t.heading("cf delete-service %s", i.name)
		if _, err := t.operate(ctx, http.MethodDelete, i, "", "succeeded"); err != nil {
			return err
		}
	}
	if left := t.director.Deployments(); len(left) > 0 {
		return fmt.Errorf("the director still has %s", strings.Join(left, ", "))
	}
	t.say("director: no deployments")
	return nil
}

func (t story) history(ctx context.Context) error {
	t.heading("git log of the templates repository, oldest first")
	return t.show(ctx, scaffold.Templates, "log", "--reverse", "--format=%h %s", "main")
}

// deployed is what the story changes in a deployment.
type deployed struct {
	nodes, cacheMB int
	stemcell       string
}

// checkDeployed checks an instance's manifest on the director.
func (t story) checkDeployed(i *instance, want deployed) error {
	var manifest struct {
		Stemcells []struct{ Version string }
		Groups    []struct{ Instances int } `yaml:"instance_groups"`
	}
	text := t.director.Manifest(i.deployment())
	if err := yaml.Unmarshal([]byte(text), &manifest); err != nil || len(manifest.Stemcells) == 0 || len(manifest.Groups) == 0 {
		return fmt.Errorf("the director has no usable manifest for %s", i.name)
	}
	got := deployed{nodes: manifest.Groups[0].Instances, stemcell: manifest.Stemcells[0].Version}
	_, memory, _ := strings.Cut(text, "maxmemory ")
	if _, err := fmt.Sscanf(memory, "%dmb", &got.cacheMB); err != nil || got != want {
		return fmt.Errorf("the director runs %s as %+v, not %+v", i.name, got, want)
	}
	t.say("director: %s runs on %d VM(s) with %d MB of cache, on stemcell %s", i.name, got.nodes, got.cacheMB, got.stemcell)
	return nil
}
