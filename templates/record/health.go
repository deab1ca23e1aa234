package record

import (
	"errors"
	"slices"
	"time"
)

// A Look is what a pipeline saw of one deployment. It is written again only when that changes,
// so a later Round says that it still holds. Its names are empty where they might have quoted a secret.
type Look struct {
	Deployment string `json:"deployment"`
	Service    string `json:"service"`
	Director   string `json:"director"`
	// Deploy identifies the results of deploys that the secrets repository had. The look says nothing of a later one.
	Deploy string    `json:"deploy"`
	At     time.Time `json:"at"`

	// Missing and Drift say that the director has no such deployment, or another manifest than git.
	// LosesData says that a deploy over the drift would be destructive.
	Missing   bool `json:"missing,omitempty"`
	Drift     bool `json:"drift,omitempty"`
	LosesData bool `json:"loses_data,omitempty"`

	Faults []MachineFault `json:"faults,omitempty"`
	// DiskPercent is the use of the fullest persistent disk, or with none of the fullest ephemeral one. It is nil if no agent told.
	DiskPercent *int       `json:"disk_percent,omitempty"`
	FullDisks   []FullDisk `json:"full_disks,omitempty"`
	// Certificates are the one that ends first, and those that end within CertificateWarning of it.
	Certificates []Certificate `json:"certificates,omitempty"`
	// CertificatesUnread is since when the director fails to list them.
	CertificatesUnread time.Time `json:"certificates_unread,omitzero"`
}

// The limits from which a disk and a certificate need an operator.
const (
	FullDiskPercent    = 85
	CertificateWarning = 30 * 24 * time.Hour
)

// A Machine is a member of an instance group.
type Machine struct {
	Group string `json:"group"`
	Index int    `json:"index"`
}

// A Fault is why a machine does not serve.
type Fault string

// The faults.
const (
	FailingProcess Fault = "failing"
	SilentAgent    Fault = "silent"
	StoppedByHand  Fault = "stopped"
	LostVM         Fault = "no-vm"
)

// A MachineFault is a machine that does not serve.
type MachineFault struct {
	Machine
	Fault     Fault    `json:"fault"`
	Processes []string `json:"processes,omitempty"` // those that do not run
}

// A FullDisk is one that is used to FullDiskPercent or more.
type FullDisk struct {
	Machine
	Disk    string `json:"disk"` // persistent, ephemeral or system
	Percent int    `json:"percent"`
}

// A Certificate is one of a deployment's variables.
type Certificate struct {
	Name string    `json:"name"`
	Ends time.Time `json:"ends"`
}

// Down reports whether some part of the deployment did not serve.
func (l *Look) Down() bool { return l.Missing || len(l.Faults) > 0 }

// ParseLook reads a look's file.
func ParseLook(data []byte) (*Look, error) {
	look, err := decode[Look](data)
	if err != nil {
		return nil, err
	}
	if look.Deploy == "" || look.At.IsZero() {
		return nil, errors.New("deploy or at is missing")
	}
	return look, nil
}

// Encode returns the content of the look's file.
func (l *Look) Encode() ([]byte, error) {
	return encode(struct {
		header
		*Look
	}{header{format}, l})
}

// A Round is how far the health checks of one director have come. The commit
// that ends a round says what it has seen, and claims the next for its Holder.
type Round struct {
	// Services are those whose instances it looks at. Empty means all.
	Services []string `json:"services,omitempty"`
	// Holder is a random token of the replica that does the rounds.
	Holder  string    `json:"holder"`
	Written time.Time `json:"written"`
	// UnderWay says that it was written before a round had ended.
	UnderWay bool `json:"under_way,omitempty"`
	// Since is when the first round began.
	Since time.Time `json:"since"`
	// Interval is the configured one, or longer if a round needs that.
	Interval Duration `json:"interval"`

	// Seen is when the last round that has ended began. Since then every deployment
	// has been found as its Look says, but for those in Missed.
	Seen time.Time `json:"seen,omitzero"`
	// Took is how long that round spent on the looks that succeeded.
	Took   Duration        `json:"took,omitzero"`
	Missed map[string]Miss `json:"missed,omitempty"` // by deployment
	// DirectorDown is since when the round under way waits for the director.
	DirectorDown time.Time `json:"director_down,omitzero"`
}

// A Miss is a deployment that a round could not look at.
type Miss struct {
	Why MissReason `json:"why"`
	// Seen is that of the last round which did not miss it.
	Seen time.Time `json:"seen,omitzero"`
}

// A MissReason says why a deployment was not looked at.
type MissReason string

// The reasons.
const (
	MissedBusy     MissReason = "busy"
	MissedScope    MissReason = "scope"
	MissedForeign  MissReason = "foreign" // the director, or its deployment of that name, is not the instance's
	MissedNoAnswer MissReason = "no-answer"
)

// Covers reports whether the round looks at a service's instances.
func (r *Round) Covers(service string) bool {
	return len(r.Services) == 0 || slices.Contains(r.Services, service)
}

// ParseRound reads a round's file.
func ParseRound(data []byte) (*Round, error) {
	round, err := decode[Round](data)
	if err != nil {
		return nil, err
	}
	if round.Since.IsZero() || round.Interval <= 0 {
		return nil, errors.New("since or interval is missing")
	}
	return round, nil
}

// Encode returns the content of the round's file.
func (r *Round) Encode() ([]byte, error) {
	return encode(struct {
		header
		*Round
	}{header{format}, r})
}

// Sightings are what the secrets repository says of one deployment's health. They are shared, and must not be changed.
type Sightings struct {
	// Round is at RoundPath. It is nil if that file cannot be read.
	Round     *Round
	RoundPath string
	// Look is nil if there has been none, or its file cannot be read.
	Look *Look
	// Current says that no deploy has ended since Look.
	Current bool
	// Unreadable names those of the two files that make no sense.
	Unreadable error
}

// Miss returns the last round's miss of a deployment, unless it has been looked at since that round began.
func (s *Sightings) Miss(deployment string) (_ Miss, missed bool) {
	if s.Round == nil || s.Look != nil && s.Look.At.After(s.Round.Seen) {
		return Miss{}, false
	}
	miss, missed := s.Round.Missed[deployment]
	return miss, missed
}

// LastSeen returns the latest time at which Look is known to have held, or zero if there is none.
func (s *Sightings) LastSeen() time.Time {
	if s.Look == nil {
		return time.Time{}
	}
	var confirmed time.Time
	if miss, missed := s.Miss(s.Look.Deployment); missed {
		confirmed = miss.Seen
	} else if s.Round != nil {
		confirmed = s.Round.Seen
	}
	return slices.MaxFunc([]time.Time{s.Look.At, confirmed}, time.Time.Compare)
}

// Stands reports whether Look is of the latest deploy, and no later try to look has failed.
func (s *Sightings) Stands() bool {
	if !s.Current || s.Round == nil {
		return false
	}
	_, missed := s.Miss(s.Look.Deployment)
	return !missed && s.Look.At.After(s.Round.DirectorDown)
}

// SeenSince reports whether Look stands, and is known to have held at a time or later.
func (s *Sightings) SeenSince(t time.Time) bool { return s.Stands() && !s.LastSeen().Before(t) }
