package service

import (
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/templates/internal/repofs"
	"github.com/epoq-broker/epoq/templates/record"
)

// An Extension is an action on instances: an errand, a proxy, or a transfer that Epoq supplies.
type Extension struct {
	ID          string `yaml:"id"`
	Path        string `yaml:"path"`
	Description string `yaml:"description"`
	// Plans names the plans that have the extension. Empty means all.
	Plans []string `yaml:"plans"`

	Errand   string        `yaml:"errand"`
	Schedule string        `yaml:"schedule"`
	Spread   time.Duration `yaml:"spread"`
	// MaxAge is how old an instance's last success may be. Zero means two ticks of the schedule.
	MaxAge time.Duration `yaml:"max_age"`

	Proxy *Proxy `yaml:"proxy"`
	// Transfer is set for the two extensions that a service's backups bring.
	Transfer record.TransferKind
	// Tenants offers the extension on the dashboard.
	Tenants bool `yaml:"tenants"`

	schedule *record.Cron
}

// A Proxy forwards the operations of an OpenAPI document to the nested broker.
type Proxy struct {
	// Path comes between the nested broker's URL and the document's paths.
	Path string `yaml:"path"`
	// OpenAPI is the document's path from the top of the templates repository.
	OpenAPI string `yaml:"openapi"`
}

// A PlanExtension is an extension as the catalog shows it.
type PlanExtension struct {
	ID          string `json:"id"`
	Path        string `json:"path"`
	Description string `json:"description,omitempty"`
	OpenAPIURL  string `json:"openapi_url"`
}

// Name returns the extension's path without its slash.
func (e *Extension) Name() string { return strings.TrimPrefix(e.Path, "/") }

// IsWatched reports whether the extension has runs that are meant to succeed again and again.
func (e *Extension) IsWatched() bool { return e.Proxy == nil && e.Transfer != record.Restore }

// NextTick returns the first time of the schedule after t, or zero if there is none.
func (e *Extension) NextTick(t time.Time) time.Time {
	if e.schedule == nil {
		return time.Time{}
	}
	return e.schedule.Next(t)
}

// UsualInterval returns the mean time between the schedule's next ticks after t, or zero if there are none.
func (e *Extension) UsualInterval(t time.Time) time.Duration {
	const ticks = 30
	first := e.NextTick(t)
	last := first
	for n := 0; n < ticks && !last.IsZero(); n++ {
		last = e.NextTick(last)
	}
	return max(last.Sub(first)/ticks, 0)
}

// SuccessDue returns by when a success must follow one at t, or zero if none need.
func (e *Extension) SuccessDue(t time.Time) time.Time {
	if e.MaxAge > 0 {
		return t.Add(e.MaxAge)
	}
	return e.NextTick(e.NextTick(t))
}

// TimeoutOf returns how long a run of an extension may take.
func (s *Service) TimeoutOf(e *Extension) time.Duration {
	if e.Transfer != "" {
		return s.Backups.Timeout
	}
	return s.Timeout
}

// Extension returns the extension with a name, or nil.
func (s *Service) Extension(name string) *Extension {
	if n := slices.IndexFunc(s.Extensions, func(e Extension) bool { return e.Name() == name }); n >= 0 {
		return &s.Extensions[n]
	}
	return nil
}

// Offers reports whether a plan has an extension. A plan that has left the
// catalog keeps those that all plans have.
func (s *Service) Offers(e *Extension, planID string) bool {
	plan := s.Plan(planID)
	return len(e.Plans) == 0 || plan != nil && slices.Contains(e.Plans, plan.Name)
}

const ownID = "((instance_id))"

// PathOf returns the proxy's path for an instance, and whether that names the instance.
func (p *Proxy) PathOf(instanceID string) (path string, own bool) {
	return strings.ReplaceAll(p.Path, ownID, instanceID), strings.Contains(p.Path, ownID)
}

var (
	extensionURN  = regexp.MustCompile(`^urn:osbext:[\w.:/~+=@-]{1,200}$`)
	extensionPath = regexp.MustCompile(`^/?[a-z0-9][a-z0-9_-]{0,62}$`)
	// The first step is a word, so that no instance's id can spell another route.
	proxyPath = regexp.MustCompile(`^/\w[\w.~-]*(/\w[\w.~-]*|/\(\(instance_id\)\))*$`)
)

func (c *checker) extensions() {
	for i := range c.Extensions {
		e, key := &c.Extensions[i], c.extensionKey(i)
		c.require(extensionURN.MatchString(e.ID), key+".id", "must be a URN such as urn:osbext:backup:v1")
		c.require(extensionPath.MatchString(e.Path), key+".path", "must be one word of lower-case letters, digits, \"-\" and \"_\", such as /backup")
		c.require(c.Extension(e.Name()) == e, key+".path", "is also the path of an earlier extension; give each its own")
		c.text(e.Description, key+".description")
		c.require(e.Plans == nil || len(e.Plans) > 0, key+".plans", "must not be empty; without the key, all plans have the extension")
		for _, name := range e.Plans {
			c.planName(name, key+".plans")
		}
		c.require(e.Spread == 0 || e.Schedule != "", key+".spread", "needs a schedule")
		switch {
		case (e.Errand == "") == (e.Proxy == nil):
			c.require(false, key, "needs either errand or proxy")
		case e.Proxy == nil:
			c.errand(e, key)
		default:
			c.require(e.Schedule == "", key+".schedule", "only an errand can be scheduled")
			c.require(e.MaxAge == 0, key+".max_age", "is only for an errand, since a proxy has no runs")
			c.proxy(e.Proxy, key+".proxy")
		}
		c.publish(e)
	}
}

// publish lists an extension in the catalog, with the plans that have it.
func (c *checker) publish(e *Extension) {
	listed := PlanExtension{e.ID, "/" + e.Name(), e.Description, "/v2/extensions/" + c.Name + "/" + e.Name() + "/openapi.json"}
	for n := range c.Catalog.Plans {
		if plan := &c.Catalog.Plans[n]; c.Offers(e, plan.ID) {
			plan.Extensions = append(plan.Extensions, listed)
		}
	}
}

// extensionKey returns the key of the file from which the nth extension comes.
func (s *Service) extensionKey(n int) string {
	if s.Extensions[n].Transfer != "" {
		return "backups"
	}
	return fmt.Sprintf("extensions[%d]", n)
}

func (c *checker) errand(e *Extension, key string) {
	c.require(repofs.PlainName.MatchString(e.Errand), key+".errand", "must name an errand, in %s", plainLetters)
	c.require(!c.Hosted(), key+".errand", "needs a deployment to run on, and this service has no model; use a proxy")
	c.schedule(e, key)
}

func (c *checker) schedule(e *Extension, key string) {
	if e.Schedule == "" {
		return
	}
	schedule, err := record.ParseCron(e.Schedule)
	c.noError(err, key+".schedule")
	e.schedule = &schedule
}

// schedulesMeetMaxAge looks at a hundred ticks, which is enough to meet a weekend or a long month.
func (c *checker) schedulesMeetMaxAge() {
	for i := range c.Extensions {
		e, longest := &c.Extensions[i], time.Duration(0)
		for at, n := e.NextTick(time.Date(2024, 1, 5, 12, 0, 0, 0, time.UTC)), 0; !at.IsZero() && n < 100; n++ {
			next := e.NextTick(at)
			at, longest = next, max(longest, next.Sub(at))
		}
		c.require(e.MaxAge == 0 || e.MaxAge > longest, c.extensionKey(i)+".max_age",
			"is %s, and the schedule leaves %s between two runs, so they will be overdue though none has failed; raise it, or remove the key", e.MaxAge, longest)
	}
}

func (c *checker) proxy(p *Proxy, key string) {
	c.require(fs.ValidPath(p.OpenAPI) && p.OpenAPI != ".", key+".openapi", "must be a file's path from the top of the repository, such as services/openapi/restore.yml")
	c.require(proxyPath.MatchString(p.Path), key+".path", "must be a path such as /admin or /admin/schemas/%s", ownID)
	lower := strings.ToLower(p.Path) + "/"
	c.require(!strings.HasPrefix(lower, "/v2/") || strings.HasPrefix(lower, "/v2/service_instances/"+ownID+"/"), key+".path",
		"would open the nested broker's OSB API for all its instances; under /v2 it must start with /v2/service_instances/%s", ownID)
	c.require(c.NestedBroker != nil, key, "needs a nested_broker to forward to")
	shared := c.NestedBroker != nil && !strings.Contains(c.NestedBroker.URL, "((") // a hosted service has no URL
	c.require(!shared || strings.Contains(p.Path, ownID), key+".path",
		"must contain %s, since this service's instances share a nested broker and one could otherwise act on another", ownID)
}
