package backups

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// Owner is the instance that a backup was taken of. It outlasts the instance's record, and so says
// who may see the backup of a deleted instance.
type Owner struct {
	InstanceID   string `json:"instance_id"`
	Deployment   string `json:"deployment"`
	Service      string `json:"service"`
	Platform     string `json:"platform,omitempty"`
	Organization string `json:"organization,omitempty"`
	Space        string `json:"space,omitempty"`
}

// Reason is why a backup was taken.
type Reason string

// The reasons for a backup.
const (
	Requested         Reason = "requested"
	Scheduled         Reason = "scheduled"
	BeforeUpgrade     Reason = "before-upgrade"
	BeforeDestructive Reason = "before-destructive-change"
	BeforeRestore     Reason = "before-restore"
	Final             Reason = "final"
)

// Method is how a backup was taken, and so how it is restored.
type Method string

// The methods: the service's own commands, or the deployment's scripts for BOSH Backup and Restore.
const (
	Commands Method = "commands"
	BBR      Method = "bbr"
)

// Backup describes a backup. Once stored, it never changes.
type Backup struct {
	ID string `json:"id"`
	Owner
	Plan     string    `json:"plan,omitempty"`
	Version  string    `json:"version,omitempty"`
	Reason   Reason    `json:"reason"`
	Method   Method    `json:"method"`
	Started  time.Time `json:"started"`
	Finished time.Time `json:"finished"`
	Parts    []Part    `json:"parts"`
}

// Size is the number of bytes that were backed up.
func (b Backup) Size() (bytes int64) {
	for _, part := range b.Parts {
		bytes += part.Size
	}
	return bytes
}

// StoredSize is the number of bytes that the parts take in the store.
func (b Backup) StoredSize() (bytes int64) {
	for _, part := range b.Parts {
		bytes += part.StoredSize
	}
	return bytes
}

func newestFirst(a, b Backup) int {
	return cmp.Or(b.Started.Compare(a.Started), b.Finished.Compare(a.Finished), cmp.Compare(b.ID, a.ID))
}

// Part is one stream of a backup: a command's output, or the tar of one BBR artifact.
type Part struct {
	// Name is the part's file name in a download.
	Name string `json:"name"`

	// Group, Index and Job say where the part was made. Artifact is set if BBR restores the part on
	// every machine. The checksums that BBR wants of a tar's files are not stored: Download works
	// them out from the tar, which SHA256 covers.
	Group    string `json:"group,omitempty"`
	Index    int    `json:"index,omitempty"`
	Job      string `json:"job,omitempty"`
	Artifact string `json:"artifact,omitempty"`

	// Put fills in the rest. Object is the name of the object beside the description.
	Object       string `json:"object"`
	Size         int64  `json:"size"`
	SHA256       string `json:"sha256"`
	StoredSize   int64  `json:"stored_size"`
	StoredSHA256 string `json:"stored_sha256"`
}

// JobPart is the part for the BBR artifact of one job on one machine.
func JobPart(group string, index int, job string) Part {
	return Part{Name: fmt.Sprintf("%s-%d-%s.tar", group, index, job), Group: group, Index: index, Job: job}
}

// ArtifactPart is the part for a BBR artifact with a name of its own.
func ArtifactPart(artifact string) Part {
	return Part{Name: artifact + ".tar", Artifact: artifact}
}

const idTimeLayout = "20060102T150405Z"

var idPattern = regexp.MustCompile(`^\d{8}T\d{6}Z-[0-9a-f]{4}$`)

// NewID returns an id such as 20270101T030000Z-ab12. Ids sort by time, and the same arguments give the same id.
func NewID(started time.Time, token string) string {
	sum := sha256.Sum256([]byte(token))
	return fmt.Sprintf("%s-%x", started.UTC().Format(idTimeLayout), sum[:2])
}

// IsID reports whether text has the form of a backup's id.
func IsID(text string) bool { return idPattern.MatchString(text) && !startOf(text).IsZero() }

// startOf returns the time in an id, or zero if it has none.
func startOf(id string) time.Time {
	text, _, _ := strings.Cut(id, "-")
	started, err := time.Parse(idTimeLayout, text)
	if err != nil {
		return time.Time{}
	}
	return started
}
