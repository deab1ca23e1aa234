package console

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/describe"
	"github.com/epoq-broker/epoq/broker/internal/doctor"
)

const (
	defaultPerPage = 50
	maxPerPage     = 10_000
)

// A list is one page of the instances that pass a filter.
type list struct {
	Total     int                  `json:"total"`
	Page      int                  `json:"page"`
	Pages     int                  `json:"pages"`
	PerPage   int                  `json:"per_page"`
	Instances []*describe.Instance `json:"instances"`
	Warnings  []string             `json:"warnings,omitempty"`

	Filter doctor.Filter `json:"-"`
	fleet  *reading
	query  url.Values
}

func listOf(fleet *reading, r *http.Request) (list, error) {
	query := r.URL.Query()
	l := list{fleet: fleet, query: query, Filter: doctor.Filter{
		Service: query.Get("service"), State: strings.ReplaceAll(query.Get("state"), " ", "-"), Version: query.Get("version"), Search: query.Get("q"),
		Director: query.Get("director"),
	}}
	l.Filter.Stemcells, l.Filter.Releases = filledIn(query["stemcell"]), filledIn(query["release"])
	var err error
	if l.Filter.Outdated, err = strconv.ParseBool(cmp.Or(query.Get("outdated"), "false")); err != nil {
		return l, failure{http.StatusBadRequest, "outdated must be true or false"}
	}
	if l.Page, err = strconv.Atoi(cmp.Or(query.Get("page"), "1")); err != nil || l.Page < 1 {
		return l, failure{http.StatusBadRequest, "page must be a number from 1"}
	}
	if l.PerPage, err = strconv.Atoi(cmp.Or(query.Get("per_page"), strconv.Itoa(defaultPerPage))); err != nil || l.PerPage < 1 || l.PerPage > maxPerPage {
		return l, failure{http.StatusBadRequest, fmt.Sprintf("per_page must be a number from 1 to %d", maxPerPage)}
	}
	listing, err := fleet.List(l.Filter, fleet.inventory)
	if errors.Is(err, doctor.ErrOutdatedUnknown) {
		return l, failure{http.StatusServiceUnavailable, err.Error()}
	}
	if err != nil {
		return l, mistake{failure{http.StatusBadRequest, err.Error()}}
	}
	selected := listing.Instances
	l.Warnings = listing.Warnings
	l.Total, l.Pages = len(selected), max((len(selected)+l.PerPage-1)/l.PerPage, 1)
	l.Instances = []*describe.Instance{}
	if l.Page <= l.Pages {
		l.Instances = selected[l.From()-1 : min(l.Page*l.PerPage, l.Total)]
	}
	return l, nil
}

// filledIn leaves out the fields of a form that are empty.
func filledIn(fields []string) (filled []string) {
	for _, field := range fields {
		if strings.TrimSpace(field) != "" {
			filled = append(filled, field)
		}
	}
	return filled
}

// Trouble returns the kinds of an instance's findings that its health does not show.
func (l list) Trouble(i *describe.Instance) []assess.Kind {
	return slices.DeleteFunc(l.fleet.KindsOf(i.InstanceID), func(kind assess.Kind) bool { return slices.Contains(i.Health.Conditions, kind) })
}

// From and To count from 1.
func (l list) From() int { return (l.Page-1)*l.PerPage + 1 }
func (l list) To() int   { return l.From() + len(l.Instances) - 1 }

func (l list) Filtered() bool { return !l.Filter.IsZero() }

// Previous and Next are addresses, and empty at the ends.
func (l list) Previous() string { return l.link(min(l.Page-1, l.Pages)) }
func (l list) Next() string     { return l.link(l.Page + 1) }

func (l list) link(page int) string {
	if page < 1 || page > l.Pages {
		return ""
	}
	query := maps.Clone(l.query)
	query.Set("page", strconv.Itoa(page))
	return "/ui/instances?" + query.Encode()
}

// Services and Versions are the form's choices, which include the present one.
func (l list) Services() []string {
	return l.choices(l.Filter.Service, func(v *version) string { return v.Service })
}

func (l list) Versions() []string {
	return l.choices(l.Filter.Version, func(v *version) string { return v.Version })
}

// Directors is empty if there is only one.
func (l list) Directors() []string {
	if names := l.fleet.Directors(); len(names) > 1 {
		return names
	}
	return nil
}

func (l list) choices(chosen string, of func(*version) string) (choices []string) {
	add := func(choice string) {
		if choice != "" && !slices.Contains(choices, choice) {
			choices = append(choices, choice)
		}
	}
	for _, v := range l.fleet.tally().Versions {
		add(of(v))
	}
	add(chosen)
	return choices
}
