package fleet

import "github.com/epoq-broker/epoq/broker/lifecycle"

// WithActual adds what List leaves out for an instance at rest. Its record may
// say that all is well while something else is deployed.
func (v View) WithActual(i lifecycle.Instance) (_ lifecycle.Instance, err error) {
	if !i.Adopted && lifecycle.AtRest(i.Record, v.Now) {
		if i, err = v.Observe(i.Record); err != nil {
			return i, err
		}
	}
	return v.WithValues(i)
}
