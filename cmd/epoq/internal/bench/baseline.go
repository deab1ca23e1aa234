package main

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A clone is the directory of a working copy.
type clone string

func newClone(ctx context.Context, r repository) (clone, error) {
	dir := strings.TrimSuffix(r.dir, ".git") + "-clone"
	_, err := git(ctx, "", "clone", "--quiet", "--template=",
		"--config=gc.auto=0", "--config=maintenance.auto=false",
		"--config=user.name=Baseline", "--config=user.email=baseline@localhost", r.url, dir)
	return clone(dir), err
}

func (c clone) run(ctx context.Context, commands ...[]string) error {
	for _, args := range commands {
		if _, err := git(ctx, string(c), args...); err != nil {
			return err
		}
	}
	return nil
}

// commit names the files that it adds, which spares git a search of the working copy.
func (c clone) commit(ctx context.Context, f files) error {
	for path, text := range f {
		path = filepath.Join(string(c), path)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			return err
		}
	}
	return c.run(ctx,
		slices.AppendSeq([]string{"add", "--"}, maps.Keys(f)),
		[]string{"commit", "--quiet", "--message=Create an instance"})
}

// publish is COAB's method for one repository.
func (c clone) publish(ctx context.Context, f files) error {
	if err := c.run(ctx, []string{"fetch", "--quiet", "origin"}, []string{"reset", "--quiet", "--hard", "origin/main"}); err != nil {
		return err
	}
	if err := c.commit(ctx, f); err != nil {
		return err
	}
	return c.run(ctx, []string{"push", "--quiet", "origin", "main"})
}

// A baseline creates instances as COAB does, in clones that it keeps: fetch, reset, write,
// add, commit and push, for the templates and then the secrets. It writes the same files as
// the broker, but renders nothing and serves no HTTP. It uses the git CLI. COAB itself uses
// JGit and writes links in place of copies, and is not measured.
type baseline struct{ templates, secrets clone }

func newBaseline(ctx context.Context, s site) (b baseline, err error) {
	err = both(
		func() (err error) { b.templates, err = newClone(ctx, s.templates); return err },
		func() (err error) { b.secrets, err = newClone(ctx, s.secrets); return err },
	)
	return b, err
}

func (b baseline) create(ctx context.Context, c contents) error {
	if err := b.templates.publish(ctx, c.templates); err != nil {
		return err
	}
	return b.secrets.publish(ctx, c.secrets)
}

// remove deletes the clones, which hold 31 files for each instance. That is
// quickest while the kernel still has them cached, and from many threads.
func (b baseline) remove() error {
	const threads = 16
	dirs, err := filepath.Glob(filepath.Join(string(b.templates), root, "*"))
	if err == nil {
		err = atOnce(threads, func(thread int) (err error) {
			for n := thread; n < len(dirs) && err == nil; n += threads {
				err = os.RemoveAll(dirs[n])
			}
			return err
		})
	}
	return errors.Join(err, os.RemoveAll(string(b.templates)), os.RemoveAll(string(b.secrets)))
}
