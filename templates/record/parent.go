package record

// A Parent is what a child's record keeps of its parent.
type Parent struct {
	InstanceID string `json:"instance_id"`
	Deployment string `json:"deployment"`
	// Database is the child's, if it is one on its parent's server. Each life of an id has another.
	Database string `json:"database,omitempty"`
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

// IsDatabase reports whether the instance is a database on its parent's server.
func (r *Record) IsDatabase() bool { return r.Parent.Database != "" }

// HasNestedBroker reports whether a broker in the instance's Host serves it.
func (r *Record) HasNestedBroker() bool {
	if r.Hosted() {
		return !r.IsDatabase()
	}
	return r.Settings.NestedBroker.URL != ""
}
