package backups

import "errors"

// The kinds of failure, for errors.Is.
var (
	ErrNotFound    = errors.New("no such backup")
	ErrExists      = errors.New("the backup exists already")
	ErrEmpty       = errors.New("the backup holds no data")
	ErrWrongKey    = errors.New("none of backups.keys opens it: add the key that it was made with")
	ErrDamaged     = errors.New("the backup is damaged")
	ErrNewerFormat = errors.New("a newer Epoq made it: upgrade Epoq")
	ErrFull        = errors.New("the backup store is full")
	ErrUnreachable = errors.New("the backup store cannot be reached")
	ErrDenied      = errors.New("the backup store denies access")
)

// errNoObject is a store's answer for a key that it does not have.
var errNoObject = errors.New("no such object")

// optionError is a mistake in Options.
type optionError struct{ key, problem string }

func badOption(key, problem string) error { return optionError{key, problem} }

func (e optionError) Error() string { return e.key + " " + e.problem }

// Option returns the option's key as in a configuration file, such as store.url, and what is wrong with it.
func (e optionError) Option() (key, problem string) { return e.key, e.problem }
