package transfer_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/operators/transfer"
)

// A world is a simulated director with the deployment "d", and a store.
type world struct {
	*testing.T
	sim     *simulator.Director
	client  *director.Client
	catalog *backups.Catalog
	store   string
	// shared is a directory that all machines know as $SHARED.
	shared string
	taken  int
}

const oneDB = "- {name: db, persistent_disk: 1024, jobs: [{name: db, release: r}]}"

func newWorld(t *testing.T, groups string) *world {
	t.Parallel()
	w := &world{T: t, sim: ok(simulator.Start(simulator.Options{})), store: t.TempDir(), shared: t.TempDir()}
	t.Cleanup(w.sim.Close)
	w.client = ok(director.New(w.options()))
	w.catalog = openCatalog(w.store)
	w.sim.SetMachineEnv(func(string) []string { return []string{"SHARED=" + w.shared} })
	w.deploy("d", groups)
	return w
}

func openCatalog(dir string) *backups.Catalog {
	return ok(backups.Open(backups.Options{Store: backups.StoreOptions{URL: "file://" + dir}, Keys: []string{ok(age.GenerateHybridIdentity()).String()}}))
}

func (w *world) options() director.Options {
	return director.Options{URL: w.sim.URL(), CACert: w.sim.CACert(), Client: w.sim.Client(), ClientSecret: w.sim.ClientSecret()}
}

func (w *world) deploy(name, groups string) {
	w.Helper()
	id := ok(w.client.Deploy(w.Context(), "", []byte("name: "+name+"\ninstance_groups:\n"+groups)))
	w.eventually("the deploy ends", func() bool { return w.sim.Tasks()[id-1].State == "done" || w.sim.Tasks()[id-1].Reason != "" })
	if reason := w.sim.Tasks()[id-1].Reason; reason != "" {
		w.Fatal(reason)
	}
}

func (w *world) bbr() transfer.Job {
	return transfer.Job{Director: w.client, Deployment: "d", Token: "token"}
}

func (w *world) commands(backup, restore string) transfer.Job {
	job := w.bbr()
	job.Commands = &transfer.Commands{Machine: "db/first", Backup: backup, Restore: restore}
	return job
}

func (w *world) begin(job transfer.Job) *backups.Upload {
	w.taken++
	started := time.Date(2027, 1, w.taken, 0, 0, 0, 0, time.UTC)
	return w.catalog.Begin(backups.Backup{
		ID: backups.NewID(started, job.Token), Owner: backups.Owner{InstanceID: "i", Deployment: job.Deployment}, Method: job.Method(), Started: started,
	})
}

func (w *world) backUp(job transfer.Job) backups.Backup {
	w.Helper()
	upload := w.begin(job)
	w.must(job.Backup(w.Context(), upload))
	return ok(upload.Commit(w.Context(), time.Now()))
}

// stored returns a backup by commands that holds data, without the cost of taking one.
func (w *world) stored(data string) backups.Backup {
	upload := w.begin(w.commands("", ""))
	w.must(upload.Put(w.Context(), backups.Part{Name: "dump"}, func(to io.Writer) error {
		_, err := io.WriteString(to, data)
		return err
	}))
	return ok(upload.Commit(w.Context(), time.Now()))
}

// restore also reports whether the job said that it was changing data.
func (w *world) restore(job transfer.Job, b backups.Backup) (changed bool, _ error) {
	err := job.Restore(w.Context(), w.catalog, b, func() error {
		changed = true
		return nil
	})
	return changed, err
}

// onDisk returns the path of a file in /var/vcap/store of a machine, which is "deployment/group/index".
func (w *world) onDisk(machine, name string) string {
	parts := strings.Split(machine, "/")
	return filepath.Join(ok(w.sim.MachineDir(parts[0], parts[1], ok(strconv.Atoi(parts[2])))), "store", name)
}

func (w *world) inShared(name string) string { return filepath.Join(w.shared, name) }

func (w *world) write(path, text string) {
	w.must(os.MkdirAll(filepath.Dir(path), 0o755))
	w.must(os.WriteFile(path, []byte(text), 0o644))
}

// read returns "" for a file that does not exist.
func read(path string) string {
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return ""
	}
	return string(ok(text, err))
}

// isClean fails unless the machines have no SSH user, and nothing of BBR's on their disks.
func (w *world) isClean(machines ...string) {
	w.Helper()
	if users := w.sim.SSHUsers("d"); len(users) > 0 {
		w.Errorf("these users are left: %v", users)
	}
	for _, machine := range machines {
		for _, pattern := range []string{"bbr-backup", ".bosh_*"} {
			if left := ok(filepath.Glob(w.onDisk(machine, pattern))); len(left) > 0 {
				w.Errorf("these files are left: %v", left)
			}
		}
	}
}

// hang is a script that never ends, in a process group of its own as under su. It writes its id to $SHARED/pid.
const hang = `set -m; sleep 600 & echo $! > $SHARED/pid.new; mv $SHARED/pid.new $SHARED/pid; wait`

// hanging waits for hang, and returns a function that reports whether it still runs.
func (w *world) hanging() (runs func() bool) {
	w.Helper()
	w.eventually("the script hangs", func() bool { return read(w.inShared("pid")) != "" })
	pid := strings.TrimSpace(read(w.inShared("pid")))
	return func() bool {
		state, _ := exec.Command("ps", "-o", "stat=", "-p", pid).Output() // it fails if there is no such process
		return len(state) > 0 && state[0] != 'Z'
	}
}

// A mortal is a worker's network. Once the worker is dead, it reaches nothing.
type mortal struct {
	mu    sync.Mutex
	dead  bool
	conns []net.Conn
}

func (m *mortal) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.dead {
		return nil, errors.New("the worker is dead")
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	m.conns = append(m.conns, conn)
	return mortalConn{conn, m}, nil
}

// A mortalConn stays open when its worker dies, as when a host loses its power.
type mortalConn struct {
	net.Conn
	of *mortal
}

func (c mortalConn) isDead() bool {
	c.of.mu.Lock()
	defer c.of.mu.Unlock()
	return c.of.dead
}

func (c mortalConn) Write(p []byte) (int, error) {
	if c.isDead() {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(p)
}

func (c mortalConn) Close() error {
	if c.isDead() {
		return c.SetDeadline(time.Now())
	}
	return c.Conn.Close()
}

// killedWhileHanging runs work as a worker that dies once a script hangs. The machines do not notice until hangUp.
func (w *world) killedWhileHanging(job transfer.Job, work func(context.Context, transfer.Job) error) (runs func() bool, hangUp func()) {
	w.Helper()
	network, options := &mortal{}, w.options()
	options.Dialer = network
	job.Director = ok(director.New(options))
	ctx, cancel := context.WithCancel(w.Context())
	defer cancel()
	ended := make(chan error, 1)
	go func() { ended <- work(ctx, job) }()
	runs = w.hanging()
	network.mu.Lock()
	network.dead = true
	network.mu.Unlock()
	cancel()
	if left, _ := transfer.Split(<-ended); left == nil {
		w.Fatal("a dead worker has cleaned up")
	}
	hangUp = func() {
		for _, conn := range network.conns {
			_ = conn.Close()
		}
	}
	w.Cleanup(hangUp)
	return runs, hangUp
}

func (w *world) eventually(what string, holds func() bool) {
	w.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (w *world) must(err error) {
	w.Helper()
	if exit, exited := errors.AsType[*director.ExitError](err); exited {
		w.Log(exit.Stderr)
	}
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) is(err, want error) {
	w.Helper()
	if !errors.Is(err, want) {
		w.Fatalf("got %v, want %v", err, want)
	}
}

func (w *world) equal(got, want string) {
	w.Helper()
	if got != want {
		w.Errorf("got %.300q, want %.300q", got, want)
	}
}

func (w *world) exited(err error, code int) *director.ExitError {
	w.Helper()
	exit, exited := errors.AsType[*director.ExitError](err)
	if !exited || exit.Code != code {
		w.Fatalf("got %v, want the exit code %d", err, code)
	}
	return exit
}

// ok is for calls whose failure is not what a test is about.
func ok[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
