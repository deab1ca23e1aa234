package record

import (
	"time"
)

// A Binding is the record of a binding that Epoq has made, or the note of one
// that a nested broker keeps. It holds no credentials, and of the parameters only ReadOnly.
type Binding struct {
	BindingID  string    `json:"binding_id"`
	InstanceID string    `json:"instance_id"`
	Created    time.Time `json:"created"`
	// Request is a digest of the request, by which a repeat is known. A note has none.
	Request string `json:"request"`
	// CredHubRef names the copy of the credentials that Actor may read, if the
	// binding returns a reference.
	CredHubRef string `json:"credhub_ref,omitempty"`
	Actor      string `json:"actor,omitempty"`
	// CredHub names the platform whose CredHub has that copy. Empty means the director's.
	CredHub string `json:"credhub,omitempty"`
	// Pending is empty once the binding is complete. Since is when it began, for a binding that has a Secret.
	Pending Pending   `json:"pending,omitempty"`
	Since   time.Time `json:"pending_since,omitzero"`

	// Secret names the password or credentials of a binding that has its own, among its deployment's variables in CredHub.
	Secret string `json:"secret,omitempty"`
	// Adapter names the one that has made the binding, in the configuration.
	Adapter string `json:"adapter,omitempty"`
	// User is the binding's own, on Database.
	User     string `json:"user,omitempty"`
	Database string `json:"database,omitempty"`
	ReadOnly bool   `json:"read_only,omitempty"`
}

// Pending says what is under way for a binding.
type Pending string

// What can be under way.
const (
	Binds   Pending = "bind"
	Unbinds Pending = "unbind"
)

// Encode returns the content of the binding's file.
func (b *Binding) Encode() ([]byte, error) {
	return encode(struct {
		header
		*Binding
	}{header{format}, b})
}

// ParseBinding reads a binding's file.
func ParseBinding(data []byte) (*Binding, error) { return decode[Binding](data) }
