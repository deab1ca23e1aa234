package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/gitstore"
)

// files are contents by path.
type files map[string]string

// of turns files of the seed into those of another instance. also has further
// pairs of old and new text.
func (f files) of(i instance, also ...string) files {
	pairs := append([]string{seed.recordPath(), i.recordPath(), seed.paths().Report, i.paths().Report}, also...)
	own := i.uniqueStrings()
	for n, old := range seed.uniqueStrings() {
		pairs = append(pairs, old, own[n])
	}
	replacer := strings.NewReplacer(pairs...)
	stamped := files{}
	for path, text := range f {
		stamped[replacer.Replace(path)] = replacer.Replace(text)
	}
	if vars, ok := f[seed.paths().Vars]; ok { // a record has a digest of that file
		digest := func(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }
		stamped[i.recordPath()] = strings.Replace(stamped[i.recordPath()], digest(vars), digest(stamped[i.paths().Vars]), 1)
	}
	return stamped
}

// contents are one instance's files in both repositories.
type contents struct{ templates, secrets files }

// A seedSnapshot is what the real broker and `epoq report` wrote for the seed. So
// fleets, and the baseline's commits, have whatever format the binary has.
type seedSnapshot struct {
	site              site
	accepted, settled contents
	deployed          files // the pipeline's part of the settled secrets
	operation, epoq   string
}

func (l *lab) recordSeed(ctx context.Context) (p seedSnapshot, err error) {
	p.site = l.newSite("seed")
	s := p.site
	if err := errors.Join(s.templates.create(ctx), s.secrets.create(ctx)); err != nil {
		return p, err
	}
	if err := s.templates.commit(ctx, slices.Values([]files{modelFiles()})); err != nil {
		return p, err
	}
	err = l.withBroker(ctx, s, func(b *broker) (err error) {
		if p.operation, err = b.create(ctx, seed); err != nil {
			return err
		}
		p.epoq = epoqOf(p.operation)
		if p.accepted, err = s.seedContents(ctx); err != nil {
			return err
		}
		p.settled, err = l.deploySeed(ctx, s, b, p.epoq, p.accepted)
		return err
	})
	paths := seed.paths()
	p.deployed = files{paths.Manifest: p.settled.secrets[paths.Manifest], paths.Report: p.settled.secrets[paths.Report]}
	return p, err
}

// deploySeed plays the pipeline, and returns the seed's files once the broker has recorded the success.
func (l *lab) deploySeed(ctx context.Context, s site, b *broker, epoq string, accepted contents) (settled contents, _ error) {
	manifest, err := output(l.epoq(ctx, s, "render", seed.id()))
	if err != nil {
		return settled, err
	}
	report := l.epoq(ctx, s, "report", seed.id(), "--epoq", epoq, "--manifest", "-")
	report.Stdin = bytes.NewReader(manifest)
	if _, err := output(report); err != nil {
		return settled, err
	}
	// A repeated request makes the broker read the secrets now, and not at its next check.
	if _, _, err := b.repeatCreate(ctx, seed); err != nil {
		return settled, err
	}
	err = await(ctx, "the broker to record the success", func() (_ bool, err error) {
		settled, err = s.seedContents(ctx)
		return settled.templates[seed.recordPath()] != accepted.templates[seed.recordPath()], err
	})
	if err != nil {
		return settled, err
	}
	status, reply, err := b.repeatCreate(ctx, seed)
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("%s is not ready: a repeated PUT got %d %s", seed.id(), status, reply)
	}
	return settled, err
}

func (s site) seedContents(ctx context.Context) (c contents, err error) {
	if c.templates, err = s.templates.seedFiles(ctx); err == nil {
		c.secrets, err = s.secrets.seedFiles(ctx)
	}
	return c, err
}

// seedFiles returns the files that have the seed's id in their path.
func (r repository) seedFiles(ctx context.Context) (files, error) {
	store, err := r.store()
	if err != nil {
		return nil, err
	}
	snapshot, err := store.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	found := files{}
	err = fs.WalkDir(snapshot, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.Contains(path, seed.id()) {
			return err
		}
		data, err := snapshot.ReadFile(path)
		found[path] = string(data)
		return err
	})
	if err == nil && len(found) == 0 {
		err = fmt.Errorf("%s has no file of the instance", r.url)
	}
	return found, err
}

// commit adds all the groups of files in one commit.
func (r repository) commit(ctx context.Context, groups iter.Seq[files]) error {
	store, err := r.store()
	if err != nil {
		return err
	}
	return write(ctx, store, groups)
}

func write(ctx context.Context, store *gitstore.Store, groups iter.Seq[files]) error {
	change := gitstore.Change{Message: "Write files for the benchmark"}
	for group := range groups {
		for path, text := range group {
			change.Write(path, []byte(text), 0o644)
		}
	}
	_, err := store.Update(ctx, func(*gitstore.Snapshot) (gitstore.Change, error) { return change, nil })
	return err
}

// fleet returns a new copy of the repositories of so many ready instances, so that each side of a
// measure has its own.
//
// The binary has created, rendered, reported and settled one instance, in the pinned layout. Its files
// are copied for the others, each with its own id, name, organization, space, user and parameter, so
// every manifest is distinct. The history is a few commits long. The broker must report every instance
// as ready.
func (l *lab) fleet(ctx context.Context, size int, purpose string) (site, error) {
	original, ok := l.fleets[size]
	if !ok {
		var err error
		if original, err = l.readyFleet(ctx, size); err != nil {
			return site{}, fmt.Errorf("building a fleet of %d: %w", size, err)
		}
		l.fleets[size] = original
	}
	return l.copySite(original, fmt.Sprint(purpose, "-", size))
}

func (l *lab) readyFleet(ctx context.Context, size int) (site, error) {
	s, err := l.buildFleet(ctx, size, l.seedSnapshot.settled)
	if err != nil {
		return s, err
	}
	return s, l.withBroker(ctx, s, func(b *broker) error { return b.pollEach(ctx, l.operations(size)) })
}

// buildFleet gives each instance after the seed its own copy of some contents.
func (l *lab) buildFleet(ctx context.Context, size int, each contents) (site, error) {
	l.say("building a fleet of %s", thousands(size))
	s, err := l.copySite(l.seedSnapshot.site, fmt.Sprint("fleet-", size))
	if err != nil {
		return s, err
	}
	return s, both(
		func() error { return s.templates.fill(ctx, size, each.templates) },
		func() error { return s.secrets.fill(ctx, size, each.secrets) },
	)
}

// instancesPerCommit bounds the memory that building a fleet takes: a commit's files are all held whole.
const instancesPerCommit = 10_000

// fill adds the instances after the seed, and repacks as a server's own gc would.
func (r repository) fill(ctx context.Context, size int, seeds files) error {
	store, err := r.store()
	if err != nil {
		return err
	}
	for first := seed + 1; first < instance(size); first += instancesPerCommit {
		err := write(ctx, store, func(yield func(files) bool) {
			for i := first; i < min(first+instancesPerCommit, instance(size)); i++ {
				if !yield(seeds.of(i)) {
					return
				}
			}
		})
		if err != nil {
			return err
		}
	}
	_, err = git(ctx, r.dir, "repack", "-adfq")
	return err
}

// operations returns the token of each instance's creation.
func (l *lab) operations(size int) []string {
	return slices.Repeat([]string{l.seedSnapshot.operation}, size)
}
