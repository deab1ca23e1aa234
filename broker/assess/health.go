package assess

import (
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// unseenAfter is how many intervals may pass without a look.
const unseenAfter = 3

// A HealthState says whether an instance's machines serve.
type HealthState string

// The states of health.
const (
	// NotWatched says that no pipeline checks the instances of its director.
	NotWatched HealthState = "not watched"
	// HealthUnknown says that it is being deployed, has not been looked at since, or could not be the last time.
	HealthUnknown HealthState = "unknown"
	IsHealthy     HealthState = "healthy"
	IsUnhealthy   HealthState = "unhealthy"
	// IsUnseen is HealthUnknown, for longer than it should be.
	IsUnseen HealthState = "unseen"
)

// Health is what is known of an instance between its deploys. It is zero for one that has no machines to serve with.
type Health struct {
	State HealthState `json:"state"`
	// Seen is the latest time at which State and DiskPercent are known to have held.
	Seen time.Time `json:"seen,omitzero"`
	// DiskPercent is nil if it is not known. It may be out by up to ten.
	DiskPercent *int `json:"disk_percent,omitempty"`
	// Conditions are the kinds that health checks have found. A healthy instance may have a full disk.
	Conditions []Kind `json:"conditions,omitempty"`
	// OfParent says that all this is of the parent on which it lives.
	OfParent bool `json:"of_parent,omitempty"`
}

// healthChecks are the conditions that health checks find. Only explain looks for remedies, which is slow.
var healthChecks = []struct {
	kind    Kind
	applies func(Assessment) bool
	explain func(Assessment) Condition
}{
	{Kind(completion.MissingDeployment), func(a Assessment) bool { return a.look().Missing }, Assessment.missingDeployment},
	{Kind(completion.Drift), func(a Assessment) bool { return a.look().Drift }, Assessment.drift},
	{Unhealthy, func(a Assessment) bool { return len(a.look().Faults) > 0 }, Assessment.faults},
	{Disk, func(a Assessment) bool { return len(a.look().FullDisks) > 0 }, Assessment.fullDisks},
	{Certificate, func(a Assessment) bool { return len(a.endingCertificates()) > 0 }, Assessment.certificates},
	{Unseen, func(a Assessment) bool { return a.isUnseen() || a.certificatesUnseen() }, Assessment.unseen},
}

// Health returns that of the instance's deployment, which may be its parent's.
func (a Assessment) Health() Health {
	if !a.serves() && a.Phase != lifecycle.Updating {
		return Health{}
	}
	if a.seen.Record.Hosted() {
		return a.healthOfParent()
	}
	sightings := a.seen.Sightings
	if sightings == nil {
		return Health{State: NotWatched}
	}
	health := Health{State: HealthUnknown}
	if !a.isWatchedAtRest() {
		return health
	}
	for _, check := range healthChecks {
		if check.applies(a) {
			health.Conditions = append(health.Conditions, check.kind)
		}
	}
	if sightings.Current {
		health.Seen, health.DiskPercent = sightings.LastSeen(), sightings.Look.DiskPercent
	}
	switch {
	case a.look().Down(): // bad news holds until there is better
		health.State = IsUnhealthy
	case a.isUnseen():
		health.State = IsUnseen
	case sightings.Stands():
		health.State = IsHealthy
	}
	return health
}

func (a Assessment) healthOfParent() Health {
	host := a.seen.Host
	if host == nil || host.Record == nil {
		return Health{State: HealthUnknown, OfParent: true}
	}
	health := Assess(Observed{Instance: *host}, a.now).Health()
	if health.State == "" {
		health.State = HealthUnknown
	}
	health.OfParent = true
	return health
}

// healthConditions returns what health checks have found. A child that lives on its parent has none of its own.
func (a Assessment) healthConditions() (conditions []Condition) {
	if !a.isWatchedAtRest() {
		return nil
	}
	for _, check := range healthChecks {
		isReported := a.obstructed() && Kind(a.report().Obstacle) == check.kind // with more detail
		if check.applies(a) && !isReported {
			conditions = append(conditions, check.explain(a))
		}
	}
	return conditions
}

// isWatchedAtRest reports whether health checks apply. A deploy stops processes, and so none does while one is under way.
func (a Assessment) isWatchedAtRest() bool {
	return a.seen.Sightings != nil && a.serves() && a.report().State != completion.InProgress
}

// look returns what was seen since the latest deploy, which is empty if nothing was.
func (a Assessment) look() *record.Look {
	if !a.seen.Sightings.Current {
		return &record.Look{}
	}
	return a.seen.Sightings.Look
}

func (a Assessment) isUnseen() bool {
	if a.seen.Sightings.Round == nil {
		return true
	}
	return a.isOverdue(a.awaitsLookSince())
}

func (a Assessment) certificatesUnseen() bool {
	since := a.look().CertificatesUnread
	return a.seen.Sightings.Round != nil && !since.IsZero() && a.isOverdue(since)
}

// isOverdue reports whether a look was due again since a time. One that a wrong clock has put into the future proves nothing.
func (a Assessment) isOverdue(since time.Time) bool {
	age := a.now.Sub(since)
	return age > unseenAfter*time.Duration(a.seen.Sightings.Round.Interval) || age < -lifecycle.SkewTolerance
}

// awaitsLookSince returns when the instance was last looked at. Without a look
// at its latest deploy, the wait begins when there first could have been one.
func (a Assessment) awaitsLookSince() time.Time {
	sightings := a.seen.Sightings
	if sightings.Current {
		return sightings.LastSeen()
	}
	lastRound := sightings.Round.Seen
	if miss, missed := sightings.Miss(a.seen.Record.Deployment); missed {
		lastRound = miss.Seen
	}
	// A record's own wrong time is the condition Clock.
	times := slices.DeleteFunc([]time.Time{a.last().Started, a.last().Finished, a.report().At}, a.now.Before)
	return slices.MaxFunc(append(times, sightings.Round.Since, lastRound), time.Time.Compare)
}

func (a Assessment) endingCertificates() []record.Certificate {
	return slices.DeleteFunc(slices.Clone(a.look().Certificates), func(c record.Certificate) bool {
		return c.Ends.Sub(a.now) > record.CertificateWarning
	})
}
