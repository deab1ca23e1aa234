package assess

// A Finding is a condition, and what is in it.
type Finding struct {
	// Deployment and InstanceID are empty where they do not apply, or are not known.
	Deployment, InstanceID string
	Condition
}
