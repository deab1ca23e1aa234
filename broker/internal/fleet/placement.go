package fleet

import (
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// Directors returns the configuration's, in the order of their names.
func (v View) Directors() []lifecycle.Director {
	directors := make([]lifecycle.Director, len(v.fleet.Directors))
	for n, d := range v.fleet.Directors {
		directors[n] = d.Director
	}
	return directors
}

// DirectorNames returns those of Directors.
func (v View) DirectorNames() []string {
	names := make([]string, len(v.fleet.Directors))
	for n, d := range v.fleet.Directors {
		names[n] = d.Name
	}
	return names
}

// Loads counts the deployments of each director.
func (v View) Loads() (lifecycle.Loads, error) {
	loads := lifecycle.Loads{ByDirector: map[string]int{}}
	count := func(rec *record.Record) {
		if lifecycle.TakesRoom(rec) {
			loads.ByDirector[rec.DirectorName()]++
		}
	}
	unreadable, err := v.Each(func(i lifecycle.Instance) { count(i.Record) })
	for _, u := range unreadable {
		if rec, _ := v.Reader.Record(v.Templates, u.InstanceID); rec != nil { // another of its files is at fault
			count(rec)
		} else if u.ParentID == "" {
			loads.Unknown++
		}
	}
	return loads, err
}

// removedDirector names a director that still has deployments, and that the configuration lacks, or is nil.
func (v View) removedDirector() error {
	records, _ := v.Reader.Records(v.Templates) // doctor names those that cannot be read
	for _, rec := range records {
		if _, err := v.fleet.DirectorOf(rec); err != nil && lifecycle.TakesRoom(rec) {
			return err
		}
	}
	return nil
}
