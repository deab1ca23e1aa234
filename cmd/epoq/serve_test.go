package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestBuiltinPipeline(t *testing.T) {
	in := newInstallation(t)
	director := in.withDirector()
	in.edit("epoq.yml", "kind: external", "kind: builtin")
	in.set("retain_deleted: 72h")
	broker := in.serve()

	broker.create("i1")
	broker.ends("i1", "succeeded")
	if rendered := in.epoq(0, "render", "i1"); rendered != director.Manifest("r_i1") || rendered != in.git("secrets.git", "show", "main:coab-depls/r_i1/r_i1.yml") {
		t.Errorf("the director and the secrets repository should both have:\n%s", rendered)
	}

	// The broker dies while the director works, and the next one takes up the task.
	release := director.Inject(simulator.Fault{At: simulator.Deploy, Hold: true})
	broker.resize("i1", 200)
	in.eventually("the task is submitted", func() bool { return len(director.Tasks()) == 2 })
	broker.kill()
	broker = in.serve()
	release()
	broker.ends("i1", "succeeded")
	if tasks := len(director.Tasks()); tasks != 2 {
		t.Errorf("two deploys took %d tasks", tasks)
	}
	in.contains(in.epoq(0, "doctor"), "agree")

	broker.delete("i1")
	broker.ends("i1", "succeeded")
	broker.send(http.StatusNotFound, http.MethodGet, instance("i1"), "")
	in.contains(in.epoq(0, "undelete", "i1"), "epoq 4.")
	in.eventually("it is deployed again", func() bool {
		status, text := broker.try(http.MethodGet, instance("i1"), "")
		return status == http.StatusOK && strings.Contains(text, `"cacheSizeMb":200`)
	})
	in.contains(in.epoq(1, "undelete", "i1"), "not deleted")

	// Records that are lost leave an orphan, which is reported and not deleted.
	broker.kill()
	in.commit("templates", func() { in.must(os.RemoveAll(filepath.Join(in.dir, "templates/.epoq/instances"))) })
	in.contains(in.epoq(1, "doctor", "--json"), `"deployment_name": "r_i1"`, "orphan")
	in.epoq(0, "pipeline", "--once")
	in.contains(fmt.Sprint(director.Deployments()), "r_i1")
}

func TestExternalPipelineThatKnowsOnlyGit(t *testing.T) {
	in := newInstallation(t)
	broker := in.serve()
	const manifest, failure = "secrets/coab-depls/r_i1/r_i1.yml", "secrets/coab-depls/r_i1/r_i1-last-deployment-failure.yml"
	// As COA's hook does it, and saved on Windows.
	marked := func() string {
		vars := strings.TrimPrefix(in.git("templates.git", "show", "main:coab-depls/r_i1/template/coab-vars.yml"), "---")
		return strings.ReplaceAll("\uFEFFname: r_i1\ncoab_completion_marker:"+strings.ReplaceAll(vars, "\n", "\n   "), "\n", "\r\n")
	}

	broker.create("i1")
	in.contains(broker.poll("i1"), "in progress")
	in.commit("secrets", func() { in.write(manifest, marked()) })
	broker.ends("i1", "succeeded")

	broker.resize("i1", 200)
	in.commit("secrets", func() { in.write(failure, marked()) })
	broker.ends("i1", "failed")
	in.contains(broker.send(http.StatusOK, http.MethodGet, instance("i1"), ""), `"cacheSizeMb":64`)

	broker.resize("i1", 200)
	in.contains(broker.poll("i1"), "in progress")
	broker.kill()
	in.commit("secrets", func() { in.write(manifest, marked()) })
	broker = in.serve()
	broker.ends("i1", "succeeded")

	broker.delete("i1")
	in.contains(broker.poll("i1"), "in progress")
	in.commitDeletion()
	broker.ends("i1", "succeeded")
}

// commitDeletion says, with git alone, that the deployment of i1 has gone.
func (in *installation) commitDeletion() {
	in.t.Helper()
	file := strings.TrimSpace(in.git("templates.git", "ls-tree", "-r", "--name-only", "main", ".epoq/instances"))
	rec, err := record.Parse([]byte(in.git("templates.git", "show", "main:"+file)))
	in.must(err)
	paths := templates.NewReader("coab-depls", nil).Paths(rec.Deployment)
	in.commit("secrets", func() {
		in.must(os.Remove(filepath.Join(in.dir, "secrets", paths.Manifest)))
		in.must(os.RemoveAll(filepath.Join(in.dir, "secrets", paths.Failure)))
		in.write("secrets/"+paths.Report, fmt.Sprintf(`{"format":2,"epoq":"%s","action":"delete","state":"succeeded"}`, rec.Last().Epoq))
	})
}

// TestKillBetweenAnyTwoSteps kills the broker before and after each of its pushes
// in a create and a delete. A request with no answer is sent again, as a platform's user would.
func TestKillBetweenAnyTwoSteps(t *testing.T) {
	t.Parallel()
	pushes := []string{"create", "enable", "record success", "delete", "disable", "dismantle", "record deletion"}
	for n := range 2 * len(pushes) {
		t.Run(fmt.Sprint([]string{"before ", "after "}[n%2], pushes[n/2]), func(t *testing.T) {
			in := newInstallation(t)
			var broker atomic.Pointer[process]
			var mu sync.Mutex
			seen := 0
			in.overHTTP(func(git http.Handler) http.Handler {
				return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if !strings.HasSuffix(r.URL.Path, "/git-receive-pack") {
						git.ServeHTTP(w, r)
						return
					}
					mu.Lock()
					defer mu.Unlock()
					seen++
					if seen != n/2+1 {
						git.ServeHTTP(w, r)
					} else {
						if n%2 == 1 {
							git.ServeHTTP(httptest.NewRecorder(), r)
						}
						broker.Load().kill()
					}
					if strings.Contains(in.files("secrets"), "enable-deployment.yml") && !strings.Contains(in.files("templates"), "r_i1/template/coab-vars.yml") {
						t.Errorf("after push %d the deployment is enabled without its templates", seen)
					}
				})
			})
			first := in.serve()
			broker.Store(first)
			alive := func(what string, condition func(*process) bool) {
				in.eventually(what, func() bool {
					select {
					case <-broker.Load().exited:
						broker.Store(in.serve())
					default:
					}
					return condition(broker.Load())
				})
			}
			acknowledged := func(method, body string) {
				alive(method+" is acknowledged", func(p *process) bool {
					status, _ := p.try(method, instance("i1"), body)
					return status == http.StatusAccepted
				})
			}
			recorded := func(successes int) {
				alive("the success is on record", func(*process) bool {
					return strings.Count(in.git("templates.git", "log", "--format=%s"), "record outcome") == successes
				})
			}

			acknowledged(http.MethodPut, createBody)
			alive("it is enabled", func(*process) bool { return strings.Contains(in.files("secrets"), "r_i1/enable-deployment.yml") })
			in.commit("secrets", func() { in.write("secrets/coab-depls/r_i1/r_i1.yml", in.epoq(0, "render", "i1")) })
			recorded(1)
			acknowledged(http.MethodDelete, "")
			alive("it is dismantled", func(*process) bool { return !strings.Contains(in.files("templates"), "r_i1/") })
			in.commitDeletion()
			recorded(2)

			alive("it has been restarted", func(p *process) bool { return p != first })
			broker.Load().ends("i1", "succeeded")
			log := in.git("templates.git", "log", "--format=%s")
			besideReport := strings.Replace(in.files("secrets"), templates.NewReader("coab-depls", nil).Paths("r_i1").Report, "", 1)
			if strings.Count(log, ": create instance") != 1 || strings.Count(log, ": delete instance") != 1 || strings.Contains(besideReport, "r_i1") {
				t.Errorf("the history is:\n%sand the secrets are:\n%s", log, in.files("secrets"))
			}
		})
	}
}

func TestSIGTERMFinishesWhatWasAccepted(t *testing.T) {
	in := newInstallation(t)
	held, release := make(chan bool, 2), make(chan bool)
	in.overHTTP(func(git http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/git-receive-pack") {
				held <- true
				<-release
			}
			git.ServeHTTP(w, r)
		})
	})
	broker := in.serve()
	answered := make(chan int)
	go func() {
		status, _ := broker.try(http.MethodPut, instance("i1"), createBody)
		answered <- status
	}()
	<-held
	in.must(broker.Process.Signal(syscall.SIGTERM))
	in.eventually("it takes no more requests", func() bool {
		status, _ := broker.try(http.MethodGet, "/healthz", "")
		return status == 0
	})
	close(release)
	if status := <-answered; status != http.StatusAccepted {
		t.Errorf("the request under way got %d", status)
	}
	broker.exitsWith(0)
	in.contains(in.files("secrets"), "r_i1/enable-deployment.yml")
}

func TestGitThatIsDownAtStartOrHangs(t *testing.T) {
	in := newInstallation(t)
	in.edit("epoq.yml", "poll_interval: 100ms", "poll_interval: 100ms\n  timeout: 2s")
	var state atomic.Value
	state.Store("down")
	in.overHTTP(func(git http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch state.Load() {
			case "down":
				http.Error(w, "down", http.StatusBadGateway)
			case "hung":
				_, _ = io.Copy(io.Discard, r.Body) // or the server would not notice the client leave
				<-r.Context().Done()
			default:
				git.ServeHTTP(w, r)
			}
		})
	})
	broker := in.serve()
	broker.send(http.StatusOK, http.MethodGet, "/healthz", "")
	for _, path := range []string{"/readyz", "/v2/catalog", instance("i1"), "/v2/service_instances/i1/last_operation"} {
		broker.send(http.StatusServiceUnavailable, http.MethodGet, path, "")
	}
	broker.send(http.StatusServiceUnavailable, http.MethodDelete, instance("i1"), "")

	state.Store("up")
	in.eventually("it is ready", func() bool {
		status, _ := broker.try(http.MethodGet, "/readyz", "")
		return status == http.StatusOK
	})
	broker.create("i1")
	state.Store("hung")
	broker.send(http.StatusServiceUnavailable, http.MethodPut, instance("i2"), createBody)
	in.contains(broker.poll("i1"), "in progress")
}

func TestSlowClientsAreCutOff(t *testing.T) {
	in := newInstallation(t)
	broker := in.serve()
	var slow []net.Conn
	for _, sent := range []string{"", "GET /healthz HTTP/1.1\r\nHost: x\r\n", "PUT /healthz HTTP/1.1\r\nHost: x\r\nContent-Length: 100\r\n\r\n{"} {
		conn, err := net.Dial("tcp", strings.TrimPrefix(broker.url, "http://"))
		in.must(err)
		defer func() { _ = conn.Close() }()
		_, err = io.WriteString(conn, sent)
		in.must(err)
		slow = append(slow, conn)
	}
	broker.create("i1")
	for i, conn := range slow {
		in.must(conn.SetDeadline(time.Now().Add(90 * time.Second)))
		if _, err := io.Copy(io.Discard, conn); os.IsTimeout(err) {
			t.Errorf("connection %d is still open", i)
		}
	}
}
