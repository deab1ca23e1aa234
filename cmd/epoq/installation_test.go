package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/epoq-broker/epoq/broker/databases/localserver/servertest"
	"github.com/epoq-broker/epoq/gitstore/gittest"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// binary is the built command, which these tests run as its users do.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "epoq-test-")
	if err != nil {
		panic(err)
	}
	binary = filepath.Join(dir, "epoq")
	code := 1
	if out, err := exec.Command("go", "build", "-ldflags=-w", "-o", binary, ".").CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "building epoq: %v\n%s", err, out)
	} else {
		code = servertest.Run(m)
	}
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

// An installation is a directory to run epoq in.
type installation struct {
	t   *testing.T
	dir string
	env []string
	// A long patience makes each wait longer than usual, and its looks rarer. interrupted ends them all.
	patience    time.Duration
	interrupted <-chan struct{}
}

func newDirectory(t *testing.T) *installation {
	t.Parallel()
	in := &installation{t: t, dir: t.TempDir()}
	// A git that a killed broker had started may be writing still.
	dir := in.dir
	t.Cleanup(func() { in.eventually("the directory is removed", func() bool { return os.RemoveAll(dir) == nil }) })
	return in
}

// newInstallation is what `epoq init` makes, with a free port, a known password and
// quick polls. It reaches its repositories over HTTP, where polls cost little.
// They are on disk, but most requests run no git program: see gittest.ServeQuickly, and overHTTP for real git.
func newInstallation(t *testing.T) *installation {
	in := newLocalInstallation(t)
	in.serveGit()
	return in
}

// newLocalInstallation reaches its repositories by their paths, and so runs git for each poll.
func newLocalInstallation(t *testing.T) *installation {
	in := newDirectory(t)
	in.initialize()
	return in
}

// initialized runs `epoq init` once for all tests, and returns its directory.
var initialized = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(filepath.Dir(binary), "initialized")
	for _, command := range [][]string{
		{binary, "init", dir},
		// Git would start a program after each push, only to find nothing to do.
		{"git", "-C", filepath.Join(dir, "templates.git"), "config", "receive.autogc", "false"},
		{"git", "-C", filepath.Join(dir, "secrets.git"), "config", "receive.autogc", "false"},
	} {
		if out, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("%q: %w: %s", command, err, out)
		}
	}
	return dir, nil
})

func (in *installation) initialize() {
	original, err := initialized()
	in.must(err)
	in.must(os.CopyFS(in.dir, os.DirFS(original)))
	in.must(os.Chmod(filepath.Join(in.dir, "epoq.yml"), 0o600))
	in.write("epoq.yml", regexp.MustCompile(`(username: cf\s+password: )".*"`).ReplaceAllString(in.read("epoq.yml"), `$1"$${PASSWORD}"`))
	in.edit("epoq.yml", "127.0.0.1:8080", "127.0.0.1:0", "poll_interval: 2s", "poll_interval: 100ms")
	in.env = []string{"PASSWORD=" + password}
}

// needs skips a test on a machine that lacks a program, except in CI.
func needs(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") == "" {
			t.Skipf("%s is not installed", program)
		}
	}
}

const password = `s3cret: "#'`

func (in *installation) must(err error) {
	in.t.Helper()
	if err != nil {
		in.t.Fatal(err)
	}
}

func (in *installation) read(name string) string {
	in.t.Helper()
	data, err := os.ReadFile(filepath.Join(in.dir, name))
	in.must(err)
	return string(data)
}

func (in *installation) write(name, content string) {
	in.t.Helper()
	path := filepath.Join(in.dir, name)
	in.must(os.MkdirAll(filepath.Dir(path), 0o755))
	in.must(os.WriteFile(path, []byte(content), 0o644))
}

// edit replaces text, given in pairs, in a file.
func (in *installation) edit(name string, pairs ...string) {
	in.t.Helper()
	text := in.read(name)
	for i := 0; i < len(pairs); i += 2 {
		in.contains(text, pairs[i])
		text = strings.Replace(text, pairs[i], pairs[i+1], 1)
	}
	in.write(name, text)
}

func (in *installation) contains(text string, parts ...string) {
	in.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			in.t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

func (in *installation) eventually(what string, condition func() bool) {
	in.t.Helper()
	deadline := time.Now().Add(max(in.patience, 90*time.Second))
	for began := time.Now(); !condition(); began = time.Now() {
		// A look that runs a program rests for as long as it took, and so leaves time for what it awaits.
		rest := max(25*time.Millisecond, in.patience/5000, time.Since(began))
		select {
		case <-in.interrupted:
			in.t.Fatalf("interrupted while waiting until %s", what)
		case <-time.After(rest):
		}
		if time.Now().After(deadline) {
			in.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (in *installation) command(program string, args ...string) *exec.Cmd {
	command := exec.Command(program, args...)
	command.Dir = in.dir
	command.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "PATH="+filepath.Dir(binary)+string(os.PathListSeparator)+os.Getenv("PATH"))
	command.Env = append(command.Env, "GOGC=400") // it saves a sixth of a short command's time
	command.Env = append(command.Env, in.env...)
	return command
}

// run checks a program's exit code. It returns the standard output, and the
// standard error too when the code is not 0.
func (in *installation) run(code int, program string, args ...string) string {
	in.t.Helper()
	var stdout, stderr bytes.Buffer
	command := in.command(program, args...)
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); command.ProcessState.ExitCode() != code {
		in.t.Fatalf("%s %q should exit %d: %v\n%s%s", filepath.Base(program), args, code, err, &stdout, &stderr)
	}
	if code != 0 {
		return stdout.String() + stderr.String()
	}
	return stdout.String()
}

func (in *installation) epoq(code int, args ...string) string {
	in.t.Helper()
	return in.run(code, binary, args...)
}

func (in *installation) git(dir string, args ...string) string {
	in.t.Helper()
	return in.run(0, "git", append([]string{"-C", dir, "-c", "user.name=Test", "-c", "user.email=test@localhost", "-c", "maintenance.auto=false"}, args...)...)
}

func (in *installation) files(repository string) string {
	return in.git(repository+".git", "ls-tree", "-r", "--name-only", "main")
}

// listed returns the state of each instance that is not deleted.
func (in *installation) listed() map[string]string {
	var instances []struct {
		ID    string `json:"instance_id"`
		State string
	}
	in.must(json.Unmarshal([]byte(in.epoq(0, "instances", "--json")), &instances))
	states := map[string]string{}
	for _, i := range instances {
		states[i.ID] = i.State
	}
	return states
}

func mustEqual[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// commit pushes, with the git program, what change does to the working copy
// that is named after a repository.
func (in *installation) commit(repository string, change func()) {
	in.t.Helper()
	in.must(os.RemoveAll(filepath.Join(in.dir, repository)))
	in.git(".", "clone", "--no-local", repository+".git")
	change()
	in.git(repository, "add", "--all")
	in.git(repository, "commit", "--message", "Edit")
	pushed := func() bool { return in.command("git", "-C", repository, "push").Run() == nil }
	if pushed() {
		return
	}
	in.eventually("the push is accepted", func() bool {
		in.git(repository, "pull", "--rebase")
		return pushed()
	})
}

// set adds a top-level line to the example's service file.
func (in *installation) set(line string) {
	in.commit("templates", func() { in.edit("templates/services/redis.yml", "\ncatalog:", "\n"+line+"\ncatalog:") })
}

// repositoryURL finds a repository's path or URL in epoq.yml. Its group is the name.
var repositoryURL = regexp.MustCompile(`url: \S*(templates|secrets)\.git"?`)

// serveGit puts the repositories behind a server that seldom runs git, and ignores their configuration.
func (in *installation) serveGit() { in.useGitServer(gittest.ServeQuickly(in.dir)) }

// overHTTP puts the repositories behind real git, which wrap may interfere with.
func (in *installation) overHTTP(wrap func(http.Handler) http.Handler) {
	in.useGitServer(wrap(gittest.Serve(in.dir)))
}

func (in *installation) useGitServer(git http.Handler) {
	server := httptest.NewServer(git)
	in.t.Cleanup(server.Close)
	config := in.read("epoq.yml")
	mustEqual(in.t, "repositories in epoq.yml", 2, len(repositoryURL.FindAllString(config, -1)))
	in.write("epoq.yml", repositoryURL.ReplaceAllString(config, "url: "+server.URL+"/$1.git"))
}

// withDirector configures a new simulated director, which has what the example needs.
func (in *installation) withDirector() *simulator.Director {
	d, err := simulator.Start(simulator.Options{
		UAA:       true,
		Stemcells: []simulator.Stemcell{{Name: "jammy", OS: "ubuntu-jammy", Version: "1.719"}},
		Releases:  []simulator.Release{{Name: "redis", Version: "15.3.5"}, {Name: "bpm", Version: "1.2.17"}},
	})
	in.must(err)
	in.t.Cleanup(d.Close)
	in.write("director-ca.pem", d.CACert())
	config, _, _ := strings.Cut(in.read("epoq.yml"), "director: {")
	in.write("epoq.yml", config+fmt.Sprintf("director: {url: %q, ca_cert: director-ca.pem, client: %q, client_secret: %q}\n", d.URL(), d.Client(), d.ClientSecret()))
	return d
}

// withCredHubOf adds a director's CredHub to the configuration.
func (in *installation) withCredHubOf(d *simulator.Director) {
	in.write("epoq.yml", in.read("epoq.yml")+fmt.Sprintf("credhub: {url: %q, ca_cert: director-ca.pem, client: %q, client_secret: %q, director_name: %q}\n",
		d.CredHubURL(), d.Client(), d.ClientSecret(), d.Name()))
}

// A process is a running epoq.
type process struct {
	*installation
	*exec.Cmd
	mu     sync.Mutex
	output bytes.Buffer
	exited chan struct{}
	url    string // of the broker
}

func (p *process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(data)
}

func (p *process) printed() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// start runs epoq until its output matches pattern, and returns the pattern's group.
func (in *installation) start(pattern string, args ...string) (*process, string) {
	in.t.Helper()
	p := &process{installation: in, Cmd: in.command(binary, args...), exited: make(chan struct{})}
	p.Stdout, p.Stderr = p, p
	in.must(p.Start())
	go func() {
		_ = p.Wait() // tests read the exit code
		close(p.exited)
	}()
	in.t.Cleanup(func() {
		p.kill()
		if in.t.Failed() {
			in.t.Logf("epoq %v said:\n%s", args, p.printed())
		}
	})
	var match []string
	in.eventually("epoq has started", func() bool {
		select {
		case <-p.exited:
			in.t.Fatalf("epoq %v has exited", args)
		default:
		}
		match = regexp.MustCompile(pattern).FindStringSubmatch(p.printed())
		return match != nil
	})
	return p, match[1]
}

func (p *process) kill() {
	_ = p.Process.Kill() // it may have exited
	<-p.exited
}

func (p *process) exitsWith(code int) {
	p.t.Helper()
	<-p.exited
	if got := p.ProcessState.ExitCode(); got != code {
		p.t.Fatalf("epoq exited with %d, want %d", got, code)
	}
}

func (in *installation) serve() *process {
	in.t.Helper()
	p, address := in.start(`msg=listening address=(\S+) `, "serve")
	p.url = "http://" + address
	return p
}

// try sends a request to the broker. The status is 0 when no answer came.
func (p *process) try(method, path, body string) (status int, text string) {
	request, err := http.NewRequest(method, p.url+path, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	request.SetBasicAuth("cf", password)
	request.Header.Set("X-Broker-API-Version", "2.15")
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(data)
}

func (p *process) send(want int, method, path, body string) string {
	p.t.Helper()
	status, text := p.try(method, path, body)
	if status != want {
		p.t.Fatalf("%s %s: got %d, want %d: %s", method, path, status, want, text)
	}
	return text
}

func instance(id string) string {
	return "/v2/service_instances/" + id + "?accepts_incomplete=true&service_id=redis-service&plan_id=small"
}

const createBody = `{"service_id":"redis-service","plan_id":"small","organization_guid":"o1","space_guid":"s1"}`

// accepted returns the epoq of the operation that a request starts.
func (p *process) accepted(method, id, body string) string {
	p.t.Helper()
	var answer struct{ Operation string }
	p.must(json.Unmarshal([]byte(p.send(http.StatusAccepted, method, instance(id), body)), &answer))
	_, epoq, _ := strings.Cut(answer.Operation, "-")
	return epoq
}

func (p *process) create(id string) string { return p.accepted(http.MethodPut, id, createBody) }
func (p *process) delete(id string) string { return p.accepted(http.MethodDelete, id, "") }

func (p *process) resize(id string, megabytes int) string {
	return p.accepted(http.MethodPatch, id, fmt.Sprintf(`{"service_id":"redis-service","parameters":{"cacheSizeMb":%d}}`, megabytes))
}

func (p *process) poll(id string) string {
	p.t.Helper()
	return p.send(http.StatusOK, http.MethodGet, "/v2/service_instances/"+id+"/last_operation", "")
}

// ends waits for the latest operation to end, with an answer that has each of parts.
func (p *process) ends(id string, parts ...string) {
	p.t.Helper()
	var answer string
	p.eventually("the operation on "+id+" has ended", func() bool {
		answer = p.poll(id)
		return !strings.Contains(answer, `"in progress"`)
	})
	p.contains(answer, parts...)
}
