package record

// A Parent is what a child's record keeps of its parent.
type Parent struct {
	InstanceID string `json:"instance_id"`
	Deployment string `json:"deployment"`
}

// Hosted reports whether the instance lives on its parent. Then nothing exists
// under its Deployment, which is never the parent's name.
func (r *Record) Hosted() bool {
	return r.Parent != (Parent{}) && r.Desired.Frozen == "" && r.Desired.Linked == ""
}

// Host returns the name of the deployment that the instance runs in.
func (r *Record) Host() string {
	if r.Hosted() {
		return r.Parent.Deployment
	}
	return r.Deployment
}

// HasNestedBroker reports whether a broker in the instance's Host serves it.
func (r *Record) HasNestedBroker() bool { return r.Hosted() || r.Settings.NestedBroker.URL != "" }
