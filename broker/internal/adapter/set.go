package adapter

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
)

// A Set has the adapters of the configuration, by name.
type Set struct {
	Programs map[string]*Program
}

// Find returns an adapter that can be run for a director's deployments, or all that the configuration lacks for that.
func (s Set) Find(name string, director Director) (*Program, error) {
	var lacks []string
	program := s.Programs[name]
	if program == nil {
		lacks = append(lacks, fmt.Sprintf("the adapter %s is not configured: add adapters.%[1]s.command to the configuration", name))
	} else if _, err := exec.LookPath(program.Command); err != nil {
		lacks = append(lacks, fmt.Sprintf("adapters.%s.command must be a program on this machine, with no arguments: %v", name, err))
	}
	if director.Manifest == nil || director.IPs == nil {
		lacks = append(lacks, "an adapter needs the deployment's manifest and addresses: add director to the configuration")
	}
	if len(lacks) > 0 {
		return nil, errors.New(strings.Join(lacks, "; "))
	}
	return program, nil
}
