package templates

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/templates/internal/repofs"
	"github.com/epoq-broker/epoq/templates/record"
)

// These are in the secrets repository.
const (
	looksDir  = ".epoq/health/looks"
	roundsDir = ".epoq/health/rounds"
)

// LookPath returns the place of what was last seen of a deployment.
func LookPath(deployment string) string {
	return looksDir + "/" + repofs.ShardedName(deployment) + ".json"
}

// RoundPath returns the place of a director's round. Brokers that share the
// repositories, and serve other services, each have a round of their own.
func (r *Reader) RoundPath(director string) string {
	name := repofs.FileName(director)
	if len(r.names) > 0 {
		name += fmt.Sprintf(".%.4x", sha256.Sum256([]byte(strings.Join(r.Services(), "/"))))
	}
	return roundsDir + "/" + name + ".json"
}

// Services returns those that the reader is limited to, in order. Empty means all.
func (r *Reader) Services() []string { return slices.Sorted(slices.Values(r.names)) }

// Round returns the reader's own round of a director, or nil if there has been none.
func (r *Reader) Round(secrets fs.FS, director string) (*record.Round, error) {
	round, _, err := r.rounds.Parse(secrets, r.RoundPath(director), record.ParseRound)
	return round, err
}

// Look returns what was last seen of a deployment, or nil. It is shared, and must not be changed.
func (r *Reader) Look(secrets fs.FS, deployment string) (*record.Look, error) {
	look, _, err := r.looks.Parse(secrets, LookPath(deployment), func(data []byte) (*record.Look, error) {
		look, err := record.ParseLook(data)
		if err == nil && look.Deployment != deployment {
			return nil, errors.New("deployment is not the one that the file is named for")
		}
		return look, err
	})
	return look, err
}

// LooksBeside returns the looks that can be read, but for those of some deployments.
func (r *Reader) LooksBeside(secrets fs.FS, deployments []string) (looks []*record.Look, _ error) {
	leftOut := make(map[string]bool, len(deployments))
	for _, name := range deployments {
		leftOut[LookPath(name)] = true
	}
	paths, err := fs.Glob(secrets, looksDir+"/*/*.json")
	for _, path := range paths {
		if leftOut[path] {
			continue
		}
		if look, _, err := r.looks.Parse(secrets, path, record.ParseLook); err == nil && LookPath(look.Deployment) == path {
			looks = append(looks, look)
		}
	}
	return looks, err
}

// LatestDeploy identifies the results of a deployment's deploys. It changes when one ends, also under the same epoq.
func (r *Reader) LatestDeploy(secrets fs.FS, deployment string) (string, error) {
	paths, sum := r.Paths(deployment), sha256.New()
	for _, path := range []string{paths.Manifest, paths.Failure, paths.Applied} {
		info, err := fs.Stat(secrets, path)
		if errors.Is(err, fs.ErrNotExist) {
			sum.Write([]byte("-"))
			continue
		}
		if err != nil {
			return "", err
		}
		fmt.Fprintf(sum, "%x", info.Sys()) // git's name for the content
	}
	return fmt.Sprintf("%.8x", sum.Sum(nil)), nil
}

// A roundFile is one of the files in roundsDir. Either round or err is set.
type roundFile struct {
	path  string
	round *record.Round
	err   error
}

// roundsOf returns the rounds of all brokers and directors that cover a service, or may.
func (r *Reader) roundsOf(secrets fs.FS, service string) ([]roundFile, error) {
	all, _, err := r.roundLists.Load(secrets, roundsDir, func(fs.FileInfo) (files []roundFile, _ error) {
		paths, err := fs.Glob(secrets, roundsDir+"/*.json")
		for _, path := range paths {
			round, _, err := r.rounds.Parse(secrets, path, record.ParseRound)
			files = append(files, roundFile{path, round, err})
		}
		return files, err
	})
	return slices.DeleteFunc(slices.Clone(all), func(f roundFile) bool { return f.round != nil && !f.round.Covers(service) }), err
}

// IsWatched reports whether a pipeline checks the health of a service's instances, or may.
func (r *Reader) IsWatched(secrets fs.FS, service string) bool {
	files, err := r.roundsOf(secrets, service)
	return len(files) > 0 || err != nil
}

// Sightings returns what is known of the health of an instance's own deployment, or nil if no pipeline watches it.
func (r *Reader) Sightings(secrets fs.FS, rec *record.Record) *record.Sightings {
	files, err := r.roundsOf(secrets, rec.Service)
	if err != nil {
		return &record.Sightings{RoundPath: roundsDir, Unreadable: err}
	}
	var latest roundFile
	for _, file := range files {
		if strings.HasPrefix(file.path, roundsDir+"/"+repofs.FileName(rec.DirectorName())+".") && file.replaces(latest) {
			latest = file
		}
	}
	if latest.path == "" {
		return nil
	}
	look, lookErr := r.Look(secrets, rec.Deployment)
	deploy, deployErr := r.LatestDeploy(secrets, rec.Deployment)
	return &record.Sightings{
		Round: latest.round, RoundPath: latest.path, Look: look,
		Current: look != nil && look.Deploy == deploy, Unreadable: errors.Join(latest.err, lookErr, deployErr),
	}
}

// replaces reports whether f is the one to go by. A broker whose services have changed leaves an older round behind.
func (f roundFile) replaces(other roundFile) bool {
	if other.round == nil {
		return true
	}
	return f.round != nil && f.round.Written.After(other.round.Written)
}

// PutLook writes what was seen of a deployment.
func (e *Edits) PutLook(look *record.Look) error {
	return e.put(LookPath(look.Deployment), look.Encode)
}

// PutRound writes a round at its path.
func (e *Edits) PutRound(path string, round *record.Round) error { return e.put(path, round.Encode) }
