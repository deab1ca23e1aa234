package transfer

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"gopkg.in/yaml.v2"

	"github.com/epoq-broker/epoq/operators/director"
)

const (
	jobsRoot = "/var/vcap/jobs"
	// bbrVersion is that of the bbr whose contract this package keeps. Metadata scripts may compare it.
	bbrVersion = "1.9.81"
)

// The scripts that a job may have.
const (
	metadataScript = "metadata"
	backupLock     = "pre-backup-lock"
	backupScript   = "backup"
	backupUnlock   = "post-backup-unlock"
	restoreLock    = "pre-restore-lock"
	restoreScript  = "restore"
	restoreUnlock  = "post-restore-unlock"
)

// A bbrJob is a job with BBR scripts, on one machine.
type bbrJob struct {
	on            *machine
	name, release string
	scripts       []string
	// oneForAll says that the bootstrap instance's artifact is restored on every instance.
	oneForAll bool
	metadata
}

// metadata is what a job's script of that name prints.
type metadata struct {
	BackupLockedBefore  []jobName `yaml:"backup_should_be_locked_before"`
	RestoreLockedBefore []jobName `yaml:"restore_should_be_locked_before"`
	Skip                bool      `yaml:"skip_bbr_scripts"`
	RestoreName         string    `yaml:"restore_name"`
}

type jobName struct {
	Name    string `yaml:"job_name"`
	Release string
}

func (j *bbrJob) String() string { return fmt.Sprintf("%s on %s", j.name, j.on) }

func (j *bbrJob) has(script string) bool { return slices.Contains(j.scripts, script) }

func scriptPath(job, script string) string { return path.Join(jobsRoot, job, "bin/bbr", script) }

// run runs one of the job's scripts, if it has that one.
func (j *bbrJob) run(ctx context.Context, script, prelude string) error {
	if !j.has(script) {
		return nil
	}
	return j.on.run(ctx, script+" of "+j.name, director.Script{Text: prelude + shell("%s", scriptPath(j.name, script))})
}

func having(jobs []*bbrJob, script string) []*bbrJob {
	return slices.DeleteFunc(slices.Clone(jobs), func(j *bbrJob) bool { return !j.has(script) })
}

// discover enters every machine, and returns the jobs by machine and name.
// Unlike bbr it fails for an instance with no VM, whose data a backup would lack.
func (v *visit) discover(ctx context.Context) ([]*bbrJob, error) {
	manifest, err := v.readManifest(ctx)
	if err != nil {
		return nil, err
	}
	instances, err := v.Director.Instances(ctx, v.Deployment)
	if err != nil {
		return nil, err
	}
	instances = manifest.withScripts(instances)
	for _, instance := range instances {
		if !instance.HasVM {
			return nil, errNoVM(instance)
		}
	}
	if err := v.enter(ctx, instances...); err != nil {
		return nil, err
	}
	found := make([][]*bbrJob, len(v.machines))
	err = each(v.machines, func(m *machine) (err error) {
		found[slices.Index(v.machines, m)], err = jobsOn(ctx, m, manifest)
		return err
	})
	return slices.Concat(found...), err
}

func jobsOn(ctx context.Context, m *machine, manifest manifest) (jobs []*bbrJob, _ error) {
	listing, err := m.ask(ctx, "looking for BBR scripts",
		shell(`cd %s; for file in */bin/bbr/*; do if [ -f "$file" ]; then printf '%%s\0' "$file"; fi; done`, jobsRoot))
	if err != nil {
		return nil, err
	}
	for _, job := range parseListing(listing) {
		declared := manifest.job(m.Group, job.name)
		job.on, job.release, job.oneForAll = m, declared.Release, declared.Properties.oneForAll
		if err := job.readMetadata(ctx); err != nil {
			return nil, err
		}
		if job.Skip {
			continue
		}
		if declared.Properties.unreadable {
			return nil, fmt.Errorf("%w: in the manifest, bbr.backup_one_restore_all of %s is not plainly true or false", ErrMetadata, job)
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

// parseListing reads paths such as JOB/bin/bbr/SCRIPT, each with a NUL after it.
func parseListing(listing string) (jobs []*bbrJob) {
	for file := range strings.SplitSeq(listing, "\x00") {
		name, script, isScript := strings.Cut(file, "/bin/bbr/")
		// bbr ignores these two jobs, whose scripts are older than its contract.
		if !isScript || name == "mysql-backup" || name == "mysql-restore" {
			continue
		}
		job := find(jobs, func(j *bbrJob) bool { return j.name == name })
		if job == nil {
			job = &bbrJob{name: name}
			jobs = append(jobs, job)
		}
		job.scripts = append(job.scripts, script)
	}
	slices.SortFunc(jobs, func(a, b *bbrJob) int { return strings.Compare(a.name, b.name) })
	return jobs
}

func (j *bbrJob) readMetadata(ctx context.Context) error {
	if !j.has(metadataScript) {
		return nil
	}
	text, err := j.on.ask(ctx, "metadata of "+j.name, shell("BBR_VERSION=%s %s", bbrVersion, scriptPath(j.name, metadataScript)))
	if err != nil {
		return err
	}
	if yaml.Unmarshal([]byte(text), &j.metadata) != nil { // whose message quotes the output
		return fmt.Errorf("%w: the metadata of %s is not the YAML that BBR asks for", ErrMetadata, j)
	}
	for _, later := range slices.Concat(j.BackupLockedBefore, j.RestoreLockedBefore) {
		if later.Name == "" || later.Release == "" {
			return fmt.Errorf("%w: the metadata of %s has an order of locks without job_name or release", ErrMetadata, j)
		}
	}
	return nil
}
