package fleet

import "github.com/epoq-broker/epoq/broker/lifecycle"

// WithHealth adds what health checks have seen of an instance, or of the parent on which it lives.
// A parent that cannot be read is left out, which makes the child's health unknown.
func (v View) WithHealth(i lifecycle.Instance) lifecycle.Instance {
	if i.Record == nil {
		return i
	}
	if !i.Record.Hosted() {
		i.Sightings = v.Reader.Sightings(v.Secrets, i.Record)
		return i
	}
	if parent, err := v.Host(i.Record); err == nil {
		i.Host = new(v.WithHealth(parent))
	}
	return i
}
