package outbound

import "errors"

// An OptionError says which key of the configuration is wrong.
type OptionError struct{ Key, Problem string }

func (e *OptionError) Error() string { return e.Key + ": " + e.Problem }

// Option returns the key, with dots between its parts, and what is wrong with it.
func (e *OptionError) Option() (key, problem string) { return e.Key, e.Problem }

// Under returns an error of Client's with its key below a section of the configuration.
func Under(section string, err error) error {
	if option, ok := errors.AsType[*OptionError](err); ok {
		return &OptionError{section + "." + option.Key, option.Problem}
	}
	return err
}
