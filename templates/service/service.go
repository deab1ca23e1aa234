// Package service reads and checks service files: what a service offers, the
// schemas of its parameters, and the catalog that the services make together.
package service

import (
	"cmp"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/yamlfile"
)

// A Service is a service file, with its defaults filled in.
type Service struct {
	Name string // the file's, without its extension

	Model string `yaml:"model"`
	// Manifest, Ops and VarsFiles are paths from the model's template directory.
	Manifest  string                       `yaml:"manifest"`
	Ops       []string                     `yaml:"ops"`
	VarsFiles []string                     `yaml:"vars_files"`
	Vars      map[string]yamlfile.Verbatim `yaml:"vars"`
	// Variants are what single plans have of their own, by plan name.
	Variants map[string]Variant `yaml:"plans"`
	// Directors, unless it is nil, are the only ones that take its instances, by name.
	Directors       map[string]OnDirector `yaml:"directors"`
	Alias           string                `yaml:"alias"`
	Layout          record.Layout         `yaml:"layout"`
	Separator       string                `yaml:"separator"`
	DisplayName     string                `yaml:"display_name"`
	Parent          *ParentRule           `yaml:"parent"`
	MaintenanceInfo *MaintenanceInfo      `yaml:"maintenance_info"`
	Timeout         time.Duration         `yaml:"timeout"`
	RetainDeleted   time.Duration         `yaml:"retain_deleted"`
	MaxInstances    *int                  `yaml:"max_instances"`
	// MaxInstancesPerOrg limits each organization of each platform.
	MaxInstancesPerOrg *int `yaml:"max_instances_per_org"`
	// By plan name, Rejected lists the plans that an instance may not move to.
	// Supported, unless it is nil, lists the only ones that it may.
	Supported    map[string][]string `yaml:"supported_upgrades_from_to"`
	Rejected     map[string][]string `yaml:"rejected_upgrades_from_to"`
	DashboardURL string              `yaml:"dashboard_url"`
	// HasDashboard gives each instance Epoq's own dashboard.
	HasDashboard bool        `yaml:"dashboard"`
	ErrandLists  ErrandLists `yaml:"errands"`
	// Errands are the ErrandLists in the form that records have.
	Errands      record.Errands
	NestedBroker *record.NestedBroker `yaml:"nested_broker"`
	Database     *record.Database     `yaml:"database"`
	// Adapter names one of the configuration's.
	Adapter string `yaml:"adapter"`
	// AdapterFills are the variables whose values its adapter must find in the manifest itself.
	AdapterFills []string       `yaml:"adapter_fills"`
	Credentials  map[string]any `yaml:"credentials"`
	CredHubRef   bool           `yaml:"credhub_ref"`
	AutoUpgrade  *AutoUpgrade   `yaml:"auto_upgrade"`
	// ParameterRules limit how a parameter may change, by its name or dotted path.
	ParameterRules map[string]Rule `yaml:"parameter_rules"`
	// SecretParameters are the names or dotted paths of those that stay out of git.
	SecretParameters []string `yaml:"secret_parameters"`
	// PublicParameters are those that look like secrets, and are none.
	PublicParameters []string `yaml:"public_parameters"`
	// Disposable says that the data of the service's instances may be lost, as a cache's may.
	Disposable bool `yaml:"disposable"`
	// WindowBounds, unless nil, let tenants set the parameter maintenanceWindow.
	WindowBounds *WindowBounds `yaml:"maintenance_windows"`
	// Extensions are those of the file, and then those that Backups bring.
	Extensions []Extension `yaml:"extensions"`
	Backups    *Backups    `yaml:"backups"`
	Catalog    Offering    `yaml:"catalog"`

	// file knows the line of each key.
	file *yamlfile.File
	// versions finds a frozen version by name. It is nil for a service that knows of none.
	versions func(name string) *Version
	// alsoSecret, unless nil, is another state of the service, whose secrets count too.
	alsoSecret *Service
}

// An Offering is an OSB service offering. Its JSON is the catalog's.
type Offering struct {
	ID                   string           `yaml:"id" json:"id"`
	Name                 string           `yaml:"name" json:"name"`
	Description          string           `yaml:"description" json:"description"`
	Tags                 []string         `yaml:"tags" json:"tags,omitempty"`
	Requires             []string         `yaml:"requires" json:"requires,omitempty"`
	Bindable             *bool            `yaml:"bindable" json:"bindable"`
	InstancesRetrievable *bool            `yaml:"instances_retrievable" json:"instances_retrievable"`
	BindingsRetrievable  *bool            `yaml:"bindings_retrievable" json:"bindings_retrievable"`
	AllowContextUpdates  *bool            `yaml:"allow_context_updates" json:"allow_context_updates"`
	PlanUpdateable       *bool            `yaml:"plan_updateable" json:"plan_updateable"`
	Metadata             map[string]any   `yaml:"metadata" json:"metadata,omitempty"`
	DashboardClient      *DashboardClient `yaml:"dashboard_client" json:"dashboard_client,omitempty"`
	Plans                []Plan           `yaml:"plans" json:"plans"`
}

// A DashboardClient is the OAuth client of a service's dashboard.
type DashboardClient struct {
	ID          string `yaml:"id" json:"id"`
	Secret      string `yaml:"secret" json:"secret"`
	RedirectURI string `yaml:"redirect_uri" json:"redirect_uri,omitempty"`
}

// A Plan is an OSB service plan. Its JSON is the catalog's.
type Plan struct {
	ID                     string           `yaml:"id" json:"id"`
	Name                   string           `yaml:"name" json:"name"`
	Description            string           `yaml:"description" json:"description"`
	Metadata               map[string]any   `yaml:"metadata" json:"metadata,omitempty"`
	Free                   *bool            `yaml:"free" json:"free,omitempty"`
	Bindable               *bool            `yaml:"bindable" json:"bindable,omitempty"`
	PlanUpdateable         *bool            `yaml:"plan_updateable" json:"plan_updateable,omitempty"`
	MaximumPollingDuration yamlfile.Seconds `yaml:"maximum_polling_duration" json:"maximum_polling_duration,omitempty"`
	MaintenanceInfo        *MaintenanceInfo `yaml:"maintenance_info" json:"maintenance_info,omitempty"`
	Schemas                Schemas          `yaml:"schemas" json:"schemas,omitzero"`
	MaxInstances           *int             `yaml:"max_instances" json:"-"`
	MaxInstancesPerOrg     *int             `yaml:"max_instances_per_org" json:"-"`
	// Platforms, unless it is nil, names the only platforms that are offered the plan.
	Platforms  []string        `yaml:"platforms" json:"-"`
	Extensions []PlanExtension `json:"extensions,omitempty"`
}

// MaintenanceInfo is the version of the model that a plan offers.
type MaintenanceInfo struct {
	Version     string `yaml:"version" json:"version"`
	Description string `yaml:"description" json:"description,omitempty"`
}

// Version returns the version that the plan offers, which may be empty.
func (p *Plan) Version() string {
	if p.MaintenanceInfo == nil {
		return ""
	}
	return p.MaintenanceInfo.Version
}

// Errorf describes a mistake at a key of the service's file, with the file's name and the line.
func (s *Service) Errorf(key, format string, args ...any) error {
	return s.file.Errorf(key, format, args...)
}

// Plan returns the plan with the given id, or nil.
func (s *Service) Plan(id string) *Plan {
	for i := range s.Catalog.Plans {
		if s.Catalog.Plans[i].ID == id {
			return &s.Catalog.Plans[i]
		}
	}
	return nil
}

// PlanName returns a plan's name, or its id if the service lacks it or is nil.
func (s *Service) PlanName(id string) string {
	if s == nil || s.Plan(id) == nil {
		return id
	}
	return s.Plan(id).Name
}

// OfferedTo returns the service with only the plans that a platform is offered, which
// may be none, and those with the ids in keep. "" stands for an operator, who has all.
func (s *Service) OfferedTo(platform string, keep ...string) *Service {
	hidden := func(p Plan) bool {
		return p.Platforms != nil && !slices.Contains(p.Platforms, platform) && !slices.Contains(keep, p.ID)
	}
	if platform == "" || !slices.ContainsFunc(s.Catalog.Plans, hidden) {
		return s
	}
	offered := *s
	offered.Catalog.Plans = slices.DeleteFunc(slices.Clone(s.Catalog.Plans), hidden)
	return &offered
}

// Bindable reports whether instances of a plan can be bound. A plan that has
// left the catalog goes by the service.
func (s *Service) Bindable(planID string) bool {
	if plan := s.Plan(planID); plan != nil && plan.Bindable != nil {
		return *plan.Bindable
	}
	return *s.Catalog.Bindable
}

// Targets returns the plans that an instance may move to from the given one.
// A plan that has left the catalog goes by the service.
func (s *Service) Targets(fromID string) []*Plan {
	from := cmp.Or(s.Plan(fromID), &Plan{})
	if !*cmp.Or(from.PlanUpdateable, s.Catalog.PlanUpdateable) {
		return nil
	}
	var targets []*Plan
	for i, plan := range s.Catalog.Plans {
		supported := s.Supported == nil || from.ID == "" || slices.Contains(s.Supported[from.Name], plan.Name)
		if plan.ID != fromID && supported && !slices.Contains(s.Rejected[from.Name], plan.Name) {
			targets = append(targets, &s.Catalog.Plans[i])
		}
	}
	return targets
}

// ListsPlanChange reports whether supported_upgrades_from_to names a change of plan.
func (s *Service) ListsPlanChange(fromID, toID string) bool {
	from, to := s.Plan(fromID), s.Plan(toID)
	if from == nil || to == nil {
		return false
	}
	return from != to && slices.Contains(s.Supported[from.Name], to.Name)
}

// AtVersion returns v moved to a version of the service's model.
func (s *Service) AtVersion(v record.Values, version string) record.Values {
	v.Version, v.Frozen, v.Linked = version, "", ""
	if s.Layout == record.Linked {
		v.Linked = s.Model
	} else if !s.Hosted() {
		v.Frozen = s.Name + "/" + cmp.Or(version, "unversioned")
	}
	return v
}

// Unpublished returns, as YAML, the keys of the file that the catalog does not show. A nil service has none.
func (s *Service) Unpublished() ([]byte, error) {
	if s == nil {
		return nil, nil
	}
	settings := *s
	settings.Catalog, settings.MaintenanceInfo = Offering{}, nil
	for _, plan := range s.Catalog.Plans {
		limits := Plan{Name: plan.Name, MaxInstances: plan.MaxInstances, MaxInstancesPerOrg: plan.MaxInstancesPerOrg, Platforms: plan.Platforms}
		if plan.MaxInstances != nil || plan.MaxInstancesPerOrg != nil || plan.Platforms != nil {
			settings.Catalog.Plans = append(settings.Catalog.Plans, limits)
		}
	}
	return yamlfile.Encode(settings)
}
