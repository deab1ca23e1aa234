package record

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/completion"
)

// A Rollout is the record of a service's latest rollout. It names only the
// instances that are exceptions: who waits and who is done follows from their
// own records, so its size does not grow with the fleet.
type Rollout struct {
	Service   string          `json:"service"`
	ID        completion.Epoq `json:"id"` // its commits have it in the trailer "Rollout:"
	Started   time.Time       `json:"started"`
	Automatic bool            `json:"automatic,omitempty"` // started by auto_upgrade
	// Redeploy says that instances keep their values. Such a rollout has no Target.
	Redeploy bool `json:"redeploy,omitempty"`
	// Recreate says that each of those deploys recreates every machine.
	Recreate bool `json:"recreate,omitempty"`
	// Together names the services whose rollouts were started as one, this one's
	// included. They have the same Started, and share Policy.MaxInFlight.
	Together []string      `json:"together,omitempty"`
	Target   RolloutTarget `json:"target,omitzero"`
	Scope    RolloutScope  `json:"scope,omitzero"`
	Policy   RolloutPolicy `json:"policy"`

	State RolloutState `json:"state"`
	// Reason says why it is stopped.
	Reason string `json:"reason,omitempty"`
	// Total is how many instances it set out to move.
	Total int `json:"total"`
	// Canaries are those that have succeeded. SoakUntil is set once they are enough.
	Canaries  []string  `json:"canaries,omitempty"`
	SoakUntil time.Time `json:"soak_until,omitzero"`
	// InFlight gains a step in the commit that starts it, so two replicas cannot take the same place.
	InFlight []RolloutStep `json:"in_flight,omitempty"`
	Failed   []RolloutStep `json:"failed,omitempty"`
	// Unanswered are failed steps of earlier rollouts that had no result when this one started. They may still be running.
	Unanswered []RolloutStep `json:"unanswered,omitempty"`
	// AwaitsHealth says that the canaries must still be seen healthy, at SoakUntil or later.
	AwaitsHealth bool `json:"awaits_health,omitempty"`
	// FailedCanaries must pass, and be seen healthy after the rollout was Resumed, before any other instance is touched.
	FailedCanaries []string  `json:"failed_canaries,omitempty"`
	Resumed        time.Time `json:"resumed,omitzero"`
	// FailedBefore are the failures of the rollout whose place this one has taken.
	FailedBefore []RolloutStep `json:"failed_before,omitempty"`
	// LeftBehind lists, by reason, the instances that it will not move.
	LeftBehind map[string][]string `json:"left_behind,omitempty"`
	// Ended is set once nothing in the record can change, and with it Skipped,
	// the number of instances that were deleted before their turn.
	Ended   time.Time `json:"ended,omitzero"`
	Skipped int       `json:"skipped,omitempty"`

	// Replaced are the automatic rollouts whose place this one has taken, oldest first.
	// The deadline of an instance that waited in one counts from that one's start.
	Replaced []ReplacedRollout `json:"replaced,omitempty"`

	// FailedVersions had a canary that was rolled back, or one that failed in an earlier rollout.
	// Those in Failed need no place here.
	FailedVersions []string `json:"failed_versions,omitempty"`

	// Seen holds, by plan id, the highest version that any rollout of the service
	// has had as its target. auto_upgrade acts only on a higher one.
	Seen map[string]string `json:"seen,omitempty"`
}

// A ReplacedRollout is what is kept of a rollout that a later version has overtaken.
type ReplacedRollout struct {
	Started  time.Time         `json:"started"`
	Versions map[string]string `json:"versions"` // by plan id
}

// Above reports whether the rollout had a higher version for the plan of v.
func (r ReplacedRollout) Above(v *Values) bool { return RolloutTarget{Versions: r.Versions}.Above(*v) }

// A RolloutState says whether a rollout starts upgrades.
type RolloutState string

// The states of a rollout. Only a running one starts upgrades.
const (
	RolloutRunning  RolloutState = "running"
	RolloutPaused   RolloutState = "paused"  // by an operator
	RolloutStopped  RolloutState = "stopped" // by failures
	RolloutAborted  RolloutState = "aborted"
	RolloutFinished RolloutState = "finished"
)

// A RolloutTarget is what the service file said of its model when a rollout started.
type RolloutTarget struct {
	Versions     map[string]string `json:"versions"` // by plan id
	Model        string            `json:"model"`
	Layout       Layout            `json:"layout"`
	Errands      Errands           `json:"errands,omitzero"`
	NestedBroker *NestedBroker     `json:"nested_broker,omitempty"`
}

// Above reports whether the target has a higher version for the plan of v.
func (t RolloutTarget) Above(v Values) bool {
	version := t.Versions[v.PlanID]
	return version != v.Version && CompareVersions(v.Version, version) < 0
}

// A RolloutScope limits a rollout to some instances. What is empty is no limit.
// An organization or a space is a GUID or a name.
type RolloutScope struct {
	PlanID       string          `json:"plan_id,omitempty"`
	Organization string          `json:"organization,omitempty"`
	Space        string          `json:"space,omitempty"`
	Director     string          `json:"director,omitempty"`
	Instances    *InstanceChoice `json:"instances,omitempty"`
}

// An InstanceChoice names instances by id.
type InstanceChoice struct {
	// Only, unless it is empty, are the only ones chosen.
	Only    []string `json:"only,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
}

// Has reports whether an id is chosen. A nil choice has all.
func (c *InstanceChoice) Has(id string) bool {
	return c == nil || (len(c.Only) == 0 || slices.Contains(c.Only, id)) && !slices.Contains(c.Exclude, id)
}

// A RolloutPolicy says how fast a rollout goes, and when it stops.
type RolloutPolicy struct {
	Canaries           int      `json:"canaries"`
	CanaryOrganization string   `json:"canary_organization,omitempty"`
	MaxInFlight        int      `json:"max_in_flight"`
	MaxFailures        int      `json:"max_failures"`
	Soak               Duration `json:"soak,omitzero"` // the wait after the canaries
	// Window is for the instances that have none of their own.
	Window              Window `json:"window,omitzero"`
	IgnoreTenantWindows bool   `json:"ignore_tenant_windows,omitempty"`
	// Deadline is how long after the start tenants' windows count. Zero means for ever.
	Deadline Duration `json:"deadline,omitzero"`
	// AllowDestructive also moves the instances that would lose a disk, or part of one.
	AllowDestructive bool `json:"allow_destructive,omitempty"`
	// SkipPreUpgrade upgrades without the pre_upgrade errands.
	SkipPreUpgrade bool `json:"skip_pre_upgrade,omitempty"`
	// SkipBackup upgrades without a backup first.
	SkipBackup bool `json:"skip_backup,omitempty"`
}

// Check returns the key of auto_upgrade, or with hyphens the flag, that is wrong, and why.
func (p RolloutPolicy) Check() (key string, err error) {
	switch {
	case p.Canaries < 0:
		return "canaries", errors.New("must be 0 or more")
	case p.MaxInFlight < 1:
		return "max_in_flight", errors.New("must be 1 or more")
	case p.MaxFailures < 0:
		return "max_failures", errors.New("must be 0 or more")
	case p.Soak < 0:
		return "soak", errors.New("must not be negative")
	case p.Deadline < 0:
		return "deadline", errors.New("must not be negative")
	case p.Canaries == 0 && p.Soak > 0:
		return "soak", errors.New("is the wait after the canaries, so it needs at least one")
	case p.Canaries == 0 && p.CanaryOrganization != "":
		return "canary_org", errors.New("needs at least one canary")
	case p.Window == Window{}:
		return "", nil
	}
	if err := p.Window.checkCron(); err != nil {
		return "window", err
	}
	if err := p.Window.checkLength(); err != nil {
		return "window_length", err
	}
	return "", nil
}

// A RolloutStep is one instance's upgrade.
type RolloutStep struct {
	InstanceID string          `json:"instance_id"`
	Epoq       completion.Epoq `json:"epoq,omitzero"` // zero if it failed before it began
	Canary     bool            `json:"canary,omitempty"`
	Reason     string          `json:"reason,omitempty"` // of a failure
	// Unhealthy says that a canary's deploy has succeeded, and that it has failed afterwards.
	Unhealthy bool `json:"unhealthy,omitempty"`
}

// CanariesToSee returns those that a health check must find healthy, at a time or later, for the rollout to go on.
func (r *Rollout) CanariesToSee() (ids []string, since time.Time) {
	switch {
	case r.State != RolloutRunning && r.State != RolloutPaused:
		return nil, time.Time{}
	case r.AwaitsHealth:
		return r.Canaries, r.SoakUntil
	}
	return slices.DeleteFunc(slices.Clone(r.FailedCanaries), func(id string) bool { return !slices.Contains(r.Canaries, id) }), r.Resumed
}

// Clone returns a copy whose progress may be changed.
func (r Rollout) Clone() Rollout {
	r.Canaries, r.InFlight, r.Failed = slices.Clone(r.Canaries), slices.Clone(r.InFlight), slices.Clone(r.Failed)
	r.FailedVersions, r.FailedCanaries = slices.Clone(r.FailedVersions), slices.Clone(r.FailedCanaries)
	left := make(map[string][]string, len(r.LeftBehind))
	for reason, ids := range r.LeftBehind {
		left[reason] = slices.Clone(ids)
	}
	r.LeftBehind = left
	return r
}

// ParseRollout reads the record of the named service's rollout.
func ParseRollout(data []byte, service string) (*Rollout, error) {
	r, err := decode[Rollout](data)
	if err == nil {
		err = r.check(service)
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Rollout) check(svc string) error {
	switch key, err := r.Policy.Check(); {
	case r.Service != svc || r.ID.IsZero():
		return errors.New("service is not the file's name, or id is missing")
	case !slices.Contains([]RolloutState{RolloutRunning, RolloutPaused, RolloutStopped, RolloutAborted, RolloutFinished}, r.State):
		return errors.New("state is unknown")
	case err != nil:
		return fmt.Errorf("policy: %s %w", key, err)
	}
	return nil
}

// Encode returns the content of the rollout's file.
func (r *Rollout) Encode() ([]byte, error) {
	return encode(struct {
		header
		*Rollout
	}{header{format}, r})
}
