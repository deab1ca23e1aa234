package templates

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/epoq-broker/epoq/completion"
)

// A Reader reads the repositories, and parses each version of a file once.
// It is safe for concurrent use. Its methods' arguments are named for the
// repository they must be: templates, secrets, or models, which is the branch of
// the templates repository that holds the service files and models.
type Reader struct {
	root     string
	services []string

	records memo[*Record]
	shards  memo[shard]
	markers memo[completion.Epoq]
	reports memo[completion.Report]

	frozenVersions memo[frozenVersion]
	coabVars       memo[*COABVars]
	fingerprints   memo[string]

	serviceFiles memo[serviceFile]
	catalogMu    sync.Mutex
	catalog      *Catalog
}

// NewReader returns a reader for deployments under root. When services is not
// empty, it limits the catalog and the list of records to those services.
func NewReader(root string, services []string) *Reader {
	return &Reader{root: root, services: services, catalog: &Catalog{}}
}

// Serves reports whether a service, by its file's name, is one of the reader's.
func (r *Reader) Serves(service string) bool {
	return len(r.services) == 0 || slices.Contains(r.services, service)
}

// Record returns an instance's record, whatever its service, or nil when there
// is none. A record that cannot be read is an error, never an absent instance.
func (r *Reader) Record(templates fs.FS, id string) (*Record, error) {
	return r.recordAt(templates, recordPath(id))
}

func (r *Reader) recordAt(templates fs.FS, path string) (*Record, error) {
	record, _, err := r.records.parse(templates, path, func(data []byte) (*Record, error) {
		record, err := parseRecord(data)
		if err == nil && recordPath(record.InstanceID) != path {
			return nil, fmt.Errorf("the record of %s belongs at %s", record.InstanceID, recordPath(record.InstanceID))
		}
		return record, err
	})
	return record, err
}

type shard struct {
	paths   map[string]bool
	records []*Record
	errs    []error
}

// Records returns the records of the reader's services. Those that cannot be
// read are left out and named in the error, so use the result in any case.
func (r *Reader) Records(templates fs.FS) ([]*Record, error) {
	return r.recordsThat(templates, func(record *Record) bool { return r.Serves(record.Service) })
}

func (r *Reader) recordsThat(templates fs.FS, match func(*Record) bool) ([]*Record, error) {
	dirs, err := list(templates, instancesDir)
	if err != nil {
		return nil, err
	}
	var records []*Record
	var errs []error
	for _, dir := range dirs {
		if !dir.IsDir() {
			continue
		}
		path := instancesDir + "/" + dir.Name()
		shard, _, err := r.shards.load(templates, path, func(fs.FileInfo) (shard, error) { return r.readShard(templates, path) })
		for _, record := range shard.records {
			if match(record) {
				records = append(records, record)
			}
		}
		errs = append(append(errs, err), shard.errs...)
	}
	return records, errors.Join(errs...)
}

func (r *Reader) readShard(templates fs.FS, dir string) (shard, error) {
	files, err := list(templates, dir)
	if err != nil {
		return shard{}, err
	}
	s := shard{paths: map[string]bool{}}
	for _, file := range files {
		if !strings.HasSuffix(file.Name(), ".json") {
			continue
		}
		path := dir + "/" + file.Name()
		s.paths[path] = true
		record, err := r.recordAt(templates, path)
		if err != nil {
			s.errs = append(s.errs, err)
		} else if record != nil {
			s.records = append(s.records, record)
		}
	}
	for path := range r.shards.last(dir).paths {
		if !s.paths[path] {
			r.records.entries.Delete(path)
		}
	}
	return s, nil
}

// Actual returns what the secrets repository shows of a deployment.
func (r *Reader) Actual(secrets fs.FS, deployment string) (completion.Actual, error) {
	var actual completion.Actual
	var errs [4]error
	paths := r.Paths(deployment)
	actual.Enabled, errs[0] = exists(secrets, paths.Enable)
	actual.Deployed, actual.HasManifest, errs[1] = r.markers.parse(secrets, paths.Manifest, completion.ReadMarker)
	actual.Failed, actual.HasFailure, errs[2] = r.markers.parse(secrets, paths.Failure, completion.ReadMarker)
	actual.Report, _, errs[3] = r.reports.parse(secrets, paths.Report, completion.ParseReport)
	for _, err := range errs {
		if err == nil {
			continue
		}
		if !errors.As(err, &unreadable{}) {
			return completion.Actual{}, err
		}
		actual.Unreadable = errors.Join(actual.Unreadable, err)
	}
	return actual, nil
}

// Occupied reports whether either repository has anything under a deployment's name.
func (r *Reader) Occupied(templates, secrets fs.FS, deployment string) (bool, error) {
	dir := r.Paths(deployment).Dir
	if found, err := exists(templates, dir); found || err != nil {
		return found, err
	}
	actual, err := r.Actual(secrets, deployment)
	return actual.Enabled || actual.Present(), err
}
