package gitstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
)

// A History is some of the commits of a branch.
type History struct {
	// Commits are in order, each after its parents.
	Commits []Commit
	// Shallow says that the remote lacks earlier commits that were asked for.
	Shallow bool
}

// A Commit is one of a History, without its files.
type Commit struct {
	ID      string
	Time    time.Time
	Message string
}

// firstDepth is how many commits History asks for first, if not for all.
const firstDepth = 1000

// History reads the commits made since a time, or all for the zero time. It keeps nothing.
// A host that can leave out the files is asked to. Any other sends them, and they are dropped.
func (s *Store) History(ctx context.Context, since time.Time) (History, error) {
	depth := firstDepth
	if since.IsZero() {
		depth = math.MaxInt32 // git's own word for all
	}
	for {
		tip, commits, err := s.fetchCommits(ctx, depth)
		if err != nil {
			return History{}, s.unavailable("read the history of", err)
		}
		// Not every host takes a date in place of a depth, and git refuses one that is after the tip's.
		history := historyOf(tip, commits, since)
		if !history.Shallow || len(commits) < depth {
			return history, nil
		}
		depth = min(depth, math.MaxInt32/8) * 8
	}
}

func (s *Store) fetchCommits(ctx context.Context, depth int) (tip objectID, commits map[objectID][]byte, err error) {
	err = s.remote.withSession(ctx, uploadPack, func(session session, refs *packp.AdvRefs) (err error) {
		if tip = refs.References["refs/heads/"+s.branch]; tip.IsZero() {
			return nil
		}
		req := packp.NewUploadPackRequest()
		req.Wants, req.Depth = []plumbing.Hash{tip}, packp.DepthCommits(depth)
		requestFetchCapabilities(req.Capabilities, refs.Capabilities)
		if refs.Capabilities.Supports(capability.Filter) {
			requestCapabilities(req.Capabilities, refs.Capabilities, capability.Filter)
			req.Filter = packp.FilterTreeDepth(0)
		}
		reply, err := session.fetch(req)
		if err != nil {
			return err
		}
		if commits, err = readCommits(demultiplex(reply, req.Capabilities, nil)); err == nil && commits[tip] == nil {
			return errors.New("the remote did not send the branch's last commit")
		}
		return err
	})
	return tip, commits, err
}

// readCommits returns the texts of a pack's commits, and holds no other object.
func readCommits(pack io.Reader) (map[objectID][]byte, error) {
	scanner := packfile.NewScanner(pack)
	_, count, err := scanner.Header()
	if err != nil {
		return nil, err
	}
	commits, atOffset := map[objectID][]byte{}, map[int64][]byte{}
	for range count {
		header, err := scanner.NextObjectHeader() // it passes over an object that was not read
		if err != nil {
			return nil, err
		}
		base := commits[header.Reference]
		if header.Type == plumbing.OFSDeltaObject {
			base = atOffset[header.OffsetReference]
		}
		if header.Type != plumbing.CommitObject && base == nil || header.Length > maxFileSize {
			continue
		}
		var content bytes.Buffer
		if _, _, err := scanner.NextObject(&content); err != nil {
			return nil, err
		}
		text := bytes.Clone(content.Bytes())
		if base != nil {
			if text, err = applyDelta(nil, base, text); err != nil {
				return nil, fmt.Errorf("a commit cannot be unpacked: %w", err)
			}
		}
		commits[hashObject(plumbing.CommitObject, text)], atOffset[header.Offset] = text, text
	}
	_, err = scanner.Checksum()
	return commits, err
}

// historyOf follows every parent, since a person's merge may have the broker's commits on either side.
func historyOf(tip objectID, commits map[objectID][]byte, since time.Time) (h History) {
	children := map[objectID]int{}
	for _, text := range commits {
		_, parents := parseCommit(string(text))
		for _, parent := range parents {
			children[parent]++
		}
	}
	for ready := []objectID{tip}; len(ready) > 0 && !tip.IsZero(); {
		id := ready[0]
		ready = ready[1:]
		text := string(commits[id])
		headers, message, _ := strings.Cut(text, "\n\n")
		commit := Commit{id.String(), commitTime(headers), message}
		isWanted := !commit.Time.Before(since)
		if isWanted {
			h.Commits = append(h.Commits, commit)
		}
		_, parents := parseCommit(text)
		for _, parent := range parents {
			children[parent]--
			if commits[parent] == nil {
				h.Shallow = h.Shallow || isWanted
			} else if children[parent] == 0 {
				ready = append(ready, parent)
			}
		}
	}
	slices.Reverse(h.Commits)
	return h
}

// commitTime is that of the Unix epoch for a commit that gives none.
func commitTime(headers string) time.Time {
	_, committer, _ := strings.Cut(headers, "\ncommitter ")
	committer, _, _ = strings.Cut(committer, "\n")
	stamp, _, _ := strings.Cut(strings.TrimSpace(committer[strings.LastIndexByte(committer, '>')+1:]), " ")
	seconds, _ := strconv.ParseInt(stamp, 10, 64)
	return time.Unix(seconds, 0).UTC()
}
