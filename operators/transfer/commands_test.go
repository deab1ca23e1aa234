package transfer_test

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/operators/transfer"
)

const (
	dump = "cat /var/vcap/store/data"
	load = "cat > /var/vcap/store/new\nmv /var/vcap/store/new /var/vcap/store/data"
)

// noise is more than SSH's window of 2 MB, with NULs and the path that the simulator replaces in scripts.
func noise() string {
	data := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return "/var/vcap\x00" + string(data)
}

func TestCommandsRestoreWhatWasThereAlsoElsewhere(t *testing.T) {
	w := newWorld(t, oneDB)
	w.deploy("copy", oneDB)
	w.write(w.onDisk("d/db/0", "data"), noise())
	job := w.commands(dump, load)
	var stages []string
	job.Progress = func(stage string) { stages = append(stages, stage) }
	b := w.backUp(job)

	job.Deployment = "copy"
	changed, err := w.restore(job, b)
	w.must(err)
	if !changed {
		t.Error("the restore did not say that it changes data")
	}
	w.equal(read(w.onDisk("copy/db/0", "data")), noise())
	w.equal(strings.Join(stages, ", "), "connecting, backing up, cleaning up, connecting, restoring, cleaning up")
	w.equal(strings.Join(w.sim.SSHUsers("copy"), ""), "")
	w.isClean()
}

func TestAFailedBackupCannotBeCommitted(t *testing.T) {
	for name, c := range map[string]struct {
		command string
		fault   simulator.Fault
		want    error
		code    int
	}{
		"half is written": {command: "echo half; exit 3", code: 3},
		"errexit":         {command: "false\necho data", code: 1},
		"pipefail":        {command: "(echo half; exit 4) | cat", code: 4},
		"killed":          {command: "echo half; kill -KILL $$", code: 137},
		"no output":       {command: "true", want: backups.ErrEmpty},
		"cut":             {command: "yes", fault: simulator.Fault{At: simulator.SSHCommand, Times: 1, Drop: true, CutAfter: 100_000}, want: director.ErrCut},
		"cut at the end":  {command: "echo all", fault: simulator.Fault{At: simulator.SSHCommand, Times: 1, Drop: true, CutAfter: 100}, want: director.ErrCut},
		"wrong host key":  {command: "echo data", fault: simulator.Fault{At: simulator.SSHLogin, WrongHostKey: true}, want: director.ErrSSHLogin},
		"no host key":     {command: "echo data", fault: simulator.Fault{At: simulator.SSHSetup, NoHostKey: true}, want: director.ErrUnavailable},
		"setup refused":   {command: "echo data", fault: simulator.Fault{At: simulator.SSHSetup, Reason: "no agent"}, want: director.ErrUnavailable},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, oneDB)
			w.sim.Inject(c.fault)
			job := w.commands(c.command, "")
			upload := w.begin(job)
			left, failure := transfer.Split(job.Backup(t.Context(), upload))
			if left != nil {
				t.Error(left)
			}
			if c.want != nil {
				w.is(failure, c.want)
			} else {
				_ = w.exited(failure, c.code)
			}
			if _, err := upload.Commit(t.Context(), time.Now()); err == nil {
				t.Error("the backup was committed")
			}
			w.isClean()
		})
	}
}

func TestACommandsTextIsInNoProcessListOrMessage(t *testing.T) {
	w := newWorld(t, oneDB)
	job := w.commands(`password='hunter2'; ps -A -ww -o args > $SHARED/processes; seq 9000 >&2; echo "bad $password" >&2; exit 9`, "")
	err := job.Backup(t.Context(), w.begin(job))
	stderr := w.exited(err, 9).Stderr
	processes := read(w.inShared("processes"))
	if !strings.Contains(processes, "epoq-run-bosh_") || strings.Contains(processes+err.Error(), "hunter2") {
		t.Errorf("the error is %q, and the processes are\n%s", err, processes)
	}
	if !strings.HasSuffix(stderr, "9000\nbad hunter2\n") || len(stderr) > 8<<10 || strings.Index(stderr, "\n") != 4 {
		t.Errorf("the tail is not the last whole lines: %q", stderr)
	}
}

func TestARestoreCommandMustReadAll(t *testing.T) {
	w := newWorld(t, oneDB)
	for _, data := range []string{"two\nlines\n", "first line\n" + noise()} {
		_, err := w.restore(w.commands("", "read -r line; echo all read"), w.stored(data))
		w.is(err, director.ErrInputUnread)
	}
	_, err := w.restore(w.commands("", "exit 5"), w.stored(noise()))
	_ = w.exited(err, 5)
	w.isClean()
}

func TestARestoreCommandNeverSeesTheEndOfABadStream(t *testing.T) {
	// In a process group of its own, as under su or timeout.
	const careless = "set -m; (cat >/dev/null; echo committed > $SHARED/end) <&0 & wait"
	t.Run("cut", func(t *testing.T) {
		w := newWorld(t, oneDB)
		w.sim.Inject(simulator.Fault{At: simulator.SSHCommand, Match: "committed", Drop: true, CutAfter: 1 << 20})
		_, err := w.restore(w.commands("", careless), w.stored(noise()))
		w.is(err, director.ErrCut)
		w.equal(read(w.inShared("end")), "")
		w.isClean()
	})
	t.Run("damaged", func(t *testing.T) {
		w := newWorld(t, oneDB)
		b := w.stored(noise())
		b.Parts[0].SHA256 = "another"
		_, err := w.restore(w.commands("", careless), b)
		w.is(err, backups.ErrDamaged)
		w.equal(read(w.inShared("end")), "")
		w.isClean()
	})
}

func TestARestoreChecksBeforeItChanges(t *testing.T) {
	w := newWorld(t, oneDB)
	b, job := w.stored("data"), w.commands("", load)
	refused := errors.New("git refuses")
	w.is(job.Restore(t.Context(), w.catalog, b, func() error { return refused }), refused)

	unchanged := func(job transfer.Job, want error) {
		t.Helper()
		changed, err := w.restore(job, b)
		if w.is(err, want); changed {
			t.Errorf("before %v, it said that it changes data", err)
		}
	}
	unchanged(w.bbr(), transfer.ErrMismatch)
	w.sim.Inject(simulator.Fault{At: simulator.SSHLogin, Drop: true})
	unchanged(job, director.ErrSSHLogin)
	job.Commands.Machine = "other"
	unchanged(job, transfer.ErrNoMachine)
	w.equal(read(w.onDisk("d/db/0", "data")), "")
	w.isClean()
}

func TestAnAbandonedCommandDoesNotRunOn(t *testing.T) {
	job := func(w *world) (transfer.Job, func(context.Context, transfer.Job) error) {
		return w.commands(hang, ""), func(ctx context.Context, job transfer.Job) error { return job.Backup(ctx, w.begin(job)) }
	}
	t.Run("the context ends", func(t *testing.T) {
		w := newWorld(t, oneDB)
		job, backUp := job(w)
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() { ended <- backUp(ctx, job) }()
		runs := w.hanging()
		cancel()
		if w.is(<-ended, context.Canceled); runs() {
			t.Error("the command still runs")
		}
		w.isClean()
	})
	t.Run("the machine notices a dead worker", func(t *testing.T) {
		w := newWorld(t, oneDB)
		runs, hangUp := w.killedWhileHanging(job(w))
		hangUp()
		w.eventually("the command ends", func() bool { return !runs() })
	})
	t.Run("the next worker cleans up", func(t *testing.T) {
		w := newWorld(t, oneDB)
		runs, _ := w.killedWhileHanging(job(w))
		job, _ := job(w)
		other := job
		other.Token = "another"
		if w.must(other.CleanUp(t.Context())); !runs() || len(w.sim.SSHUsers("d")) != 1 {
			t.Fatal("another job's clean-up took the command or its user")
		}
		if w.must(job.CleanUp(t.Context())); runs() {
			t.Error("the command still runs")
		}
		w.isClean()
		w.must(w.sim.Remove("d"))
		w.must(job.CleanUp(t.Context()))
	})
}

func TestAFailedCleanUpIsToldApart(t *testing.T) {
	w := newWorld(t, oneDB)
	for command, fails := range map[string]bool{"echo data": false, "exit 2": true} {
		lift := w.sim.Inject(simulator.Fault{At: simulator.SSHCleanup, Reason: "no agent"})
		job := w.commands(command, "")
		left, failure := transfer.Split(job.Backup(t.Context(), w.begin(job)))
		if left == nil || !slices.Equal(left.Left, []transfer.Left{{Machine: "db/0", What: transfer.User}}) || (failure != nil) != fails {
			t.Errorf("%s: the failure is %v, and left is %v", command, failure, left)
		}
		lift()
		w.must(job.CleanUp(t.Context()))
		w.isClean()
	}
}

func TestNothingIsLeftWhereNoUserCouldBeMade(t *testing.T) {
	w := newWorld(t, oneDB)
	job := w.commands("echo data", "")
	w.sim.Inject(simulator.Fault{At: simulator.SSHCleanup, Reason: "no agent"})
	failsCleanly := func(want error) {
		t.Helper()
		left, failure := transfer.Split(job.Backup(t.Context(), w.begin(job)))
		if w.is(failure, want); left != nil {
			t.Error(left)
		}
	}
	w.sim.SetScopes("bosh.read")
	failsCleanly(director.ErrUnauthorized)
	w.must(w.sim.SilenceAgent("d", "db", true))
	failsCleanly(director.ErrSSHLogin)
}

// inMemory serves HTTP with no socket.
type inMemory map[string]http.Handler

func (hosts inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	served := r.Clone(r.Context())
	if served.Body == nil {
		served.Body = http.NoBody
	}
	hosts[r.URL.Hostname()].ServeHTTP(answer, served)
	response := answer.Result()
	response.Request = r
	return response, nil
}

func TestInVirtualTimeASilentConnectionIsCutAndASlowCommandIsNot(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		hosts := inMemory{}
		w := &world{T: t, catalog: openCatalog(t.TempDir())}
		w.sim = ok(simulator.Start(simulator.Options{Serve: func(server simulator.Point, handler http.Handler) string {
			hosts[string(server)+".invalid"] = handler
			return "https://" + string(server) + ".invalid"
		}}))
		defer w.sim.Close()
		options := w.options()
		options.Transport, options.Dialer = hosts, w.sim
		w.client = ok(director.New(options))
		w.deploy("d", oneDB)
		var restored []byte
		w.sim.AnswerScripts(func(s simulator.Script) int {
			select {
			case <-time.After(10 * time.Minute):
			case <-s.Context.Done():
				return 1
			}
			if s.Text == "load" {
				restored = ok(io.ReadAll(s.Stdin))
			}
			ok(io.WriteString(s.Stdout, s.Data))
			return 0
		})
		job := w.commands("dump", "load")
		_, err := w.restore(job, w.backUp(job))
		w.must(err)
		w.equal(string(restored), w.sim.Disks("d")[0].Content)

		w.sim.Inject(simulator.Fault{At: simulator.SSHCommand, Match: "dump", Hold: true})
		w.is(job.Backup(t.Context(), w.begin(job)), director.ErrCut)
		w.isClean()
	})
}
