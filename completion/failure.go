package completion

// An Extent says how far a failed deploy got.
type Extent string

// The extents. The director saves a manifest once every instance is updated, and
// before post-deploy scripts and errands.
const (
	Unchanged Extent = "unchanged" // no machine, disk or job was touched
	Partial   Extent = "partial"   // may be in force on some machines, or on all
	Applied   Extent = "applied"   // the director has saved the manifest
)

// An Obstacle is why a pipeline left a deployment untouched. The words are also
// the kinds of doctor's findings.
type Obstacle string

// The obstacles.
const (
	OtherDirector     Obstacle = "director"    // not known to be the one that deployed it
	MissingDeployment Obstacle = "missing"     // the director lacks what was deployed
	Drift             Obstacle = "drift"       // someone has changed the manifest
	IgnoredInstances  Obstacle = "ignored"     // by `bosh ignore`
	StoppedInstances  Obstacle = "stopped"     // by `bosh stop`
	DestructiveChange Obstacle = "destructive" // that no request has asked for
	StaleVariable     Obstacle = "variable"    // would keep a value of other options than the manifest has
	MissingScope      Obstacle = "scope"       // the director's client lacks a permission
)

// OnDirector returns the epoq of the director's manifest, as a pipeline last reported it.
func (a Actual) OnDirector() Epoq {
	if a.Applied.Supersedes(a.Deployed) && !a.Applied.IsZero() {
		return a.Applied
	}
	return a.Deployed
}

// ExtentOf says how far the deploy of an epoq got, if it has not succeeded.
func (a Actual) ExtentOf(epoq Epoq) Extent {
	switch {
	case a.OnDirector() == epoq:
		return Applied
	case a.Report.Says(epoq, Failed) && a.Report.Extent != "":
		return a.Report.Extent
	}
	return Partial
}
