// Package work reads from git what is asked of a pipeline, and writes the commits that
// answer it. The built-in pipeline and the commands for another CI both build on it.
// It never calls the director.
package work

import (
	"cmp"
	"context"
	"io/fs"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jpillora/backoff"

	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// A Source is the repositories, as one director's pipeline reads and writes them. It is safe for concurrent use.
type Source struct {
	Stores repos.Stores
	Reader *templates.Reader
	// Director is the name of the one whose instances it shows. Empty means the default one.
	Director string
	Log      *slog.Logger
	// If Redactor is nil or fails, what the director and errands say is left out of git and the log.
	Redactor Redactor
	// Clock dates reports, and is compared with the times in git. Nil means the machine's.
	Clock interface{ Now() time.Time }

	idleRuns   sync.Map // instance id to the idleRuns that need nothing
	successes  sync.Map // instance id to success, for pinned instances
	renderings sync.Map // instance id to *rendering, for linked instances
}

// Now is the time of day, which may be wrong. Waits and leases do not go by it.
func (s *Source) Now() time.Time {
	if s.Clock == nil {
		return time.Now()
	}
	return s.Clock.Now()
}

// Has reports whether an instance is on the source's director. rec is nil for one that has no record.
func (s *Source) Has(rec *record.Record) bool {
	return rec.DirectorName() == cmp.Or(s.Director, record.DefaultDirector)
}

// Records returns those of the instances on the source's director. The error is as for Reader.Records.
func (s *Source) Records(v repos.View) ([]*record.Record, error) {
	records, err := s.Reader.Records(v.Templates)
	return slices.DeleteFunc(records, func(rec *record.Record) bool { return !s.Has(rec) }), err
}

// Load returns a subject as git had it at a time, or later.
func (s *Source) Load(ctx context.Context, id ID, since time.Time) (Subject, error) {
	v, err := s.Stores.AsOf(ctx, since)
	if err != nil {
		return nil, err
	}
	return s.Find(v, id)
}

// Find returns what a view shows of a subject.
func (s *Source) Find(v repos.View, id ID) (Subject, error) {
	if id.IsRun() {
		return s.Run(v, id)
	}
	return s.Instance(v, id.Instance)
}

// Forget drops what is cached of an instance that is gone.
func (s *Source) Forget(id string) {
	s.successes.Delete(id)
	s.renderings.Delete(id)
}

// A ContentID is git's name for the content of a file or directory. It is zero
// for one that does not exist.
type ContentID = [20]byte

// IDOf returns the ContentID of a path.
func IDOf(snapshot *gitstore.Snapshot, path string) (id ContentID) {
	if info, err := fs.Stat(snapshot, path); err == nil {
		id, _ = info.Sys().(ContentID)
	}
	return id
}

// Clip returns the start of a text, in at most about limit bytes.
func Clip(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit] + "…"
	}
	return strings.ToValidUTF8(text, "")
}

// RetryWait returns first for n = 1, twice that for n = 2, and so on up to limit.
func RetryWait(first time.Duration, n int, limit time.Duration) time.Duration {
	return (&backoff.Backoff{Min: first, Max: limit}).ForAttempt(float64(max(n-1, 0)))
}
