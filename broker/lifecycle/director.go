package lifecycle

import "fmt"

// A Director is one of the configuration's, as far as a decision knows it.
type Director struct {
	Name string
	// Closed keeps its instances, and takes no new one.
	Closed bool
	// MaxInstances limits its deployments. Nil means no limit.
	MaxInstances *int
}

// An UnknownDirectorError is the name of a director that the configuration lacks.
type UnknownDirectorError string

func (name UnknownDirectorError) Error() string {
	return fmt.Sprintf("the director %s is not in the configuration: add it under directors", string(name))
}
