package templates

import (
	"errors"
	"io/fs"
	"path"
	"strings"
	"sync"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/internal/repofs"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A Reader reads the repositories, and parses each version of a file once.
// It is safe for concurrent use. Its methods' arguments are named for the
// repository they must be: templates, secrets, or models, which is the branch of
// the templates repository that holds the service files and models.
type Reader struct {
	root     string
	names    []string
	services *service.Reader

	records       repofs.Memo[*record.Record]
	shards        repofs.Memo[shard]
	shardLists    repofs.Memo[[]shard]
	readingShards sync.Mutex

	runShards       repofs.Memo[[]*record.Runs]
	pendingBindings repofs.Memo[[]*record.Binding]
	losses          repofs.Memo[*record.Loss]
	frozenVersions  repofs.Memo[frozenVersion]
	coabVars        repofs.Memo[*record.COABVars]

	markers      repofs.Memo[completion.Epoq]
	fingerprints repofs.Memo[string]
	reports      repofs.Memo[completion.Report]

	looks      repofs.Memo[*record.Look]
	rounds     repofs.Memo[*record.Round]
	roundLists repofs.Memo[[]roundFile]
}

// NewReader returns a reader for deployments under root. When services is not
// empty, it limits the catalog and the list of records to those services.
func NewReader(root string, services []string) *Reader {
	return &Reader{root: root, names: services, services: service.NewReader(services)}
}

// Apart returns a reader of the same services that remembers nothing of this one's.
func (r *Reader) Apart() *Reader { return NewReader(r.root, r.names) }

// Serves reports whether a service, by its file's name, is one of the reader's.
func (r *Reader) Serves(svc string) bool { return r.services.Serves(svc) }

// Catalog reads the service files. It returns the same pointer for as long as
// they stay the same.
func (r *Reader) Catalog(models fs.FS) (*service.Catalog, error) { return r.services.Catalog(models) }

// SubjectOf returns the instance id or the deployment whose file one of the reader's
// errors is about. Both are empty for any other error, and for a record whose
// file is named by a digest.
func (r *Reader) SubjectOf(err error) (id, deployment string) {
	file, ok := errors.AsType[*repofs.FileError](err)
	if !ok {
		return "", ""
	}
	switch name := strings.TrimSuffix(path.Base(file.Path), ".json"); file.Path {
	case recordPath(name):
		return name, ""
	case r.Paths(name).Report:
		return "", name
	}
	if inner, ok := strings.CutPrefix(file.Path, r.root+"/"); ok {
		deployment, _, _ = strings.Cut(inner, "/")
	}
	return "", deployment
}
