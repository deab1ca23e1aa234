package health

import (
	"bytes"
	"context"
	"io/fs"
	"regexp"

	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/record"
)

// plainName matches what is safe in a terminal, on a page and in a command.
var plainName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}$`)

// names judges the names of groups, processes and certificates. They are all that a look keeps of the director's text.
type names struct {
	source   *work.Source
	instance work.Instance

	asked   bool
	secrets *record.Redaction // nil if they cannot be told
}

// safe returns a name, or "" if it may hold a secret or a parameter. CredHub
// is asked only about a name that the manifest in git does not show already.
func (n *names) safe(ctx context.Context, name string) string {
	i := n.instance
	if !plainName.MatchString(name) || work.Redact(i, name) != name {
		return ""
	}
	if manifest, err := fs.ReadFile(i.Secrets, i.Paths.Held(i.Actual)); err == nil && bytes.Contains(manifest, []byte(name)) {
		return name
	}
	if !n.asked {
		n.asked = true
		if secrets, err := n.source.SecretsOf(ctx, i, nil); err == nil {
			n.secrets = secrets
		}
	}
	if n.secrets == nil || n.secrets.Apply(name) != name {
		return ""
	}
	return name
}
