package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/epoq-broker/epoq/operators/director"
)

// lockOrder returns waves of jobs, each to be locked before the next. lockedBefore gives the jobs that must follow one.
func lockOrder(jobs []*bbrJob, lockedBefore func(*bbrJob) []jobName) (waves [][]*bbrJob, _ error) {
	for len(jobs) > 0 {
		var later []jobName
		for _, job := range jobs {
			later = append(later, lockedBefore(job)...)
		}
		var free, waiting []*bbrJob
		for _, job := range jobs {
			if slices.ContainsFunc(later, job.is) {
				waiting = append(waiting, job)
			} else {
				free = append(free, job)
			}
		}
		if len(free) == 0 {
			return nil, fmt.Errorf("%w: the order of locks has a cycle, among %v", ErrMetadata, waiting)
		}
		waves, jobs = append(waves, free), waiting
	}
	return waves, nil
}

// is goes by the name alone for a runtime config's job, whose release the manifest does not tell.
func (j *bbrJob) is(name jobName) bool {
	return j.name == name.Name && cmp.Or(j.release, name.Release) == name.Release
}

// An unlock is a script that must run, whatever happens. From before the first lock until it has
// succeeded, an empty file on its machine is named after it. So another worker needs
// nothing but the machines to finish, and never unlocks what this job has not locked.
type unlock struct {
	on          *machine
	wave        int
	script, job string
}

func (v *visit) notesDir() string { return path.Join(storeRoot, "."+v.userName()+"-unlocks") }

func (v *visit) noteOf(u unlock) string {
	return path.Join(v.notesDir(), fmt.Sprintf("%d.%s.%s", u.wave, u.script, u.job))
}

// lock notes every unlock, and then locks wave by wave.
func (v *visit) lock(ctx context.Context, waves [][]*bbrJob, lockScript, unlockScript string) (due []unlock, _ error) {
	v.begin("locking")
	notes := map[*machine]string{}
	for wave, jobs := range waves {
		for _, job := range having(jobs, unlockScript) {
			u := unlock{job.on, wave, unlockScript, job.name}
			due = append(due, u)
			notes[u.on] += shell(": > %s\n", v.noteOf(u))
		}
	}
	err := each(slices.Collect(maps.Keys(notes)), func(m *machine) error {
		return m.run(ctx, "noting the unlocks", director.Script{Text: shell("mkdir -p %s\n", v.notesDir()) + notes[m]})
	})
	if err != nil {
		return nil, err
	}
	for _, jobs := range waves {
		if err := each(jobs, func(job *bbrJob) error { return job.run(ctx, lockScript, "") }); err != nil {
			return nil, err
		}
	}
	return due, nil
}

// unlock runs the last wave first, and goes on after a failure. Each failure passes through failed.
func (v *visit) unlock(ctx context.Context, due []unlock, failed func(*machine, error) error) (failures error) {
	waves := map[int][]unlock{}
	for _, u := range due {
		waves[u.wave] = append(waves[u.wave], u)
	}
	for _, wave := range slices.Backward(slices.Sorted(maps.Keys(waves))) {
		failures = errors.Join(failures, each(waves[wave], func(u unlock) error {
			script := shell("%s\nrm -f %s", scriptPath(u.job, u.script), v.noteOf(u))
			if u.script == backupUnlock {
				script = fmt.Sprintf("BBR_AFTER_BACKUP_SCRIPTS_SUCCESSFUL=%t %s", v.backedUp, script)
			}
			return failed(u.on, u.on.run(ctx, u.script+" of "+u.job, director.Script{Text: script}))
		}))
	}
	return failures
}

func unchanged(_ *machine, err error) error { return err }

// dueUnlocks reads a machine's notes. It holds the artifact directory for them, since an
// unlock must not run in the middle of someone else's backup.
func (v *visit) dueUnlocks(ctx context.Context, m *machine) (due []unlock, _ error) {
	listing, err := m.ask(ctx, "looking for locks",
		shell(`for note in %s/*; do if [ -e "$note" ]; then printf '%%s\0' "${note##*/}"; fi; done`, v.notesDir()))
	if err != nil || listing == "" {
		return nil, err
	}
	for note := range strings.SplitSeq(strings.TrimSuffix(listing, "\x00"), "\x00") {
		number, rest, _ := strings.Cut(note, ".")
		script, job, _ := strings.Cut(rest, ".")
		wave, err := strconv.Atoi(number)
		if err != nil {
			return nil, fmt.Errorf("%s on %s holds a file that Epoq did not make", v.notesDir(), m)
		}
		due = append(due, unlock{m, wave, script, job})
	}
	return due, v.claim(ctx, m)
}
