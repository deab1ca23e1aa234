package gitstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/plumbing/transport"
)

const (
	uploadPack  = transport.UploadPackServiceName
	receivePack = transport.ReceivePackServiceName
)

var errNoVerdict = errors.New("the remote's reply does not say whether it accepted the push")

// A remote speaks git's protocol to one repository.
type remote struct {
	name    string // the URL without credentials
	secrets []string
	timeout time.Duration
	open    func(x *exchange, service string) (session, error)

	observer atomic.Pointer[observer]
}

// A session is one run of a service on the remote: the advertisement, and then
// at most one fetch or push. Every call returns soon after its exchange ends.
type session interface {
	advertised() (*packp.AdvRefs, error)
	fetch(*packp.UploadPackRequest) (io.Reader, error)
	push(*packp.ReferenceUpdateRequest) (*packp.ReportStatus, error)
	// close ends a session that came to err, which may be nil. It returns err
	// or a better account of it.
	close(err error) error
}

// talk runs use on a new session, within the timeout.
func (r *remote) talk(ctx context.Context, service string, use func(session, *packp.AdvRefs) error) (err error) {
	defer func(start time.Time) { r.observe(service, start, err) }(time.Now())
	x := newExchange(ctx, r.timeout)
	defer x.end()
	s, err := r.open(x, service)
	if err == nil {
		var refs *packp.AdvRefs
		if refs, err = s.advertised(); err == nil {
			err = use(s, refs)
		}
		err = s.close(err)
	}
	// The libraries do not pass the context's error on reliably.
	if err != nil && x.ctx.Err() != nil {
		return context.Cause(x.ctx)
	}
	return err
}

// A fetchError is a failure after the remote had advertised its branches.
type fetchError struct{ error }

// fetch reads the advertisement, and then the commit that choose wants, if
// any, without its history and without the objects of the commit have.
func (r *remote) fetch(ctx context.Context, x *index, choose func(*packp.AdvRefs) (want, have objectID, err error)) (pack *unpacker, err error) {
	err = r.talk(ctx, uploadPack, func(s session, refs *packp.AdvRefs) error {
		want, have, err := choose(refs)
		if err != nil || want.IsZero() {
			return err
		}
		if !refs.Capabilities.Supports(capability.Shallow) {
			return errors.New("the server does not support shallow fetches")
		}
		req := packp.NewUploadPackRequest()
		req.Wants, req.Depth = []plumbing.Hash{want}, packp.DepthCommits(1)
		agree(req.Capabilities, refs.Capabilities, capability.Shallow, capability.OFSDelta, capability.Sideband64k, capability.NoProgress)
		if !have.IsZero() {
			// Without the shallow line the server assumes that we also have the
			// commit's history. go-git hides whether it offers thin packs.
			req.Haves, req.Shallows = []plumbing.Hash{have}, []plumbing.Hash{have}
			_ = req.Capabilities.Set(capability.ThinPack) // fails only for a wrong argument
		}
		reply, err := s.fetch(req)
		if err == nil {
			pack, err = readPack(demultiplex(reply, req.Capabilities, nil), x)
		}
		if err != nil {
			return &fetchError{fmt.Errorf("fetch commit %s: %w", want, err)}
		}
		return nil
	})
	return pack, err
}

// push moves branch from old to the last of commits. It returns nil only if
// the remote said so, and a *refusal if it said no. After any other error the
// commits may have landed, or may yet.
func (r *remote) push(ctx context.Context, branch string, old objectID, commits []*commit) error {
	ref := plumbing.NewBranchReferenceName(branch)
	return r.talk(ctx, receivePack, func(s session, refs *packp.AdvRefs) error {
		if !refs.Capabilities.Supports(capability.ReportStatus) {
			return errors.New("the server does not report the status of a push")
		}
		pack, err := writePack(commits, !refs.Capabilities.Supports("no-thin"))
		if err != nil {
			return err
		}
		var said remarks
		req := packp.NewReferenceUpdateRequest()
		req.Commands = []*packp.Command{{Name: ref, Old: old, New: commits[len(commits)-1].snapshot.id}}
		req.Packfile, req.Progress = io.NopCloser(bytes.NewReader(pack)), &said
		agree(req.Capabilities, refs.Capabilities, capability.ReportStatus, capability.Sideband64k, capability.Quiet)
		report, err := s.push(req)
		if report == nil {
			if err == nil {
				return errNoVerdict
			}
			return said.explain(fmt.Errorf("%w: %w", errNoVerdict, err))
		}
		if report.UnpackStatus != "ok" {
			return &refusal{report.UnpackStatus, said.String()}
		}
		for _, status := range report.CommandStatuses {
			if status.ReferenceName == ref && status.Status == "ok" {
				return nil
			} else if status.ReferenceName == ref {
				return &refusal{status.Status, said.String()}
			}
		}
		return errNoVerdict
	})
}

// agree asks for those of the wanted capabilities that are offered.
func agree(asked, offered *capability.List, wanted ...capability.Capability) {
	for _, c := range wanted {
		if offered.Supports(c) {
			_ = asked.Set(c) // fails only for a wrong argument
		}
	}
}

func demultiplex(reply io.Reader, asked *capability.List, progress sideband.Progress) io.Reader {
	if !asked.Supports(capability.Sideband64k) {
		return reply
	}
	d := sideband.NewDemuxer(sideband.Sideband64k, reply)
	d.Progress = progress
	return d
}

// A refusal is the remote's explicit no to a push.
type refusal struct {
	reason  string
	remarks string // what hooks printed
}

func (r *refusal) Error() string {
	if r.remarks == "" {
		return "the remote refused the push: " + r.reason
	}
	return "the remote refused the push: " + r.reason + ": " + r.remarks
}

// final reports whether the refusal is of the commits themselves, and not the
// loss of a race. The wording is only a hint: it spares a few retries.
func (r *refusal) final(tipMoved bool, attempts, sends int) bool {
	if tipMoved {
		// A hook may decline a stale push, but not so many times over.
		return attempts > 2*maxSends && strings.Contains(r.reason, "hook declined") && !strings.Contains(r.remarks, "lock")
	}
	// The winner of a race may hold the branch's lock without having moved it.
	return sends == maxSends || strings.Contains(r.reason, "declined")
}

// redact removes credentials from text, which may quote the server.
func (r *remote) redact(text string) string {
	for _, secret := range r.secrets {
		text = strings.ReplaceAll(text, secret, "***")
	}
	return text
}
