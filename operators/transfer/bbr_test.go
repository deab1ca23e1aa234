package transfer_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/operators/transfer"
)

const dbAndAPI = oneDB + "\n- {name: api, jobs: [{name: api, release: r}]}"

// logs is a script that adds a line to $SHARED/log.
func logs(line string) string { return `echo "` + line + `" >> $SHARED/log` + "\n" }

// log returns the lines that scripts have added since the last call.
func (w *world) log() string {
	defer w.write(w.inShared("log"), "")
	return strings.ReplaceAll(strings.TrimSpace(read(w.inShared("log"))), "\n", ", ")
}

// installDB gives the job db its scripts, with changes. Its data is the directory /var/vcap/store/data.
func (w *world) installDB(changes map[string]string) {
	scripts := map[string]string{
		"pre-backup-lock":     logs("lock db"),
		"backup":              logs("backup") + `cp -a /var/vcap/store/data "${BBR_ARTIFACT_DIRECTORY}data"`,
		"post-backup-unlock":  logs("unlock db $BBR_AFTER_BACKUP_SCRIPTS_SUCCESSFUL"),
		"pre-restore-lock":    logs("lock db"),
		"restore":             logs("restore") + `rm -rf /var/vcap/store/data; cp -a "${ARTIFACT_DIRECTORY}data" /var/vcap/store/data`,
		"post-restore-unlock": logs("unlock db"),
	}
	for name, script := range changes {
		scripts[name] = script
	}
	w.sim.InstallBBRScripts("db", scripts)
}

// installAPI gives the job api only locks: before db's in a backup, and after them in a restore if db asks.
func (w *world) installAPI() {
	w.sim.InstallBBRScripts("api", map[string]string{
		"metadata":            `test -n "$BBR_VERSION"; echo "backup_should_be_locked_before: [{job_name: db, release: r}, {job_name: absent, release: r}]"`,
		"pre-backup-lock":     logs("lock api"),
		"post-backup-unlock":  logs("unlock api $BBR_AFTER_BACKUP_SCRIPTS_SUCCESSFUL"),
		"pre-restore-lock":    logs("lock api"),
		"post-restore-unlock": logs("unlock api"),
	})
}

func TestBBRRestoresIntoAnotherDeploymentInTheOrderOfLocks(t *testing.T) {
	w := newWorld(t, dbAndAPI+"\n- {name: smoke, lifecycle: errand}")
	w.installDB(map[string]string{"metadata": `echo "restore_should_be_locked_before: [{job_name: api, release: r}]"`})
	w.installAPI()
	const odd = "data/it's a\\ name\n"
	w.write(w.onDisk("d/db/0", odd), noise())
	w.must(os.Link(w.onDisk("d/db/0", odd), w.onDisk("d/db/0", "data/hard")))
	w.must(os.Symlink("hard", w.onDisk("d/db/0", "data/soft")))
	job := w.bbr()
	b := w.backUp(job)
	w.equal(w.log(), "lock api, lock db, backup, unlock db true, unlock api true")
	w.isClean("d/db/0", "d/api/0")

	w.deploy("copy", dbAndAPI)
	job.Deployment = "copy"
	w.must(job.Restore(t.Context(), w.catalog, b, func() error {
		w.equal(w.log(), "lock db, lock api")
		return nil
	}))
	w.equal(w.log(), "restore, unlock api, unlock db")
	w.equal(read(w.onDisk("copy/db/0", odd)), noise())
	w.equal(read(w.onDisk("copy/db/0", "data/soft")), noise())
	w.isClean("copy/db/0", "copy/api/0")
}

func TestBBRBacksUpOneAndRestoresAll(t *testing.T) {
	w := newWorld(t, "- {name: db, instances: 2, jobs: [{name: db, release: r, properties: {bbr: {backup_one_restore_all: true}}}]}")
	w.sim.InstallBBRScripts("db", map[string]string{
		"backup":  `cp /var/vcap/store/data "$BBR_ARTIFACT_DIRECTORY"`,
		"restore": `cp "$BBR_ARTIFACT_DIRECTORY/data" /var/vcap/store`,
	})
	w.write(w.onDisk("d/db/0", "data"), "the first's")
	w.write(w.onDisk("d/db/1", "data"), "the second's")
	b := w.backUp(w.bbr())
	w.equal(b.Parts[0].Name+" "+b.Parts[1].Name, "db-1-db.tar db-r-backup-one-restore-all.tar")
	_, err := w.restore(w.bbr(), b)
	w.must(err)
	w.equal(read(w.onDisk("d/db/1", "data")), "the first's")
}

func TestAFailedBBRBackupUnlocksAndLeavesNothing(t *testing.T) {
	const locked = "lock db, backup, unlock db true"
	for name, c := range map[string]struct {
		scripts map[string]string
		fault   simulator.Fault
		want    error
		says    string
		log     string
	}{
		"the lock fails":    {scripts: map[string]string{"pre-backup-lock": "exit 1"}, says: "pre-backup-lock of db on db/0: it exited with 1", log: "unlock db false"},
		"the backup fails":  {scripts: map[string]string{"backup": `echo half > "$ARTIFACT_DIRECTORY/a"; exit 2`}, says: "exited with 2", log: "lock db, unlock db false"},
		"it writes nothing": {scripts: map[string]string{"backup": logs("backup") + `: > "$ARTIFACT_DIRECTORY/a"`}, want: backups.ErrEmpty, log: locked},
		"the copy is cut":   {fault: simulator.Fault{At: simulator.SSHCommand, Match: "tar -C", Drop: true, CutAfter: 700}, want: director.ErrCut, log: locked},
		"skipped":           {scripts: map[string]string{"metadata": "echo 'skip_bbr_scripts: true'"}, want: transfer.ErrNoScripts},
		"no YAML":           {scripts: map[string]string{"metadata": "echo hunter2"}, want: transfer.ErrMetadata},
		"no release":        {scripts: map[string]string{"metadata": "echo 'backup_should_be_locked_before: [{job_name: a}]'"}, want: transfer.ErrMetadata},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, oneDB)
			w.installDB(c.scripts)
			w.write(w.onDisk("d/db/0", "data/a"), "data")
			w.sim.Inject(c.fault)
			left, failure := transfer.Split(w.bbr().Backup(t.Context(), w.begin(w.bbr())))
			if left != nil || failure == nil || !strings.Contains(failure.Error(), c.says) || strings.Contains(failure.Error(), "hunter2") {
				t.Fatalf("the failure is %v, and left is %v", failure, left)
			}
			if c.want != nil {
				w.is(failure, c.want)
			}
			w.equal(w.log(), c.log)
			w.isClean("d/db/0")
		})
	}
}

func TestBBRNoticesAFileThatDiffersFromItsCopy(t *testing.T) {
	w := newWorld(t, oneDB)
	w.sim.InstallBBRScripts("db", map[string]string{"backup": `echo data > "$ARTIFACT_DIRECTORY/a"`})
	w.write(w.inShared("bashrc"), `tar() { command tar "$@"; echo more >> "$2/a"; }`)
	w.sim.SetMachineEnv(func(string) []string { return []string{"BASH_ENV=" + w.inShared("bashrc")} })
	upload := w.begin(w.bbr())
	if err := w.bbr().Backup(t.Context(), upload); err == nil || !strings.Contains(err.Error(), "checksums") {
		t.Errorf("got %v", err)
	}
	if _, err := upload.Commit(t.Context(), time.Now()); err == nil {
		t.Error("the backup was committed")
	}
}

func TestBBRRefusesADeploymentThatItCannotBackUpWhole(t *testing.T) {
	w := newWorld(t, oneDB)
	w.is(w.bbr().Backup(t.Context(), w.begin(w.bbr())), transfer.ErrNoScripts)

	w.installDB(nil)
	w.deploy("d", "- {name: db, jobs: [{name: db, release: r, properties: {bbr: {backup_one_restore_all: maybe}}}]}")
	w.is(w.bbr().Backup(t.Context(), w.begin(w.bbr())), transfer.ErrMetadata)

	w.deploy("d", dbAndAPI)
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM([]byte(w.sim.CACert()))
	operator := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}}}
	stopHard := ok(http.NewRequest(http.MethodPut, w.sim.URL()+"/deployments/d/jobs/api/0?state=detached", nil))
	stopHard.SetBasicAuth(w.sim.Client(), w.sim.ClientSecret())
	w.must(ok(operator.Do(stopHard)).Body.Close()) //nolint:bodyclose // it is closed here
	w.eventually("the VM is gone", func() bool { return !ok(w.client.Instances(t.Context(), "d"))[0].HasVM })
	w.is(w.bbr().Backup(t.Context(), w.begin(w.bbr())), transfer.ErrNoMachine)
	w.equal(w.log(), "")
}

func TestBBRLeavesAnotherRunAlone(t *testing.T) {
	w := newWorld(t, dbAndAPI)
	w.installDB(nil)
	w.installAPI()
	theirs := w.onDisk("d/db/0", "bbr-backup/db/dump")
	w.write(theirs, "theirs")
	w.is(w.bbr().Backup(t.Context(), w.begin(w.bbr())), transfer.ErrLeftover)
	w.must(w.bbr().CleanUp(t.Context()))
	w.equal(w.log(), "")
	w.equal(read(theirs), "theirs")
	w.isClean("d/api/0")
}

func TestAFailedUnlockKeepsAGoodBackupAndIsTriedAgain(t *testing.T) {
	w := newWorld(t, oneDB)
	w.installDB(map[string]string{"post-backup-unlock": "test -e $SHARED/fixed\n" + logs("unlock db")})
	w.write(w.onDisk("d/db/0", "data/a"), "data")
	job := w.bbr()
	upload := w.begin(job)
	left, failure := transfer.Split(job.Backup(t.Context(), upload))
	if failure != nil || left == nil || !slices.Equal(left.Left, []transfer.Left{{Machine: "db/0", What: transfer.Lock}}) {
		t.Fatalf("the failure is %v, and left is %v", failure, left)
	}
	ok(upload.Commit(t.Context(), time.Now()))

	w.write(w.inShared("fixed"), "")
	w.write(w.onDisk("d/db/0", "bbr-backup/db/dump"), "another run's")
	left, _ = transfer.Split(job.CleanUp(t.Context()))
	w.is(left.Cause, transfer.ErrLeftover)
	w.equal(w.log(), "lock db, backup")

	w.must(os.RemoveAll(w.onDisk("d/db/0", "bbr-backup")))
	w.must(job.CleanUp(t.Context()))
	w.equal(w.log(), "unlock db")
	w.isClean("d/db/0")
}

func TestTheNextWorkerUnlocksAfterAKilledOne(t *testing.T) {
	w := newWorld(t, dbAndAPI)
	w.installDB(map[string]string{"backup": hang})
	w.installAPI()
	runs, _ := w.killedWhileHanging(w.bbr(), func(ctx context.Context, job transfer.Job) error { return job.Backup(ctx, w.begin(job)) })
	w.equal(w.log(), "lock api, lock db")
	if w.must(w.bbr().CleanUp(t.Context())); runs() {
		t.Error("the script still runs")
	}
	w.equal(w.log(), "unlock db false, unlock api false")
	w.isClean("d/db/0", "d/api/0")
	w.must(w.bbr().CleanUp(t.Context()))
	w.equal(w.log(), "")
}

func TestAFailedBBRRestoreUnlocks(t *testing.T) {
	w := newWorld(t, oneDB)
	w.sim.InstallBBRScripts("db", map[string]string{"backup": `echo data > "$ARTIFACT_DIRECTORY/a"`})
	b := w.backUp(w.bbr())
	w.installDB(map[string]string{"restore": "exit 6"})
	w.is(w.bbr().Restore(t.Context(), w.catalog, b, func() error { return os.ErrClosed }), os.ErrClosed)
	w.equal(w.log(), "lock db, unlock db")
	_, err := w.restore(w.bbr(), b)
	_ = w.exited(err, 6)
	w.equal(w.log(), "lock db, unlock db")
	w.isClean("d/db/0")
}
