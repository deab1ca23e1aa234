package simulation

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"filippo.io/age"

	"github.com/epoq-broker/epoq/operators/backups"
)

// A store is the directory of backups. Each process has it through a link of its own, as
// on a mounted volume. Without that link a killed process cannot tidy up.
type store struct {
	dir, key string
	mounts   []mount
	outages  int // in force
	wasDown  bool
	// catalog is the judge's own, and never fails.
	catalog *backups.Catalog
	seen    []*stored // in the order in which they were first listed
}

type mount struct {
	path  string
	alive context.Context
}

// A stored is a backup that has been listed.
type stored struct {
	backups.Backup
	dump *command
	gone bool
}

// startStore returns the function that removes the store again.
func (w *world) startStore() (remove func()) {
	dir, err := os.MkdirTemp("", "epoq-simulation-")
	must(err)
	key, err := age.GenerateX25519Identity() //nolint:staticcheck // the other kind is slower
	must(err)
	w.store = &store{dir: dir, key: key.String()}
	must(os.Mkdir(w.store.volume(), 0o700))
	w.store.catalog = w.store.open(w.store.volume())
	return func() { must(os.RemoveAll(dir)) }
}

func (s *store) volume() string { return filepath.Join(s.dir, "volume") }

func (s *store) open(path string) *backups.Catalog {
	catalog, err := backups.Open(backups.Options{Store: backups.StoreOptions{URL: "file://" + path}, Keys: []string{s.key}})
	must(err)
	return catalog
}

// mount returns the store as a process has it.
func (s *store) mount(alive context.Context) *backups.Catalog {
	m := mount{filepath.Join(s.dir, fmt.Sprint("mount-", len(s.mounts))), alive}
	s.mounts = append(s.mounts, m)
	s.updateMounts()
	return s.open(m.path)
}

func (s *store) updateMounts() {
	for _, m := range s.mounts {
		if s.outages == 0 && m.alive.Err() == nil {
			if err := os.Symlink(s.volume(), m.path); !errors.Is(err, os.ErrExist) {
				must(err)
			}
		} else {
			must(os.RemoveAll(m.path))
		}
	}
}

func (w *world) takeStoreDown(d dice) {
	s, length := w.store, w.lasting(d, 40*time.Second)
	w.tell(nil, "the store of backups is down until %s", (w.now() + length).Round(time.Second))
	s.outages, s.wasDown = s.outages+1, true
	s.updateMounts()
	w.sleep(length)
	s.outages--
	s.updateMounts()
}

// plantOldBackups gives an instance those of earlier weeks, so that there is something to prune.
func (w *world) plantOldBackups(in *instance) {
	for _, days := range []int{20, 10} {
		at := time.Now().AddDate(0, 0, -days)
		dump := w.newCommand(dumpCommand, in.deployment, "")
		dump.rows, dump.whole, dump.began, dump.ended = w.unique("rows "), true, at.Sub(w.start), at.Sub(w.start)
		upload := w.store.catalog.Begin(backups.Backup{
			ID: backups.NewID(at, in.id), Reason: backups.Scheduled, Method: backups.Commands, Started: at,
			Owner: backups.Owner{InstanceID: in.id, Deployment: in.deployment, Service: string(in.offering), Organization: in.org, Space: in.space},
		})
		must(upload.Put(context.Background(), backups.Part{Name: "dump"}, func(to io.Writer) error {
			_, err := io.WriteString(to, dump.output())
			return err
		}))
		_, err := upload.Commit(context.Background(), at)
		must(err)
		w.watchStore(in)
	}
}

// read verifies a backup, and returns what it holds.
func (s *store) read(b backups.Backup) (string, error) {
	if len(b.Parts) != 1 {
		return "", fmt.Errorf("it has %d parts", len(b.Parts))
	}
	part, err := s.catalog.Read(context.Background(), b, b.Parts[0])
	if err != nil {
		return "", err
	}
	data, err := io.ReadAll(part)
	return string(data), errors.Join(err, part.Close())
}

// backupsOf returns those that an instance has had, oldest first.
func (s *store) backupsOf(in *instance) (own []*stored) {
	for _, b := range s.seen {
		if b.InstanceID == in.id {
			own = append(own, b)
		}
	}
	return own
}
