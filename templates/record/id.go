package record

import (
	"strings"

	"github.com/epoq-broker/epoq/templates/internal/repofs"
)

// ValidID reports whether id may name an instance or a binding: 1 to 255 of
// A-Z, a-z, 0-9, ".", "_", "~" and "-", and not only dots.
func ValidID(id string) bool {
	for _, c := range []byte(id) {
		if (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && c != '-' && c != '_' && c != '.' && c != '~' {
			return false
		}
	}
	return len(id) <= 255 && strings.Trim(id, ".") != ""
}

// ValidDeployment reports whether a record may name a deployment.
func ValidDeployment(name string) bool { return repofs.PlainName.MatchString(name) }
