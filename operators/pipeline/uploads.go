package pipeline

import (
	"cmp"
	"context"
	"slices"
	"strings"

	yamlv2 "gopkg.in/yaml.v2"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/director"
)

const (
	stemcell = "stemcell"
	release  = "release"
)

// An artifact is a stemcell or release that a manifest names. The director
// ignores url and sha1 in both lists: uploading is its client's part.
type artifact struct {
	kind     string
	Name     string `yaml:"name"`
	OS       string `yaml:"os"`
	Version  string `yaml:"version"`
	URL      string `yaml:"url"`
	Checksum string `yaml:"sha1"`
}

func (a artifact) String() string { return a.kind + " " + cmp.Or(a.Name, a.OS) + "/" + a.Version }

func (a artifact) step() completion.Step {
	return completion.Step{Kind: completion.UploadTask, Name: a.String()}
}

// uploadable reports whether the director can fetch and check the artifact.
func (a artifact) uploadable() bool {
	remote := strings.HasPrefix(a.URL, "https://") || strings.HasPrefix(a.URL, "http://")
	return remote && a.Checksum != "" && !strings.Contains(a.URL+a.Checksum, "((")
}

// metBy reports whether something on the director will do for the artifact.
func (a artifact) metBy(have artifact) bool {
	if a.kind != have.kind || a.Name != "" && a.Name != have.Name || a.Name == "" && a.OS != have.OS {
		return false
	}
	if prefix, ok := strings.CutSuffix(a.Version, "latest"); ok {
		return strings.HasPrefix(have.Version+".", prefix)
	}
	return a.Version == have.Version
}

// artifactsOf returns a manifest's stemcells and then its releases, since a
// compiled release needs its stemcell. Those that only the director can resolve
// are left out, and so is whatever has the wrong shape: the director will say so.
func artifactsOf(manifest []byte) (all []artifact) {
	var lists struct{ Stemcells, Releases []artifact }
	_ = yamlv2.Unmarshal(manifest, &lists)
	for n, a := range slices.Concat(lists.Stemcells, lists.Releases) {
		a.kind = release
		if n < len(lists.Stemcells) {
			a.kind = stemcell
		}
		if !strings.Contains(a.String(), "((") && !slices.ContainsFunc(all, func(b artifact) bool { return a.String() == b.String() }) {
			all = append(all, a)
		}
	}
	return all
}

// lacking returns those of wanted that the director does not have.
func (p *Pipeline) lacking(ctx context.Context, wanted []artifact) ([]artifact, error) {
	if len(wanted) == 0 {
		return nil, nil
	}
	stemcells, err := p.director.Stemcells(ctx)
	if err != nil {
		return nil, err
	}
	releases, err := p.director.Releases(ctx)
	if err != nil {
		return nil, err
	}
	var have []artifact
	for _, s := range stemcells {
		have = append(have, artifact{kind: stemcell, Name: s.Name, OS: s.OS, Version: s.Version})
	}
	for _, r := range releases {
		have = append(have, artifact{kind: release, Name: r.Name, Version: r.Version})
	}
	return slices.DeleteFunc(slices.Clone(wanted), func(a artifact) bool { return slices.ContainsFunc(have, a.metBy) }), nil
}

// nextUpload returns the first upload that j.posted needs, or else the deploy.
// It passes over those that the job has seen done: when a URL
// holds another version than the manifest says, the deploy's failure tells.
func (j *job) nextUpload(ctx context.Context) (step completion.Step, upload artifact, err error) {
	wanted := slices.DeleteFunc(artifactsOf(j.posted), func(a artifact) bool { return !a.uploadable() || slices.Contains(j.uploaded, a.step()) })
	for {
		if wanted, err = j.p.lacking(ctx, wanted); err != nil {
			return step, artifact{}, err
		}
		if len(wanted) > 0 && wanted[0].step() == j.upload {
			return j.upload, wanted[0], nil
		}
		j.releaseUpload()
		if len(wanted) == 0 {
			return completion.DeployStep, artifact{}, nil
		}
		// A new version is wanted by many instances at once, and one upload serves
		// all. Whoever gets to do it looks again, in case one has just finished.
		if _, taken := j.p.uploading.LoadOrStore(wanted[0].step(), j); taken {
			return step, artifact{}, pause(j.p.timing.poll / 8)
		}
		j.upload = wanted[0].step()
	}
}

func (j *job) releaseUpload() {
	j.p.uploading.CompareAndDelete(j.upload, j)
	j.upload = completion.Step{}
}

// noteUpload adds an upload's task to its claim. The director keeps no context
// id on an upload, so this is how any worker finds it.
func (j *job) noteUpload(ctx context.Context, seen instance, task int) error {
	return j.commit(ctx, seen, goal{}, func(i instance) (gitstore.Change, error) {
		claim := i.actual.Report
		claim.Task = task
		return reportChange(i, claim, j.p.now())
	})
}

// afterUploadTask goes on from a claim whose upload has finished.
func (j *job) afterUploadTask(ctx context.Context, i instance, claim completion.Report, progress director.Progress) error {
	if progress.State != director.Done && i.asked(j.p.now()) == goalOf(claim) {
		// An upload also fails when another worker's has won.
		lacking, err := j.p.lacking(ctx, artifactsOf(j.tried(i, claim)))
		if err != nil {
			return err
		}
		if n := slices.IndexFunc(lacking, func(a artifact) bool { return a.step() == claim.Step }); n >= 0 {
			return j.fail(ctx, i, claim, failure{reason: "the " + lacking[n].String() + " could not be uploaded.", detail: progress.Reason})
		}
	}
	j.uploaded, claim.Step = append(j.uploaded, claim.Step), completion.DeployStep
	return j.startStep(ctx, i, claim)
}

// missing names all that a deploy lacked, where the director names only the first.
func (j *job) missing(ctx context.Context, i instance, claim completion.Report, progress director.Progress) (names []string) {
	// A release's version that ends in .latest and matches none gets a Ruby error with no code of its own.
	const genericCode = 100
	if claim.Step != completion.DeployStep || !slices.Contains(missingCodes, progress.Code) && (progress.Code != genericCode || progress.Changing || !strings.Contains(progress.Reason, "nil")) {
		return nil
	}
	lacking, _ := j.p.lacking(ctx, artifactsOf(j.tried(i, claim))) // the reason can do without
	for _, a := range lacking {
		names = append(names, a.String())
	}
	return names
}
