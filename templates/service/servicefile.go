package service

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/Masterminds/semver/v3"

	"github.com/epoq-broker/epoq/templates/internal/repofs"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/yamlfile"
)

const defaultTimeout = 30 * time.Minute

// plainLetters says what repofs.PlainName matches.
const plainLetters = `letters, digits, "-", "_" and "."`

// displayName has no count, which would compile to 3 MB with classes as large as these.
var displayName = regexp.MustCompile(`^[\pL\pN _.-]*$`)

// Parse reads a service file. Its error lists every mistake that keeps
// the broker from serving the service.
func Parse(file string, data []byte) (*Service, error) {
	s := &Service{Name: serviceName(file)}
	decoded, err := yamlfile.Decode(file, data, s, nil)
	if err != nil {
		return nil, err
	}
	s.file = decoded
	c := checker{Service: s}
	c.parent()
	c.settings()
	c.offering()
	c.variants()
	c.directors()
	c.planChanges(s.Rejected, "rejected_upgrades_from_to")
	c.planChanges(s.Supported, "supported_upgrades_from_to")
	c.rules()
	c.secrets()
	c.bindings()
	c.rollouts()
	c.extensions()
	c.backups()
	if err := errors.Join(c.errs...); err != nil {
		return nil, err
	}
	s.fillDefaults()
	return s, nil
}

func serviceName(file string) string {
	return strings.TrimSuffix(path.Base(file), path.Ext(file))
}

func (s *Service) fillDefaults() {
	s.Layout = cmp.Or(s.Layout, record.Pinned)
	s.Separator = cmp.Or(s.Separator, "_")
	s.Timeout = cmp.Or(s.Timeout, defaultTimeout)
	s.Errands = s.ErrandLists.over(record.Errands{})
	o := &s.Catalog
	o.InstancesRetrievable = cmp.Or(o.InstancesRetrievable, new(true))
	o.PlanUpdateable = cmp.Or(o.PlanUpdateable, new(false))
	o.AllowContextUpdates = cmp.Or(o.AllowContextUpdates, new(true))
	o.BindingsRetrievable = cmp.Or(o.BindingsRetrievable, new(s.HasBindings()))
	for i := range o.Plans {
		o.Plans[i].MaintenanceInfo = cmp.Or(o.Plans[i].MaintenanceInfo, s.MaintenanceInfo)
	}
}

// A checker collects the mistakes in one service file.
type checker struct {
	*Service
	errs []error
}

func (c *checker) require(ok bool, key, format string, args ...any) {
	if !ok {
		c.errs = append(c.errs, c.Errorf(key, format, args...))
	}
}

func (c *checker) noError(err error, key string) { c.require(err == nil, key, "%w", err) }

func (c *checker) text(value, key string) {
	c.require(strings.TrimSpace(value) != "", key, "is required")
}

func (c *checker) settings() {
	c.require(repofs.PlainName.MatchString(c.Name), "", "rename the file: a service's name may have %s", plainLetters)
	c.require(repofs.PlainName.MatchString(c.Model) || c.Hosted(), "model", "must name the model's directory, in %s", plainLetters)
	c.require(aliasPattern.MatchString(c.Alias) && len(c.Alias) <= maxAlias, "alias",
		"must be 1 to %d lower-case letters, digits and inner hyphens; it starts the name of each deployment", maxAlias)
	c.require(slices.Contains([]string{"", "_", "-"}, c.Separator), "separator", `must be "_" or "-"`)
	c.require(displayName.MatchString(c.DisplayName) && utf8.RuneCountInString(c.DisplayName) <= 100, "display_name", "may have up to 100 letters, digits, spaces, \"-\", \"_\" and \".\"; it starts the subject of each commit")
	c.require(c.Layout == "" || c.Layout == record.Pinned || c.Layout == record.Linked, "layout", "must be %s or %s", record.Pinned, record.Linked)
	c.version(c.MaintenanceInfo, "maintenance_info")
	c.errandLists(c.ErrandLists, "errands")
	ownDashboard := c.DashboardURL != "" || c.Catalog.DashboardClient != nil
	c.require(!c.HasDashboard || !ownDashboard, "dashboard", "cannot be used with dashboard_url or catalog.dashboard_client, which are for a dashboard of your own; keep one kind")
	if c.DashboardURL != "" {
		c.noError(checkURLTemplate(c.DashboardURL, true), "dashboard_url")
	}
}

func (c *checker) version(info *MaintenanceInfo, key string) {
	if info != nil {
		_, err := semver.StrictNewVersion(info.Version)
		c.require(err == nil && len(info.Version) <= 100, key+".version", "must be a semantic version of three numbers, such as 1.0.0")
	}
}

func (c *checker) offering() {
	o := &c.Catalog
	c.text(o.ID, "catalog.id")
	c.text(o.Name, "catalog.name")
	c.text(o.Description, "catalog.description")
	c.require(!strings.Contains(o.ID, "(("), "catalog.id", "must not contain ((")
	c.require(o.Bindable != nil, "catalog.bindable", "is required: write true or false")
	c.require(len(o.Plans) > 0, "catalog.plans", "needs at least one plan")
	for i := range o.Plans {
		plan, key := &o.Plans[i], planKey(i)
		c.text(plan.ID, key+".id")
		c.text(plan.Name, key+".name")
		c.text(plan.Description, key+".description")
		c.require(!strings.Contains(plan.ID, "((") && !strings.Contains(plan.ID, "/"), key+".id", "must not contain (( or /, since it is part of file names and manifests")
		c.version(plan.MaintenanceInfo, key+".maintenance_info")
		c.require(plan.Platforms == nil || len(plan.Platforms) > 0, key+".platforms", "must not be empty: list the names from auth.platform, or remove the key to offer the plan to all")
		for j, earlier := range o.Plans[:i] {
			c.require(plan.ID != earlier.ID, key+".id", "is also the id of %s; give each plan its own", planKey(j))
			c.require(plan.Name != earlier.Name, key+".name", "is also the name of %s; give each plan its own", planKey(j))
		}
		for name, schema := range plan.Schemas.all() {
			c.noError(schema.compile(), key+name)
		}
	}
}

func planKey(i int) string { return fmt.Sprintf("catalog.plans[%d]", i) }

func (c *checker) planChanges(changes map[string][]string, key string) {
	for _, from := range slices.Sorted(maps.Keys(changes)) {
		for _, name := range append([]string{from}, changes[from]...) {
			c.planName(name, key+"."+from)
		}
	}
}

func (c *checker) planName(name, key string) {
	var names []string
	for _, plan := range c.Catalog.Plans {
		names = append(names, plan.Name)
	}
	c.require(slices.Contains(names, name), key, "%q is not the name of a plan; the plans are %s", name, strings.Join(names, ", "))
}

func (c *checker) bindings() {
	c.credentials(c.Credentials, "credentials")
	c.require(!c.CredHubRef || c.hasCredentials() || c.MakesUsers() || c.Adapter != "", "credhub_ref", "needs credentials, a database or an adapter")
	c.require(c.AdapterFills == nil || c.Adapter != "", "adapter_fills", "needs an adapter")
	c.database()
	c.waysToBind()
	if c.HasOwnBroker() {
		c.noError(checkURLTemplate(c.NestedBroker.URL, false), "nested_broker.url")
	}
}

func (c *checker) credentials(template map[string]any, key string) {
	if template == nil {
		return
	}
	c.require(!c.HasOwnBroker(), key, "cannot be used with nested_broker; keep one of them")
	c.noError(checkTemplate(template), key)
	if c.MakesUsers() {
		c.besideUsers(template, key)
	}
}
