// Package templates knows what the two repositories hold: where each file
// lives, and the formats of service files, models, coab-vars.yml and records.
// It reads through fs.FS and describes writes as Edits, so it knows nothing of git.
package templates

import (
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"regexp"
)

// VarsFile is the name of the file that holds an instance's desired state.
const VarsFile = "coab-vars.yml"

const (
	servicesDir  = "services"
	instancesDir = ".epoq/instances"
	bindingsDir  = ".epoq/bindings"
	frozenDir    = ".epoq/models"
	reportsDir   = ".epoq/reports"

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
	Report   string
}

// Paths returns the places of a deployment's files.
func (r *Reader) Paths(deployment string) Paths {
	dir := r.root + "/" + deployment
	return Paths{
		Dir:      dir,
		Template: dir + "/" + templateDir,
		Vars:     dir + "/" + templateDir + "/" + VarsFile,
		Enable:   dir + "/" + enableFile,
		Manifest: dir + "/" + deployment + ".yml",
		Failure:  dir + "/" + deployment + "-last-deployment-failure.yml",
		Report:   reportsDir + "/" + sharded(deployment) + ".json",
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

func recordPath(id string) string { return instancesDir + "/" + sharded(id) + ".json" }

// sharded spreads files over 256 directories, which keeps git's trees small.
func sharded(id string) string {
	sum := sha256.Sum256([]byte(id))
	return hex.EncodeToString(sum[:1]) + "/" + fileName(id)
}

// fileName is an id where that is a safe, distinct name on any file system,
// case-insensitive ones included, and otherwise "_" and the id's SHA-256.
func fileName(id string) string {
	plain := id != "" && len(id) <= 100
	for i := 0; plain && i < len(id); i++ {
		c := id[i]
		plain = 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || i > 0 && (c == '-' || c == '_')
	}
	if plain {
		return id
	}
	sum := sha256.Sum256([]byte(id))
	return "_" + hex.EncodeToString(sum[:])
}

// plainName matches the names that an operator may choose for a file or directory.
var plainName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$`)

// Edits are the changes of one commit. Removals come first.
type Edits struct {
	Remove []string
	Write  map[string]File
}

// A File is a regular file, or with fs.ModeSymlink a link whose Data is its target.
type File struct {
	Data []byte
	Mode fs.FileMode
}

func (e *Edits) write(path string, file File) {
	if e.Write == nil {
		e.Write = map[string]File{}
	}
	e.Write[path] = file
}

func regular(data []byte) File { return File{Data: data, Mode: 0o644} }
