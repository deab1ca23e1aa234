package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"

	"filippo.io/age"

	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

const (
	backupsKey        = "backups: {machine: store/first, backup: dump, restore: load}\n"
	backupSpeedTarget = 0.8
	// maxBackupMemory is by how much the peak may differ between a backup and one a tenth of its size.
	maxBackupMemory  = 100e6
	maxBackupSamples = 3
)

// A backupSite has one instance, whose machine prints a dump, and a directory as its store.
type backupSite struct {
	site
	store string
	key   *age.X25519Identity
	dump  *dump
}

// measureBackup has each side write backups into one directory, of rows that compress to a third.
// Epoq's time is from a backup's start to its finish as its description has them, in a new broker
// whose peak memory is then read. Each backup is verified. The other side is OpenSSH, zstd and age at
// their defaults, and a flush to the disk.
func (l *lab) measureBackup(ctx context.Context) (rows []row, err error) {
	size := l.backupMB * 1e6
	measure := "A backup of " + megabytes(float64(size))
	for _, program := range []string{"ssh", "zstd", "age"} {
		if _, err := exec.LookPath(program); err != nil {
			l.say("%v", err)
			return []row{{measure: measure, epoq: "not measured"}}, nil
		}
	}
	s := backupSite{site: l.newSite("backup"), dump: newDump(min(size, 32<<20))}
	director, err := s.withDirector(1)
	if err != nil {
		return nil, err
	}
	defer director.Close()
	director.AnswerScripts(func(script simulator.Script) int { return s.dump.print(script.Stdout) })
	if err := l.prepareBackups(ctx, &s); err != nil {
		return nil, err
	}
	pipe, err := startBackupPipe(s)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, pipe.close()) }()

	_, smallPeak, err := l.backUp(ctx, s, size/10)
	if err != nil {
		return nil, err
	}
	var ours, theirs, peaks samples
	for range min(l.samples, maxBackupSamples) {
		took, peak, err := l.backUp(ctx, s, size)
		if err != nil {
			return nil, err
		}
		ours, peaks = append(ours, float64(size)/took), append(peaks, peak)
		if took, err = timed(func() error { return pipe.run(ctx) }); err != nil {
			return nil, err
		}
		theirs = append(theirs, float64(size)/took)
	}
	speed := func(rate float64) string { return megabytes(rate) + "/s" }
	l.say("a backup: Epoq %s, the pipe %s", ours.span(speed), theirs.span(speed))
	return []row{{
		measure: measure,
		epoq:    speed(ours.median()),
		against: speed(theirs.median()) + ", `ssh \\| zstd \\| age`",
		verdict: atLeast(ours.median()/theirs.median(), backupSpeedTarget),
	}, backupMemoryRow(float64(size), slices.Max(peaks), smallPeak)}, nil
}

func backupMemoryRow(size, peak, smallPeak float64) row {
	measure := "Peak memory in a backup of " + megabytes(size)
	if runtime.GOOS != "linux" {
		return row{measure: measure, epoq: "not measured"}
	}
	growth := peak - smallPeak
	return row{
		measure: measure, epoq: megabytes(peak), against: megabytes(smallPeak) + ", in one of " + megabytes(size/10),
		verdict: verdict{fmt.Sprintf("%+.0f MB", math.Ceil(growth/1e6)), "within " + megabytes(maxBackupMemory), math.Abs(growth) <= maxBackupMemory},
	}
}

// prepareBackups makes the site's store, repositories and instance.
func (l *lab) prepareBackups(ctx context.Context, s *backupSite) (err error) {
	s.store = filepath.Join(s.dir, "backups")
	if s.key, err = age.GenerateX25519Identity(); err != nil { //nolint:staticcheck // age before 1.3 has no other kind
		return err
	}
	s.pipeline += fmt.Sprintf("\nbackups: {store: {url: %q}, keys: [%q]}", &url.URL{Scheme: "file", Path: s.store}, s.key)
	if err := errors.Join(s.templates.create(ctx), s.secrets.create(ctx), os.MkdirAll(s.store, 0o700)); err != nil {
		return err
	}
	model := modelFiles()
	model["services/store.yml"] += backupsKey
	if err := s.templates.commit(ctx, slices.Values([]files{model})); err != nil {
		return err
	}
	return l.withBroker(ctx, s.site, func(b *broker) error {
		operation, err := b.create(ctx, seed)
		if err != nil {
			return err
		}
		return await(ctx, "the instance to be deployed", func() (bool, error) {
			return b.pollEach(ctx, []string{operation}) == nil, nil
		})
	})
}

// backUp has a new broker take one backup, and returns its seconds and the broker's peak memory.
// It verifies the backup, and then removes it.
func (l *lab) backUp(ctx context.Context, s backupSite, size int64) (took, peak float64, err error) {
	s.dump.size.Store(size)
	err = l.withBroker(ctx, s.site, func(b *broker) error {
		if _, err = output(l.epoq(ctx, s.site, "backup", "run", seed.id(), "--wait")); err == nil && runtime.GOOS == "linux" {
			peak, err = b.memory("VmHWM")
		}
		return err
	})
	if err != nil {
		return 0, 0, err
	}
	text, err := output(l.epoq(ctx, s.site, "backup", "list", seed.id(), "--json"))
	if err != nil {
		return 0, 0, err
	}
	var listed []backups.Backup
	if err := json.Unmarshal(text, &listed); err != nil || len(listed) != 1 || listed[0].Size() != size {
		return 0, 0, fmt.Errorf("the store should have one backup of %d bytes, and has %s", size, text)
	}
	if _, err := output(l.epoq(ctx, s.site, "backup", "verify", seed.id())); err != nil {
		return 0, 0, err
	}
	l.say("%s are stored in %s", megabytes(float64(size)), megabytes(float64(listed[0].StoredSize())))
	return listed[0].Finished.Sub(listed[0].Started).Seconds(), peak, os.RemoveAll(filepath.Join(s.store, seed.id()))
}

// A dump is rows as pg_dump prints them. They repeat, but too far apart for a compressor to notice.
type dump struct {
	rows []byte
	size atomic.Int64
}

func newDump(distinct int64) *dump {
	random, d := rand.New(rand.NewPCG(1, 1)), &dump{}
	word := func() string { return words[random.IntN(len(words))] }
	for id := 1; int64(len(d.rows)) < distinct; id++ {
		d.rows = fmt.Appendf(d.rows, "%d\t%016x\t%s.%s@example.com\t%d.%02d\t2027-01-%02d %02d:%02d:00+00\t%s %s %s %s\n",
			id, random.Uint64(), word(), word(), random.IntN(1000), random.IntN(100), 1+random.IntN(28), random.IntN(24), random.IntN(60), word(), word(), word(), word())
	}
	return d
}

func (d *dump) print(to io.Writer) (exitCode int) {
	for left := d.size.Load(); left > 0; {
		n, err := to.Write(d.rows[:min(left, int64(len(d.rows)))])
		if err != nil {
			return 1
		}
		left -= int64(n)
	}
	return 0
}
