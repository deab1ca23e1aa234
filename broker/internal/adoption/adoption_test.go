package adoption_test

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/adoption"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func TestAnAdoptedInstanceIsOrdinary(t *testing.T) {
	s := newSite(t, "credhub_ref: true", "max_instances: 0", "errands: {post_deploy: [db]}")
	const oldBinding, neighbour = "/c/db-service/i1/old/credentials", "/odb/db-service/" + name + "0/token"
	s.director.SetCredential(oldBinding, "json", map[string]any{"password": "clear-SECRET"})
	s.director.SetCredential(neighbour, "value", "x")
	s.director.SetConfig(simulator.Config{Type: "cloud", Name: name + "0"}, "vm_extensions: [{name: neighbours}]")

	s.Delete("i1").Is(http.StatusServiceUnavailable)
	s.Unbind("i1", "old").Is(http.StatusServiceUnavailable)
	s.Put("i1").Is(http.StatusConflict)
	for _, answer := range []brokertest.Response{s.Get("i1"), s.Patch("i1"), s.Bind("i1", "new")} {
		answer.Is(http.StatusUnprocessableEntity, "moving the instance")
	}
	before, dry := fmt.Sprint(s.Files(), s.director.CredentialNames()), order()
	dry.DryRun = true
	s.Contains(s.adoptWith(dry, s.pipeline.Adopting()), "can be adopted", "Parameters:[size=7]", "Variables:[admin_password token]")
	s.Contains(fmt.Sprint(s.Files(), s.director.CredentialNames()), before)

	s.adopt(adoption.Adopted)
	s.adopt(adoption.AlreadyAdopted)
	s.isUntouched()
	s.Contains(s.doctor(), "[] []")
	s.Get("i1").Is(http.StatusOK, `"size":7`)
	s.Put("i1", brokertest.Parameters(`{"size":7}`)).Is(http.StatusOK)

	s.Bind("i1", "new").Is(http.StatusCreated)
	s.Contains(s.adapterFile("input"), `password: \"clear-SECRET\"`, "token: ((token))", `\"((token))\":\"odb-SECRET\"`)
	s.Must(os.WriteFile(filepath.Join(s.dir, "broken"), nil, 0o600))
	s.Unbind("i1", "old").Is(http.StatusBadGateway)
	s.Contains(fmt.Sprint(s.director.CredentialNames()), oldBinding)
	s.Must(os.Remove(filepath.Join(s.dir, "broken")))
	s.Unbind("i1", "old").Is(http.StatusOK)
	s.Contains(s.adapterFile("input"), "delete_binding", `"binding_id":"old"`)
	s.Lacks(fmt.Sprint(s.director.CredentialNames()), oldBinding)

	s.Run()
	token := s.Patch("i1", brokertest.Parameters(`{"size":8}`)).Token()
	s.Must(s.pipeline.Once(t.Context()))
	s.Poll("i1", token, completion.Succeeded)
	s.runsWith("disk:8G", "password:clear-SECRET", "token:odb-SECRET")

	token = s.Delete("i1").Token()
	s.Contains(fmt.Sprint(s.director.CredentialNames(), s.director.Configs()), odbSecret, name+"}")
	s.Eventually("it is dismantled", func() bool { return s.Record("i1").Deletion.Cleared })
	s.Must(s.pipeline.Once(t.Context()))
	s.Await("i1", token, completion.Succeeded)
	s.Eventually("what is its own is gone", func() bool {
		s.Sync()
		return !slices.Contains(s.director.CredentialNames(), odbSecret)
	})
	s.Contains(fmt.Sprint(s.director.Configs(), s.director.CredentialNames()), "[{cloud "+name+"0}]", neighbour)
	s.Lacks(s.Objects()+s.Log.String(), "SECRET")
}

func TestAnAdoptedInstanceIsBackedUpWithThePasswordThatItHad(t *testing.T) {
	s := newSite(t, `backups: {machine: db/first, backup: "test ((admin_password)) = $WANTED && echo rows", restore: cat}`)
	s.director.SetMachineEnv(func(string) []string { return []string{"WANTED=clear-SECRET"} })
	s.adopt(adoption.Adopted)
	s.isUntouched()
	s.Send(http.MethodPost, brokertest.InstancePath("i1")+"/extensions/backup/runs", "").Is(http.StatusAccepted)
	s.Must(s.pipeline.Once(t.Context()))
	stored, err := s.store.List(t.Context(), "i1")
	s.Must(err)
	s.Contains(fmt.Sprintf("%+v", stored), "Deployment:"+name)
}

func TestWhatIsNotAdopted(t *testing.T) {
	deploy := func(pairs ...string) func(*site) {
		return func(s *site) { s.Must(s.director.SetManifest(name, strings.NewReplacer(pairs...).Replace(running))) }
	}
	for want, spoil := range map[string]func(*site){
		"instances is 2 there and 1 in the model": deploy("instances: 1", "instances: 2"),
		"properties/extra is only there":          deploy("disk:", "extra: other-SECRET, disk:"),
		"parameters.size must be at most 100":     deploy("7G", "700G"),
		"cannot be stored as a password":          deploy("clear-SECRET", "[clear-SECRET]"),
		"another Epoq or COAB owns it":            deploy("update:", "coab_completion_marker: {instance_id: i1}\nupdate:"),
		"/tags is only in the model":              func(s *site) { s.Edit(brokertest.ModelFile, "variables:", "tags: {a: b}\nvariables:") },
		"list it under secret_parameters":         func(s *site) { s.Edit(brokertest.ModelFile, "((admin_password))", "((parameters.word))") },
		"is not overwritten":                      func(s *site) { s.director.SetCredential(stored, "password", "other-SECRET") },
		"kept has a newer version":                func(s *site) { s.director.SetCredential("/simulator/"+name+"/kept", "password", "new-SECRET") },
		"vm_extensions/own": func(s *site) {
			s.director.SetConfig(simulator.Config{Type: "cloud", Name: name}, "vm_extensions: [{name: own, cloud_properties: {a: b}}]")
		},
		"addons/dns": func(s *site) {
			s.director.SetConfig(simulator.Config{Type: "runtime", Name: "dns"}, "addons: [{name: dns}]")
		},
		"failed among its machines": func(s *site) { s.Must(s.director.FailDeploy(name, running)) },
		"has stopped":               func(s *site) { s.Must(s.director.Stop(name, "db", true)) },
		"is running on it": func(s *site) {
			s.director.Inject(simulator.Fault{At: simulator.Render, Hold: true})
			_, err := s.client.Deploy(s.T.Context(), "", []byte(running))
			s.Must(err)
		},
		"which is another broker's": func(s *site) {
			s.director.SetCredential("/odb/staging/"+name+"/token", "value", "odb-SECRET")
			deploy("db-service", "staging")(s)
		},
		"that of another instance": func(s *site) {
			s.Must(s.director.Remove(name))
			s.Put("i1").Token()
			deploy()(s)
		},
	} {
		t.Run(want, func(t *testing.T) {
			s := newSite(t)
			spoil(s)
			before := fmt.Sprint(s.Files(), s.director.CredentialNames(), len(s.director.Tasks()))
			s.adopt(adoption.Refused, want)
			s.Contains(fmt.Sprint(s.Files(), s.director.CredentialNames(), len(s.director.Tasks())), before)
			s.isUntouched()
		})
	}
}

func TestTheValueInUseIsTakenAndASecretParameterStaysOutOfGit(t *testing.T) {
	s := newSite(t, "secret_parameters: [word]")
	s.Edit(brokertest.ModelFile, "((admin_password))", "((parameters.word))")
	s.Edit(brokertest.ModelFile, "((token))", "((parameters.token))")
	s.director.SetCredential(odbSecret, "value", "never-deployed-SECRET")
	s.adopt(adoption.Adopted, "Parameters:[size=7 token word]")
	s.runsWith("password:clear-SECRET", "token:odb-SECRET")
	s.isUntouched()
}

func TestTheModelIsComparedWithItsDirectorsVars(t *testing.T) {
	s := newSite(t, "vars: {extension: usual}", "directors: {default: {plans: [large], vars: {extension: own}}}")
	s.Edit(brokertest.ModelFile, "[own]", "[((extension))]")
	s.adopt(adoption.Refused, "does not offer the plan small on the director default")
	s.Edit(brokertest.ServiceFile, "plans: [large], ", "")
	s.adopt(adoption.Adopted)
}

func TestAnAdoptionCanBeStoppedAndRunAgain(t *testing.T) {
	s := newSite(t)
	lift := s.director.Inject(simulator.Fault{At: simulator.CredHubRequest, Match: "PUT", After: true, Drop: true})
	s.adopt(adoption.Refused, "CredHub")
	lift()

	s.Contains(s.adoptWith(order(), stopped{s.pipeline.Adopting()}), "run the command again")
	s.Remove(s.Secrets, s.Reader.Paths(name).Enable)
	s.Patch("i1", brokertest.Parameters(`{"size":8}`)).Is(http.StatusUnprocessableEntity)
	s.Delete("i1").Is(http.StatusUnprocessableEntity)
	s.Get("i1").Is(http.StatusOK)
	s.Unbind("i1", "old").Is(http.StatusOK)
	_, i, err := s.Fleet.LookUp(t.Context(), "i1", lifecycle.Fetch)
	s.Must(err)
	s.Lacks(i.SignOfRewind(), "secrets repository")

	// The pipeline looks again, at what has changed since the record was committed.
	s.Must(s.director.SetManifest(name, strings.Replace(running, "disk: 7G", "disk: 9G, extra: other-SECRET", 1)))
	s.restart()
	s.adopt(adoption.Refused, "properties/extra is only there")
	s.Contains(s.doctor(), "epoq adopt --service db "+name)
	s.Lacks(s.doctor(), "delete-deployment", "epoq delete", "epoq redeploy")
	s.Delete("i1").Is(http.StatusUnprocessableEntity)

	s.Must(s.director.SetManifest(name, strings.Replace(running, "7G", "9G", 1)))
	s.adopt(adoption.Adopted, "size=9")
	s.runsWith("disk:9G", "password:clear-SECRET")
	s.Contains(s.doctor(), "[] []")
	s.isUntouched()
}

func TestTheWayBackAndForth(t *testing.T) {
	s := newSite(t)
	s.adopt(adoption.Adopted)
	s.Must(s.director.SetManifest(name, strings.Replace(running, "7G", "9G", 1)))
	s.Contains(s.doctor(), "no marker any more", "epoq adopt --service db")

	token := s.Patch("i1", brokertest.Parameters(`{"size":8}`)).Token()
	s.FailsWith(s.pipeline.Once(t.Context()), "left untouched")
	s.Poll("i1", token, completion.Failed, "Nothing was changed")
	s.Contains(s.adoptWith(broker.AdoptionOrder{Service: "db", Deployments: []string{name}}, s.pipeline.Adopting()), "Outcome:adopted", "size=9")
	s.Get("i1").Is(http.StatusOK, `"size":9`)
	s.isUntouched()
}

func TestALostAdoptionIsNoticed(t *testing.T) {
	s := newSite(t)
	s.Contains(s.doctor(), "[] []")
	s.adopt(adoption.Adopted)
	s.Remove(s.Templates, brokertest.RecordPath("i1"), s.Reader.Paths(name).Dir)
	s.restart()
	s.Contains(s.doctor(), "neither templates nor a record")
	s.Delete("i1").Is(http.StatusInternalServerError)

	s.Remove(s.Secrets, s.Reader.Paths(name).Dir)
	s.Contains(s.doctor(), "It was adopted, and no record names it")
	s.Delete("i1").Is(http.StatusServiceUnavailable)
	s.adopt(adoption.Refused, "rewound")
}

func TestADeploymentByHandKeepsItsNameAndTheConfigsOfThatName(t *testing.T) {
	s := newSite(t)
	s.Must(s.director.SetManifest("mine", strings.Replace(running, name, "mine", 1)))
	s.director.SetConfig(simulator.Config{Type: "cloud", Name: "mine"}, "")
	mine := order()
	mine.Deployments = []string{"mine"}
	s.Contains(s.adoptWith(mine, s.pipeline.Adopting()), "give --id")
	mine.ID = "i2"
	s.Contains(s.adoptWith(mine, s.pipeline.Adopting()), "Outcome:adopted")
	mine.ID = "i3"
	s.Contains(s.adoptWith(mine, s.pipeline.Adopting()), "belongs to another instance")

	s.Run()
	s.Delete("i2").Token()
	s.Eventually("it is dismantled", func() bool { return s.Record("i2").Deletion.Cleared })
	s.Must(s.pipeline.Once(t.Context()))
	s.Eventually("its variables are gone", func() bool {
		s.Sync()
		return !strings.Contains(fmt.Sprint(s.director.CredentialNames()), "/mine/")
	})
	s.Contains(fmt.Sprint(s.director.Configs(), s.director.CredentialNames()), "{cloud mine}", odbSecret)
}

func TestTheOnDemandBrokersOperationsArePolled(t *testing.T) {
	s := newSite(t)
	poll := func(id, kind string, task int, more string) brokertest.Response {
		return s.PollNow(id, url.QueryEscape(fmt.Sprintf(`{"BoshTaskID":%d,"OperationType":%q%s}`, task, kind, more)))
	}
	lift := s.director.Inject(simulator.Fault{At: simulator.Render, Hold: true})
	task, err := s.client.Deploy(t.Context(), "with-errands", []byte(running))
	s.Must(err)
	poll("i1", "update", task, "").Is(http.StatusOK, `"in progress"`)
	lift()
	s.Eventually("it has succeeded", func() bool { return poll("i1", "update", task, "").Field("state") == "succeeded" })
	poll("i1", "create", task, `,"BoshContextID":"with-errands","Errands":[{"Name":"smoke"}]`).Is(http.StatusOK, `"failed"`, "errands")
	poll("i1", "update", task+100, "").Is(http.StatusOK, `"failed"`, "no longer known")
	poll("i1", "delete", task, "").Is(http.StatusOK, `"failed"`, "still there")
	poll("i2", "delete", task, "").Is(http.StatusGone)
	poll("i2", "update", task, "").Is(http.StatusNotFound)

	s.adopt(adoption.Adopted)
	poll("i1", "delete", task, "").Is(http.StatusOK, `"failed"`)
	s.director.Inject(simulator.Fault{At: simulator.DirectorRequest, Drop: true})
	poll("i2", "delete", task, "").Is(http.StatusServiceUnavailable)
}
