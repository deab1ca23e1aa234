package pipeline

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/operators/steps"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

// A dumper is a site whose machines answer the commands "dump" and "load", and the broker's side of a transfer.
type dumper struct {
	*site
	catalog *backups.Catalog
	// halfWay is told when a command is, and the command then waits for resume to be closed.
	halfWay, resume chan struct{}
	closed          atomic.Int32
}

func newDumper(t *testing.T) *dumper {
	d := &dumper{site: newSite(t), halfWay: make(chan struct{}, 9), resume: make(chan struct{})}
	key, err := age.GenerateHybridIdentity()
	d.must(err)
	d.catalog, err = backups.Open(backups.Options{Store: backups.StoreOptions{URL: "file://" + t.TempDir()}, Keys: []string{key.String()}})
	d.must(err)
	d.sim.AnswerScripts(func(script simulator.Script) int {
		if script.Text != "dump" && script.Text != "load" {
			return 0
		}
		_, _ = io.WriteString(script.Stdout, "rows")
		d.halfWay <- struct{}{}
		select {
		case <-d.resume:
		case <-script.Context.Done():
		}
		if script.Text == "load" {
			_, _ = io.Copy(io.Discard, script.Stdin)
		}
		return 0
	})
	d.deployed("a")
	return d
}

var ownerOfA = backups.Owner{InstanceID: "a", Deployment: "r_a", Service: "redis"}

func (d *dumper) OpenTransfer(_ context.Context, _ string, kind record.TransferKind, _ string) (backups.Access, error) {
	script := map[record.TransferKind]string{record.Backup: "dump", record.Restore: "load"}[kind]
	return backups.Access{Owner: ownerOfA, Machine: "redis/first", Script: script, Keep: backups.Keep{Daily: 2}}, nil
}

func (d *dumper) CloseTransfer(context.Context, string, record.TransferKind, string) error {
	d.closed.Add(1)
	return nil
}

func (d *dumper) worker() *Pipeline {
	p := d.site.worker()
	p.backups, p.timing.transferLease = steps.Backups{Catalog: d.catalog, Instances: d}, time.Hour
	return p
}

func (d *dumper) asks(transfer record.Transfer) completion.Epoq {
	d.Helper()
	run := d.request("a", "smoke", time.Hour)
	runs := d.runs("a")
	runs.Request(run).Errand, runs.Request(run).Transfer = "", transfer
	d.putRuns(runs)
	return run
}

// stored puts a scheduled backup of some age into the store.
func (d *dumper) stored(days int) string {
	d.Helper()
	at := time.Now().AddDate(0, 0, -days)
	upload := d.catalog.Begin(backups.Backup{ID: backups.NewID(at, ""), Owner: ownerOfA, Reason: backups.Scheduled, Method: backups.Commands, Started: at})
	d.must(upload.Put(d.Context(), backups.Part{Name: "dump"}, func(w io.Writer) error {
		_, err := io.WriteString(w, "rows")
		return err
	}))
	backup, err := upload.Commit(d.Context(), at)
	d.must(err)
	return backup.ID
}

// listed returns the ids of the backups, and checks that nothing is left half done.
func (d *dumper) listed() (ids []string) {
	d.Helper()
	all, err := d.catalog.List(d.Context(), "a")
	d.must(err)
	halves, err := d.catalog.Abandoned(d.Context(), "a")
	d.must(err)
	d.equal("half uploads and SSH users", len(halves)+len(d.sim.SSHUsers("r_a")), 0)
	for _, b := range all {
		ids = append(ids, b.ID)
	}
	return ids
}

func (d *dumper) awaitEnd(run completion.Epoq) (report completion.RunReport) {
	d.Helper()
	d.await("the run ends", func() bool {
		report = d.runReport("a", run)
		return report.Final()
	})
	return report
}

// A worker that can neither renew its claim nor hear of the takeover is as good as dead, and more dangerous.
func TestATransferIsTakenOverFromAWorkerThatIsCutOff(t *testing.T) {
	for _, kind := range []record.TransferKind{record.Backup, record.Restore} {
		t.Run(string(kind), func(t *testing.T) {
			d := newDumper(t)
			old := d.stored(1)
			run := d.asks(record.Transfer{Kind: kind, From: record.BackupRef{InstanceID: "a", ID: old}, SkipBackup: true})
			ended := make(chan error, 1)
			go func() { ended <- d.worker().Once(t.Context()) }() // it neither watches git nor renews for twenty minutes
			<-d.halfWay

			next := d.worker()
			next.timing.transferLease = 300 * time.Millisecond
			d.contains("error", d.onceWith(next), "the pipeline that did the work was stopped")
			close(d.resume)
			t.Log(<-ended)
			report := d.runReport("a", run)
			d.equal("result", []any{report.State, strings.Contains(report.Reason, "half way")}, []any{completion.Failed, kind == record.Restore})
			d.equal("backups", d.listed(), []string{old})
			d.equal("its user is removed", d.closed.Load() > 0, true)
		})
	}
}

func TestATransferOutlastsAnOutageOfGit(t *testing.T) {
	d := newDumper(t)
	run := d.asks(record.Transfer{Kind: record.Backup})
	d.run(d.worker())
	<-d.halfWay
	var refused atomic.Int32
	d.onRequest.Store(new(func(w http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.String(), "receive-pack") {
			refused.Add(1)
		}
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	}))
	close(d.resume)
	d.await("it tries to confirm its claim", func() bool { return refused.Load() > 0 })
	d.equal("backups before git has confirmed the claim", len(mustList(d)), 0)
	d.onRequest.Store(nil)
	d.equal("state", d.awaitEnd(run).State, completion.Succeeded)
	d.equal("backups", len(d.listed()), 1)
}

func mustList(d *dumper) []backups.Backup {
	all, err := d.catalog.List(d.Context(), "a")
	d.must(err)
	return all
}

func TestATransferThatIsStoppedSaysSo(t *testing.T) {
	d := newDumper(t)
	run := d.asks(record.Transfer{Kind: record.Backup})
	stop := d.run(d.worker())
	<-d.halfWay
	stop()
	d.contains("reason", d.runReport("a", run).Reason, "was stopped")

	run = d.asks(record.Transfer{Kind: record.Backup})
	d.run(d.worker())
	<-d.halfWay
	runs := d.runs("a")
	runs.Request(run).Deadline = time.Now()
	d.putRuns(runs)
	d.contains("reason", d.awaitEnd(run).Reason, "timed out")
	d.equal("backups", len(d.listed()), 0)
}

type aheadBy time.Duration

func (a aheadBy) Now() time.Time { return time.Now().Add(time.Duration(a)) }

func TestPruningSparesWhatIsInDoubtOrInUse(t *testing.T) {
	d := newDumper(t)
	close(d.resume)
	copied, expired, kept := d.stored(30), d.stored(20), d.stored(10)
	skewed := d.worker()
	skewed.source.Clock = aheadBy(-10 * time.Minute)
	d.asks(record.Transfer{Kind: record.Backup})
	d.must(d.onceWith(skewed))
	d.equal("backups, with a wrong clock", len(d.listed()), 4)

	rec := d.record("a")
	rec.InstanceID, rec.Deployment, rec.Service = "b", "r_b", "other"
	rec.Operations[0].Transfer.Transfer = record.Transfer{Kind: record.Restore, From: record.BackupRef{InstanceID: "a", ID: copied}}
	var edits templates.Edits
	d.must(edits.PutRecord(rec))
	d.commit(d.templates, edits)
	d.asks(record.Transfer{Kind: record.Backup})
	d.must(d.onceWith(d.worker()))
	ids := d.listed()
	d.equal("kept", []bool{slices.Contains(ids, copied), slices.Contains(ids, expired), slices.Contains(ids, kept)}, []bool{true, false, true})
}

// The broker knows nothing of an edit of a linked model, and takes a run for ended at its deadline.
func TestNothingIsClaimedDuringATransfer(t *testing.T) {
	for name, ask := range map[string]func(*dumper) work.ID{
		"a deploy": func(d *dumper) work.ID {
			d.update("a")
			return work.ID{Instance: "a"}
		},
		"another transfer": func(d *dumper) work.ID {
			return work.ID{Instance: "a", Run: d.asks(record.Transfer{Kind: record.Backup})}
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDumper(t)
			d.asks(record.Transfer{Kind: record.Backup})
			unaware, ended := d.worker(), make(chan error, 1)
			unaware.timing.poll = time.Hour
			go func() { ended <- unaware.Once(t.Context()) }()
			<-d.halfWay

			next := d.worker().newJob(work.Need{ID: ask(d), Deployment: "r_a"})
			before := d.tip(d.secrets).Commit()
			if err := next.move(t.Context()); !errors.As(err, new(pause)) || d.tip(d.secrets).Commit() != before {
				t.Errorf("the next work does not wait: %v", err)
			}
			close(d.resume)
			t.Log(<-ended)
			d.must(d.onceWith(d.worker()))
		})
	}
}

func TestARestoreThatGitHasForgottenIsNotRepeated(t *testing.T) {
	for want, finish := range map[completion.State]func(d *dumper, run completion.Epoq){
		completion.Succeeded: func(d *dumper, run completion.Epoq) {
			close(d.resume)
			d.awaitEnd(run)
		},
		completion.Failed: func(d *dumper, _ completion.Epoq) { d.Cleanup(func() { close(d.resume) }) },
	} {
		t.Run(string(want), func(t *testing.T) {
			d := newDumper(t)
			run := d.asks(record.Transfer{Kind: record.Restore, From: record.BackupRef{InstanceID: "a", ID: d.stored(1)}, SkipBackup: true})
			before := strings.TrimSpace(d.git("secrets.git", "rev-parse", "main"))
			stop := d.run(d.worker())
			<-d.halfWay
			finish(d, run)
			stop()

			d.rewindSecrets(before)
			d.run(d.worker())
			d.await("the run ends, or its command starts again", func() bool { return len(d.halfWay) > 0 || d.runReport("a", run).Final() })
			report := d.runReport("a", run)
			d.equal("commands, state and extent", []any{len(d.halfWay), report.State, report.Extent == completion.Partial}, []any{0, want, want == completion.Failed})
		})
	}
}

func TestARestoreGoesOnWhenGitLosesItsRequest(t *testing.T) {
	d := newDumper(t)
	l := &lease{p: d.worker(), id: work.ID{Instance: "a", Run: completion.Next(time.Now())}, deadline: time.Now().Add(time.Hour)}
	d.tip(l.p.source.Stores.Templates)
	d.tip(l.p.source.Stores.Secrets)
	d.equal("it stops before it changes data", errors.Is(l.check(true), steps.ErrUnwanted), true)
	l.changing.Store(true)
	d.must(l.check(true))
	l.deadline = time.Now().Add(-time.Second)
	d.equal("it stops past its deadline", errors.Is(l.check(true), steps.ErrUnwanted), true)
}
