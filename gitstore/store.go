// Package gitstore uses one branch of a git repository as a database. Reads
// come from immutable in-memory snapshots of its tip, and writes are commits
// pushed by compare-and-swap, so any number of processes may share the branch.
//
// It uses go-git for git's wire messages, but not its Worktree, Remote.Push,
// Remote.Fetch or object storage. One reason is speed:
//
//   - A commit through a Worktree is slower than one through the git CLI, and falls
//     further behind as the tree grows.
//   - Remote.Push is slower than a pack of only the new objects, and slows further as
//     a shallow clone gains commits. Sent as a delta, a fleet's largest tree adds
//     almost nothing to that pack.
//   - Remote.Fetch asks for no thin pack, so a shallow fetch of one commit brings the
//     whole snapshot, and costs about as much as a new clone.
//
// The other is correctness. As of go-git v5.19.4:
//
//   - A fetch without a depth into a shallow clone can leave objects out with no error,
//     and a missing tree reads as a file that is not there.
//   - Remote.Push returns no error for a reply with no status for the branch, and
//     fast-forwards a branch that was rewound.
//   - Its storage is not safe for concurrent use, its ssh transport ignores the context
//     while it connects, and its in-process server does not compare the old tip.
package gitstore

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
)

// ErrUnavailable is wrapped by every failure to read or write the remote,
// including a refused push, a full queue and a context that ended. The commit
// of an Update that fails with it may still have reached the remote.
var ErrUnavailable = errors.New("git is unavailable")

// Options say where a Store's branch is and how to reach it.
type Options struct {
	// URL is https, http, ssh (ssh:// or user@host:path), file:// or a local
	// path. Credentials in it are used, and never shown.
	URL string
	// Branch defaults to "main".
	Branch string
	// StartFrom is a branch that snapshots show while Branch does not exist.
	// The first commit creates Branch on top of it.
	StartFrom string

	// Username and Password are for HTTP basic authentication. A token is a
	// password, and needs no Username.
	Username, Password string
	// PasswordFile names a file with the password, which is read before each
	// request. GitHubApp logs in with tokens that it renews. Either replaces Password.
	PasswordFile string
	GitHubApp    *GitHubApp
	// CACert holds PEM certificates to trust besides the system's.
	CACert string
	// Transport, if set, carries the HTTP requests. CACert and proxies are then its business.
	Transport http.RoundTripper
	// SSHKey is a PEM private key and KnownHosts the text of a known_hosts
	// file. An ssh URL needs both.
	SSHKey, KnownHosts string

	// Timeout limits one read or push of the remote, and starts again whenever a
	// large transfer makes progress. It defaults to 20 seconds.
	Timeout time.Duration
	// AuthorName and AuthorEmail default to "Epoq" and "epoq@localhost".
	AuthorName, AuthorEmail string
	// SigningKey signs every commit. It is an SSH or armoured OpenPGP private key.
	SigningKey string
	// ReadOnly makes Update fail where it would push.
	ReadOnly bool
	// Logger may be nil.
	Logger *slog.Logger
}

// A Store is one branch of one remote. It is safe for concurrent use.
type Store struct {
	remote    *remote
	branch    string
	startFrom string
	author    author
	readOnly  bool
	log       *slog.Logger
	index     *index
	writer    writer

	// These are replaced only under mu.
	state  atomic.Pointer[state]
	outage atomic.Pointer[Outage]

	mu          sync.Mutex
	check       *check     // the check in flight
	timedOut    *check     // the last check, if it timed out
	pendingPush *Snapshot  // our latest push, until the remote says ok
	recentTips  []objectID // oldest first
}

// A state says that snapshot was the tip at some moment after confirmed.
type state struct {
	snapshot  *Snapshot
	confirmed time.Time
	changed   chan struct{}
}

func (st *state) asOf(t time.Time) bool { return st.snapshot != nil && !st.confirmed.Before(t) }

// New checks the options and returns a Store. It does not contact the remote.
func New(o Options) (*Store, error) {
	o.Branch = cmp.Or(o.Branch, "main")
	for _, branch := range []string{o.Branch, o.StartFrom} {
		if branch != "" && plumbing.NewBranchReferenceName(branch).Validate() != nil {
			return nil, fmt.Errorf("%q is not a valid name for a git branch", branch)
		}
	}
	name, email := cmp.Or(o.AuthorName, "Epoq"), cmp.Or(o.AuthorEmail, "epoq@localhost")
	if strings.ContainsAny(name+email, "<>\n\x00") {
		return nil, errors.New("the git author's name and email must not contain <, > or a line break")
	}
	if o.Timeout < 0 {
		return nil, errors.New("the git timeout must not be negative")
	}
	o.Timeout = cmp.Or(o.Timeout, 20*time.Second)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	remote, err := newRemote(o)
	if err != nil {
		return nil, err
	}
	signer, err := newSigner(o.SigningKey)
	if err != nil {
		return nil, err
	}
	s := &Store{
		remote:    remote,
		branch:    o.Branch,
		startFrom: o.StartFrom,
		author:    author{name + " <" + email + ">", signer},
		readOnly:  o.ReadOnly,
		log:       o.Logger.With("url", remote.name, "branch", o.Branch),
		index:     newIndex(),
	}
	s.writer.store = s
	s.state.Store(&state{changed: make(chan struct{})})
	return s, nil
}

// Snapshot returns the last confirmed tip, without waiting. It is nil before
// the first successful read.
func (s *Store) Snapshot() *Snapshot { return s.state.Load().snapshot }

// Confirmed returns the start time of the latest read or push that showed Snapshot
// to be the tip. It is zero before the first successful read.
func (s *Store) Confirmed() time.Time { return s.state.Load().confirmed }

// Changed returns a channel that is closed when Snapshot next changes. To miss
// nothing, call it before Snapshot.
func (s *Store) Changed() <-chan struct{} { return s.state.Load().changed }

// maxRecentTips bounds the tips that are remembered to recognise a rewind.
const maxRecentTips = 1024

// publish records that a read or push that began at the given time found next to
// be the tip. The caller holds s.mu.
func (s *Store) publish(next *Snapshot, began time.Time) {
	s.noteSuccess()
	old := s.state.Load()
	if began.Before(old.confirmed) {
		began = old.confirmed
	}
	if next == old.snapshot {
		s.state.Store(&state{next, began, old.changed})
		return
	}
	if old.snapshot != nil {
		s.recentTips = append(s.recentTips[max(0, len(s.recentTips)+1-maxRecentTips):], old.snapshot.id)
	}
	s.state.Store(&state{next, began, make(chan struct{})})
	close(old.changed)
}

// unavailable wraps a failure in ErrUnavailable. It keeps only the text of err, so
// that no library's error types become part of this package's interface.
func (s *Store) unavailable(verb string, err error) error {
	return fmt.Errorf("%w: %s branch %s of %s: %s", ErrUnavailable, verb, s.branch, s.remote.name, s.remote.credentials.redact(err.Error()))
}

// interrupted is unavailable for a context's error, which callers may test for.
func (s *Store) interrupted(verb string, err error) error {
	return fmt.Errorf("%w: %s branch %s of %s: %w", ErrUnavailable, verb, s.branch, s.remote.name, err)
}
