package broker

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/adapter"
	"github.com/epoq-broker/epoq/broker/internal/outbound"
)

// An Adapter is a service adapter of the on-demand broker, which makes a service's bindings.
type Adapter struct {
	Command string            `yaml:"command"` // an absolute path
	Env     map[string]string `yaml:"env"`
	Timeout time.Duration     `yaml:"timeout"` // zero means the longest
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func (a Adapter) check() error {
	if !filepath.IsAbs(a.Command) {
		return &outbound.OptionError{Key: "command", Problem: "must be the path of the adapter's program, such as /opt/kafka-adapter"}
	}
	if a.Timeout < 0 || a.Timeout > adapter.MaxTimeout {
		return &outbound.OptionError{Key: "timeout", Problem: fmt.Sprintf("must be at most %s, since platforms wait only 60s for a binding", adapter.MaxTimeout)}
	}
	for _, name := range slices.Sorted(maps.Keys(a.Env)) {
		if !variableName.MatchString(name) {
			return &outbound.OptionError{Key: "env", Problem: fmt.Sprintf("has %q, which is not the name of an environment variable", name)}
		}
	}
	return nil
}

// adaptersOf does not look for the programs, which only a machine that serves must have.
func adaptersOf(options Options) (adapter.Set, error) {
	set := adapter.Set{Programs: map[string]*adapter.Program{}}
	for _, name := range slices.Sorted(maps.Keys(options.Adapters)) {
		a := options.Adapters[name]
		if err := a.check(); err != nil {
			return set, outbound.Under("adapters."+name, err)
		}
		set.Programs[name] = &adapter.Program{Command: a.Command, Env: a.Env, Timeout: cmp.Or(a.Timeout, adapter.MaxTimeout)}
	}
	return set, nil
}
