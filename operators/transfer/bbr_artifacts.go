package transfer

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/operators/director"
)

const (
	storeRoot = "/var/vcap/store"
	// artifactRoot is also BBR's only guard against two runs at once.
	artifactRoot = storeRoot + "/bbr-backup"
	// codeTaken is how the script of claim says that artifactRoot is someone else's.
	codeTaken = 73
)

// ownerMark is the file that shows artifactRoot to be this job's.
func (v *visit) ownerMark() string { return path.Join(artifactRoot, "."+v.userName()) }

// claim makes artifactRoot, unless the job has it already.
func (v *visit) claim(ctx context.Context, m *machine) error {
	m.mayHoldFiles.Store(true)
	err := m.run(ctx, "making "+artifactRoot, director.Script{Text: shell(`
		if [ -e %[3]s ]; then exit 0; fi
		if [ -e %[2]s ]; then exit %[4]s; fi
		mkdir -p %[1]s
		mkdir %[2]s
		: > %[3]s || { rmdir %[2]s; exit 1; }`, storeRoot, artifactRoot, v.ownerMark(), fmt.Sprint(codeTaken))})
	if exit, exited := errors.AsType[*director.ExitError](err); exited && exit.Code == codeTaken {
		return fmt.Errorf("on %s, %w", m, ErrLeftover)
	}
	return err
}

// claimAll claims the machines of some jobs.
func (v *visit) claimAll(ctx context.Context, jobs []*bbrJob) error {
	var machines []*machine
	for _, job := range jobs {
		machines = append(machines, job.on)
	}
	return each(slices.Compact(machines), func(m *machine) error { return v.claim(ctx, m) })
}

// removeFiles removes the owner's mark last, so that it can be repeated. The notes of unlocks that have failed stay.
func (v *visit) removeFiles(ctx context.Context, m *machine) error {
	return m.run(ctx, "removing "+artifactRoot, director.Script{Text: shell(`
		if [ -e %[2]s ]; then rm -rf %[1]s/*; rm -rf %[1]s; fi
		if [ -d %[3]s ] && [ -z "$(ls %[3]s)" ]; then rmdir %[3]s; fi`, artifactRoot, v.ownerMark(), v.notesDir())})
}

// An artifact is the directory that a job's backup script fills, or its restore script reads.
type artifact struct {
	job  *bbrJob
	part backups.Part
}

func (j *bbrJob) sharedPart() backups.Part {
	return backups.ArtifactPart(fmt.Sprintf("%s-%s-backup-one-restore-all", j.name, j.release))
}

func (a artifact) dir() string {
	if a.part.Artifact != "" {
		return path.Join(artifactRoot, a.part.Artifact)
	}
	return path.Join(artifactRoot, a.job.name)
}

// runScript runs the job's backup or restore script on the artifact.
func (a artifact) runScript(ctx context.Context, script string) error {
	return a.job.run(ctx, script, shell("mkdir -p %[1]s\nBBR_ARTIFACT_DIRECTORY=%[1]s ARTIFACT_DIRECTORY=%[1]s ", a.dir()+"/"))
}

// copyOut returns the size of the artifact's files.
func (a artifact) copyOut(ctx context.Context, to *backups.Upload) (bytes int64, err error) {
	err = to.Put(ctx, a.part, func(w io.Writer) (err error) {
		bytes, err = a.checked(ctx, func(summed io.Writer) error {
			return a.job.on.run(ctx, "copying out the artifact of "+a.job.name,
				director.Script{Text: shell("tar -C %s -cf - .", a.dir()), Output: io.MultiWriter(w, summed)})
		})
		return err
	})
	return bytes, err
}

func (a artifact) copyIn(ctx context.Context, from source) error {
	data, err := from.catalog.Read(ctx, from.Backup, a.part)
	if err != nil {
		return err
	}
	defer func() { _ = data.Close() }()
	_, err = a.checked(ctx, func(summed io.Writer) error {
		return a.job.on.run(ctx, "copying in the artifact of "+a.job.name, director.Script{
			// tar need not read the padding at the end.
			Text:  shell("mkdir -p %[1]s\ntar -C %[1]s -xf -\ncat >/dev/null", a.dir()),
			Input: io.TeeReader(data, summed), InputSize: a.part.Size,
		})
	})
	return err
}

// checked makes a copy, which must also write its tar to summed, and compares that with the files on the machine.
func (a artifact) checked(ctx context.Context, copying func(summed io.Writer) error) (bytes int64, _ error) {
	reader, writer := io.Pipe()
	copied := make(chan error, 1)
	go func() {
		err := copying(writer)
		_ = writer.CloseWithError(err)
		copied <- err
	}()
	inTar, bytes, tarErr := sumOfTar(reader)
	_ = reader.CloseWithError(tarErr)
	if err := <-copied; err != nil {
		return 0, err
	}
	if tarErr != nil {
		return 0, fmt.Errorf("the artifact of %s: %w", a.job, tarErr)
	}
	// Without the names, which shasum escapes in a way of its own.
	onMachine, err := a.job.on.ask(ctx, "summing the artifact of "+a.job.name, shell(
		`cd %s; find . -type f -exec shasum -a 256 {} + | sed 's/^\\//' | cut -c 1-64 | LC_ALL=C sort | shasum -a 256`, a.dir()))
	if err != nil {
		return 0, err
	}
	if !strings.HasPrefix(onMachine, inTar) {
		return 0, fmt.Errorf("the files in the artifact of %s do not have the checksums of their copy", a.job)
	}
	return bytes, nil
}

// sumOfTar reads a stream to its end. It returns the SHA-256 of the sorted SHA-256 of its files, and their size.
func sumOfTar(stream io.Reader) (sum string, bytes int64, _ error) {
	sums := map[string]string{}
	for archive := tar.NewReader(stream); ; {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return "", 0, err
		}
		switch entry.Typeflag {
		case tar.TypeReg, tar.TypeGNUSparse:
			hash := sha256.New()
			if _, err := io.Copy(hash, archive); err != nil {
				return "", 0, err
			}
			sums[entry.Name], bytes = fmt.Sprintf("%x\n", hash.Sum(nil)), bytes+entry.Size
		case tar.TypeLink:
			sums[entry.Name] = sums[entry.Linkname]
		}
	}
	_, err := io.Copy(io.Discard, stream)
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(slices.Sorted(maps.Values(sums)), "")))), bytes, err
}
