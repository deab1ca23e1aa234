package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/scaffold"
	"github.com/epoq-broker/epoq/gitstore/gitserver"
)

// git runs the git program, free of the user's own settings, such as signing and hooks.
func git(ctx context.Context, dir string, args ...string) (string, error) {
	command := gitserver.Command(ctx, append([]string{"-C", dir, "-c", "user.name=Operator", "-c", "user.email=operator@localhost"}, args...)...)
	var stderr bytes.Buffer
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(out), nil
}

// show prints what a git command says of one of the repositories.
func (s *environment) show(ctx context.Context, repository string, args ...string) error {
	out, err := git(ctx, filepath.Join(s.dir, repository), args...)
	s.say("%s", out)
	return err
}

// epoq runs a command on the demo's configuration and prints what it says. It
// fails unless the command exits with the wanted code.
func (s *environment) epoq(ctx context.Context, want int, args ...string) (string, error) {
	var out bytes.Buffer
	code := s.command(ctx, append(args, "--config", filepath.Join(s.dir, scaffold.Config)), &out, &out)
	s.say("%s", &out)
	if code != want {
		return "", fmt.Errorf("epoq %s exited with %d where %d was expected", args[0], code, want)
	}
	return out.String(), nil
}

// operatorRuns shows a command line and runs it.
func (s *environment) operatorRuns(ctx context.Context, want int, line string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*waitTimeout)
	defer cancel()
	s.heading("epoq %s", line)
	return s.epoq(ctx, want, strings.Fields(line)...)
}

// A product names a service file and its model.
type product struct{ service, model string }

var redis, mysql = product{"redis", "redis"}, product{"mysql-cluster", "mysql"}

// release commits a new stemcell and version of a service, and shows the difference.
func (s *environment) release(ctx context.Context, p product, oldStemcell, newStemcell, oldVersion, newVersion string) error {
	edit := strings.NewReplacer(`version: "`+oldStemcell, `version: "`+newStemcell, "jammy "+oldStemcell, "jammy "+newStemcell, "version: "+oldVersion, "version: "+newVersion)
	return s.commit(ctx, "Move "+p.service+" to stemcell "+newStemcell, func(clone string) error {
		if err := editFiles(clone, edit, "services/"+p.service+".yml", "coab-depls/"+p.model+"/template/"+p.model+".yml"); err != nil {
			return err
		}
		diff, err := git(ctx, clone, "diff", "--unified=0")
		for line := range strings.Lines(diff) {
			if name, ok := strings.CutPrefix(line, "+++ b/"); ok {
				s.say("%s", name)
			} else if strings.HasPrefix(line, "+ ") || strings.HasPrefix(line, "- ") {
				s.say("  %s", line)
			}
		}
		return err
	})
}

func editFiles(dir string, edit *strings.Replacer, names ...string) error {
	for _, name := range names {
		path := filepath.Join(dir, name)
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(edit.Replace(string(text))), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// commit pushes what change does to a working copy of the templates, as an operator would.
func (s *environment) commit(ctx context.Context, message string, change func(clone string) error) (err error) {
	clone, err := os.MkdirTemp("", "epoq-demo-clone-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(clone)) }()
	if _, err := git(ctx, clone, "clone", s.gitURL+"/"+scaffold.Templates, "."); err != nil {
		return err
	}
	if err := change(clone); err != nil {
		return err
	}
	for _, args := range [][]string{{"add", "--all"}, {"commit", "--message", message}} {
		if _, err := git(ctx, clone, args...); err != nil {
			return err
		}
	}
	// The broker's own bookkeeping may get there first.
	for range 5 {
		if _, err = git(ctx, clone, "pull", "--rebase"); err != nil {
			break
		}
		if _, err = git(ctx, clone, "push"); err == nil {
			break
		}
	}
	return err
}
