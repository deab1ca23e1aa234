package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/gitstore/gitserver"
)

func git(ctx context.Context, dir string, args ...string) (string, error) {
	out, err := output(gitserver.Command(ctx, append([]string{"-C", dir}, args...)...))
	return strings.TrimSpace(string(out)), err
}

// output runs a command. The error has what it wrote to standard error.
func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%.200s: %w: %s", cmd, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, nil
}

// A repository is a bare one on the lab's server. The broker and the baseline
// push to its URL, and what they pushed is checked in its directory.
type repository struct{ dir, url string }

func (r repository) create(ctx context.Context) error {
	if err := gitserver.Init(r.dir); err != nil {
		return err
	}
	// An automatic gc would add its time to whichever push triggered it.
	_, err := git(ctx, r.dir, "config", "receive.autogc", "false")
	return err
}

// store is patient, since the server is silent while it checks a push of thousands of instances.
func (r repository) store() (*gitstore.Store, error) {
	return gitstore.New(gitstore.Options{URL: r.url, Timeout: waitTimeout})
}

// tip reads the branch's file, since running git would give a late push time to land.
// With no gc, refs are never packed.
func (r repository) tip() (string, error) {
	id, err := os.ReadFile(filepath.Join(r.dir, "refs", "heads", "main"))
	return string(bytes.TrimSpace(id)), err
}

func (r repository) commits(ctx context.Context) (int, error) {
	count, err := git(ctx, r.dir, "rev-list", "--count", "main")
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(count)
}

// holds fails unless the repository has each of the files, named as commit:path.
func (r repository) holds(ctx context.Context, names []string) error {
	cmd := gitserver.Command(ctx, "-C", r.dir, "cat-file", "--batch-check=%(objecttype)")
	cmd.Stdin = strings.NewReader(strings.Join(names, "\n") + "\n")
	out, err := output(cmd)
	for line := range strings.Lines(string(out)) {
		if line != "blob\n" {
			return fmt.Errorf("%s lacks a file that was acknowledged: %s", filepath.Base(r.dir), strings.TrimSpace(line))
		}
	}
	return err
}

// A receipt says where both branches stood when an instance was acknowledged.
type receipt struct {
	instance           instance
	templates, secrets string
}

func (s site) receipt(i instance) (r receipt, err error) {
	r.instance = i
	// Secrets are written last, so a late commit has the least time to slip in.
	if r.secrets, err = s.secrets.tip(); err == nil {
		r.templates, err = s.templates.tip()
	}
	return r, err
}

// verify fails unless, at each receipt, both repositories had every file of the instance.
func (s site) verify(ctx context.Context, accepted contents, receipts []receipt) error {
	var templates, secrets []string
	for _, r := range receipts {
		for path := range accepted.templates.of(r.instance) {
			templates = append(templates, r.templates+":"+path)
		}
		for path := range accepted.secrets.of(r.instance) {
			secrets = append(secrets, r.secrets+":"+path)
		}
	}
	if err := s.templates.holds(ctx, templates); err != nil {
		return err
	}
	return s.secrets.holds(ctx, secrets)
}
