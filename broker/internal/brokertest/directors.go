package brokertest

import "github.com/epoq-broker/epoq/broker"

// WithDirectors gives a replica some directors in place of the default one, each with its clock and no limit.
func WithDirectors(names ...string) func(*broker.Options) {
	return func(o *broker.Options) {
		calls := o.Director(broker.DefaultDirector).DirectorCalls
		o.Directors = nil
		for _, name := range names {
			o.Director(name).DirectorCalls = calls
		}
	}
}

// IsOn checks an instance's director.
func (w *World) IsOn(id, director string) {
	w.T.Helper()
	if got := w.Record(id).DirectorName(); got != director {
		w.T.Fatalf("%s is on the director %s, want %s", id, got, director)
	}
}
