package steps

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/director"
)

// An upload gives the director a stemcell or release that a deploy needs.
type upload struct{ onInstance }

// Uploads are those that a worker's jobs are at. A new version is wanted by many instances at once, and one upload serves all.
type Uploads struct{ runners sync.Map } // by step

// ErrUploading says that another job is at the upload that a deploy needs.
var ErrUploading = errors.New("another job is at the upload")

func (s upload) Prepare(ctx context.Context, claim completion.Report) (Verdict, error) {
	return deploy(s).Prepare(ctx, claim)
}

// uploadOrDeploy continues with the first upload that the manifest needs, or else with the deploy. It passes over those
// that the job has seen done: when a URL holds another version than the manifest says, the deploy's failure tells.
func (r *Runner) uploadOrDeploy(ctx context.Context, claim completion.Report) (_ Verdict, err error) {
	wanted := slices.DeleteFunc(artifactsOf(r.posted), func(a artifact) bool { return !a.uploadable() || slices.Contains(r.uploaded, a.step()) })
	for {
		if wanted, err = r.lacking(ctx, wanted); err != nil {
			return Verdict{}, err
		}
		if len(wanted) == 0 {
			r.ReleaseUpload()
			claim.Step = completion.DeployStep
			return verdict(Continue, claim), nil
		}
		if claim.Step = wanted[0].step(); wanted[0] == r.reserved {
			return verdict(Continue, claim), nil
		}
		// Whoever gets to do it looks again, in case one has just finished.
		r.ReleaseUpload()
		if _, taken := r.uploads.runners.LoadOrStore(claim.Step, r); taken {
			return Verdict{}, ErrUploading
		}
		r.reserved = wanted[0]
	}
}

// ReleaseUpload lets another job make the upload that this one had reserved.
func (r *Runner) ReleaseUpload() {
	r.uploads.runners.CompareAndDelete(r.reserved.step(), r)
	r.reserved = artifact{}
}

// ForgetUploads lets the next piece of work try the same uploads again.
func (r *Runner) ForgetUploads() { r.uploaded = nil }

// Submit passes on no context id, since the director keeps none on an upload. The pipeline adds its task to the claim.
func (s upload) Submit(ctx context.Context, _ completion.Report, _ string) (int, error) {
	if s.reserved.kind == stemcell {
		return s.director.UploadStemcell(ctx, s.reserved.URL, s.reserved.Checksum)
	}
	return s.director.UploadRelease(ctx, s.reserved.URL, s.reserved.Checksum)
}

func (r *Runner) uploadTask(ctx context.Context, claim completion.Report) (id int, exists bool, err error) {
	if claim.Task == 0 {
		return 0, false, nil
	}
	if _, err = r.director.Task(ctx, claim.Task); errors.Is(err, director.ErrNotFound) {
		return 0, false, nil
	}
	return claim.Task, err == nil, err
}

func (s upload) Judge(ctx context.Context, claim completion.Report, progress director.Progress) (Verdict, error) {
	if progress.State != director.Done && s.stillAsked(claim) {
		// An upload also fails when another worker's has won.
		lacking, err := s.lacking(ctx, artifactsOf(s.Tried(s.i, claim)))
		if err != nil {
			return Verdict{}, err
		}
		if slices.ContainsFunc(lacking, func(a artifact) bool { return a.step() == claim.Step }) {
			return Failed(claim, checks.Failure{Reason: "the " + claim.Step.Name + " could not be uploaded.", Detail: progress.Reason}), nil
		}
	}
	s.uploaded = append(s.uploaded, claim.Step)
	claim.Step = completion.DeployStep
	return verdict(Continue, claim), nil
}

// missing names all that a deploy lacked, where the director names only the first.
func (s deploy) missing(ctx context.Context, claim completion.Report, progress director.Progress) (names []string) {
	// A release's version that ends in .latest and matches none gets a Ruby error with no code of its own.
	const genericCode = 100
	noLatest := progress.Code == genericCode && !progress.Changing && strings.Contains(progress.Reason, "nil")
	if !noLatest && !slices.Contains(missingCodes, progress.Code) {
		return nil
	}
	lacking, _ := s.lacking(ctx, artifactsOf(s.Tried(s.i, claim))) // the reason can do without
	for _, a := range lacking {
		names = append(names, a.String())
	}
	return names
}
