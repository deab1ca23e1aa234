package assess

import (
	"fmt"
	"slices"

	"github.com/epoq-broker/epoq/templates/record"
)

// directorIsKnown is false if the configuration lacks the instance's director.
func (a Assessment) directorIsKnown() bool {
	return a.seen.Directors == nil || slices.Contains(a.seen.Directors, a.seen.Record.DirectorName())
}

// DirectorMatters reports whether there is any other director than the default one to tell it from.
func (a Assessment) DirectorMatters() bool {
	return a.seen.Record.DirectorName() != record.DefaultDirector || len(a.seen.Directors) > 1 || !a.directorIsKnown()
}

// unknownDirector finds an instance that no pipeline sees.
func (a Assessment) unknownDirector() Condition {
	rec := a.seen.Record
	if a.directorIsKnown() || !rec.Deletion.Gone.IsZero() {
		return Condition{}
	}
	return Condition{
		UnknownDirector, fmt.Sprintf("Its director %s is not in the configuration, so it cannot be bound, changed or deleted.", rec.DirectorName()),
		byHandf("Put that director back under directors.%s, with `closed: true` if it is to take no new instance. "+
			"If it is lost for good, give that name the address of the one that replaces it, and run `epoq doctor` again.", rec.DirectorName()),
	}
}
