// Package templates knows where each file of the two repositories lives, and how
// a model becomes an instance's files. It reads through fs.FS and describes writes
// as Edits, so it knows nothing of git.
package templates

import (
	"github.com/epoq-broker/epoq/templates/internal/repofs"
	"github.com/epoq-broker/epoq/templates/record"
)

const (
	instancesDir = ".epoq/instances"
	bindingsDir  = ".epoq/bindings"
	frozenDir    = ".epoq/models"
	reportsDir   = ".epoq/reports"
	appliedDir   = ".epoq/applied"
	lossesDir    = ".epoq/lost"
	runsDir      = ".epoq/runs"

	templateDir = "template"
	enableFile  = "enable-deployment.yml"
)

// Paths are the places of one deployment's files.
type Paths struct {
	Dir string // in both repositories

	// In the templates repository:
	Template string
	Vars     string

	// In the secrets repository:
	Enable   string
	Manifest string
	Failure  string
	Applied  string // the director's manifest, while that is of a deploy that failed
	Report   string
}

// Paths returns the places of a deployment's files.
func (r *Reader) Paths(deployment string) Paths {
	dir, sharded := r.root+"/"+deployment, repofs.ShardedName(deployment)
	return Paths{
		Dir:      dir,
		Template: dir + "/" + templateDir,
		Vars:     dir + "/" + templateDir + "/" + record.VarsFile,
		Enable:   dir + "/" + enableFile,
		Manifest: dir + "/" + deployment + ".yml",
		Failure:  dir + "/" + deployment + "-last-deployment-failure.yml",
		Applied:  appliedDir + "/" + sharded + ".yml",
		Report:   reportsDir + "/" + sharded + ".json",
	}
}

// belongsToSecrets reports whether a name in a deployment's directory is the
// secrets repository's. The two repositories may be one, so the broker neither
// copies nor removes such a file as part of the templates.
func belongsToSecrets(deployment, name string) bool {
	switch name {
	case enableFile, "protect-deployment.yml", "secrets",
		deployment + ".yml", deployment + "-last-deployment-failure.yml", deployment + "-fingerprints.json":
		return true
	}
	return false
}

func recordPath(id string) string { return instancesDir + "/" + repofs.ShardedName(id) + ".json" }
