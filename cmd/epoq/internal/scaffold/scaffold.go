// Package scaffold makes the files of a new installation, for init and the demo.
package scaffold

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"filippo.io/age"

	"github.com/epoq-broker/epoq/docs/examples"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/gitstore/gitserver"
)

// The names of what an installation's directory holds.
const (
	Config    = "epoq.yml"
	Templates = "templates.git"
	Secrets   = "secrets.git"
	Backups   = "backups"
)

//go:embed epoq.yml
var configTemplate string

// Examples names the examples that an installation can start from, each with its product.
var Examples = map[string]string{"mysql": "MySQL", "postgres": "PostgreSQL", "redis": "Redis"}

// Init makes an installation that works as it stands, from one of Examples. If it fails, it leaves nothing.
func Init(ctx context.Context, dir, example string) error {
	if err := Repositories(ctx, dir, example); err != nil {
		return err
	}
	config := strings.NewReplacer("PLATFORM-PASSWORD", rand.Text(), "OPERATOR-PASSWORD", rand.Text()).Replace(configTemplate)
	var backups string
	var err error
	if HasBackups(example) {
		backups, err = BackupStore(dir)
	}
	if err == nil {
		err = WriteConfig(dir, config+backups)
	}
	if err != nil {
		return errors.Join(err, removeRepositories(dir))
	}
	return nil
}

// HasBackups reports whether one of Examples backs up its instances, and so needs a store.
func HasBackups(example string) bool { return example != "redis" }

// BackupStore makes a directory for backups in dir, and returns its section of epoq.yml, with a new key.
func BackupStore(dir string) (section string, _ error) {
	key, err := age.GenerateHybridIdentity()
	if err != nil {
		return "", err
	}
	store, err := filepath.Abs(filepath.Join(dir, Backups))
	if err != nil {
		return "", err
	}
	section = fmt.Sprintf(`
# Before you rely on backups, move them off this machine, and keep a copy of the key elsewhere.
backups:
  store:
    url: %q   # or s3://bucket/prefix, with endpoint, access_key and secret_key
  keys: [%s]   # age 1.3 or later can read it too
`, &url.URL{Scheme: "file", Path: store}, key)
	return section, os.MkdirAll(store, 0o700)
}

// WriteConfig writes an installation's epoq.yml, readable only by its owner.
func WriteConfig(dir, text string) error {
	return os.WriteFile(filepath.Join(dir, Config), []byte(text), 0o600)
}

// Repositories makes the two repositories in dir, from one of Examples.
// It refuses a directory that has any part of an installation.
func Repositories(ctx context.Context, dir, example string) error {
	for _, name := range []string{Config, Templates, Secrets} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return fmt.Errorf("%s exists already, and would be lost: choose another directory", filepath.Join(dir, name))
		}
	}
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o750)
	}
	if err != nil {
		return fmt.Errorf("making the directory: %w", err)
	}
	service, readme := gitstore.Change{Message: "Add the " + Examples[example] + " service"}, gitstore.Change{Message: "Start the secrets repository"}
	readme.Write("README.md", []byte("Epoq and its pipeline record here what is deployed.\n"), 0o644)
	err = fs.WalkDir(examples.Files, example, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := examples.Files.ReadFile(path)
		service.Write(strings.TrimPrefix(path, example+"/"), data, 0o644)
		return err
	})
	if err == nil {
		err = create(ctx, filepath.Join(dir, Templates), service)
	}
	if err == nil {
		err = create(ctx, filepath.Join(dir, Secrets), readme)
	}
	if err != nil {
		return errors.Join(err, removeRepositories(dir))
	}
	return nil
}

func create(ctx context.Context, path string, first gitstore.Change) error {
	if err := gitserver.Init(path); err != nil {
		return err
	}
	store, err := gitstore.New(gitstore.Options{URL: path})
	if err == nil {
		_, err = store.Update(ctx, func(*gitstore.Snapshot) (gitstore.Change, error) { return first, nil })
	}
	return err
}

// removeRepositories undoes Repositories, which has seen that neither was there before.
func removeRepositories(dir string) error {
	return errors.Join(os.RemoveAll(filepath.Join(dir, Templates)), os.RemoveAll(filepath.Join(dir, Secrets)))
}

var plainWord = regexp.MustCompile(`^[\w./:=@-]+$`)

// ShellWord quotes text, if it needs that, for a command that the user is to paste.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
