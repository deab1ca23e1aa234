package lifecycle

import (
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

func TestChoiceOfDirector(t *testing.T) {
	north, south := Director{Name: "north"}, Director{Name: "south"}
	closed := func(d Director) Director { return Director{Name: d.Name, Closed: true} }
	upTo := func(d Director, limit int) Director { return Director{Name: d.Name, MaxInstances: &limit} }
	onNorth := &record.Record{Director: "north"}
	goneFromNorth := &record.Record{Director: "north", Deletion: record.Deletion{Gone: time.Unix(1, 0)}}
	largeInSouth := &service.Service{Model: "db", Directors: map[string]service.OnDirector{"north": {}, "south": {Plans: []string{"large"}}}}
	onlyLargeInNorth := &service.Service{Model: "db", Directors: map[string]service.OnDirector{"north": {Plans: []string{"large"}}, "south": {}}}
	for name, c := range map[string]struct {
		Placement
		unknown int
		want    string
	}{
		"the fewest instances":              {Placement{Directors: []Director{north, south}}, 0, "south"},
		"not a closed one":                  {Placement{Directors: []Director{north, closed(south)}}, 0, "north"},
		"not a full one":                    {Placement{Directors: []Director{north, upTo(south, 2)}}, 0, "north"},
		"the last place":                    {Placement{Directors: []Director{north, upTo(south, 3)}}, 0, "south"},
		"an unreadable record may have it":  {Placement{Directors: []Director{north, upTo(south, 3)}}, 1, "north"},
		"only one that offers the plan":     {Placement{Directors: []Director{north, south}, Service: largeInSouth}, 0, "north"},
		"only one that the service lists":   {Placement{Directors: []Director{{Name: "west"}}, Service: largeInSouth}, 0, "no director offers it"},
		"all are full":                      {Placement{Directors: []Director{upTo(north, 5), upTo(south, 0)}}, 0, "offers it is full. Ask"},
		"all are closed":                    {Placement{Directors: []Director{closed(north)}}, 0, "offers it is closed"},
		"each is one or the other":          {Placement{Directors: []Director{closed(north), upTo(south, 2)}}, 0, "is full or closed"},
		"a failed create stays":             {Placement{Directors: []Director{closed(north), south}, Earlier: onNorth}, 0, "north"},
		"and cannot take another's plan":    {Placement{Directors: []Director{north, south}, Earlier: onNorth, Service: onlyLargeInNorth}, 0, "Choose another id"},
		"an id that is gone is placed anew": {Placement{Directors: []Director{north, south}, Earlier: goneFromNorth}, 0, "south"},
		"a child goes with its parent":      {Placement{Directors: []Director{north, south}, Parent: onNorth}, 0, "north"},
		"and needs room there":              {Placement{Directors: []Director{upTo(north, 5), south}, Parent: onNorth}, 0, "its parent's director is full"},
		"and its plan":                      {Placement{Directors: []Director{north, south}, Parent: onNorth, Service: onlyLargeInNorth}, 0, "not offered where the parent runs"},
		"and that director":                 {Placement{Directors: []Director{south}, Parent: onNorth}, 0, "north is not in the configuration"},
		"one that lives on it needs none":   {Placement{Directors: []Director{closed(north)}, Parent: onNorth, Service: &service.Service{Parent: &service.ParentRule{}}}, 0, "north"},
	} {
		c.Plan = &service.Plan{Name: "small"}
		c.Loads = func() (Loads, error) { return Loads{map[string]int{"north": 5, "south": 2}, c.unknown}, nil }
		if c.Service == nil {
			c.Service = &service.Service{Model: "db"}
		}
		got, err := c.Choose()
		reason, _ := Reason(err)
		isRefusal := strings.Contains(c.want, " ")
		if isRefusal && !strings.Contains(reason, c.want) || !isRefusal && got != c.want {
			t.Errorf("%s: got %q and %q, want %q", name, got, reason, c.want)
		}
	}
}
