package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/cmd/epoq/internal/config"
)

// checkoutFlags name a working copy, and stand in for a configuration.
type checkoutFlags struct {
	dir, root string
	coa       bool
	command   *cobra.Command
}

func (f *checkoutFlags) add(command *cobra.Command, dirUsage string) {
	f.command = command
	command.Flags().StringVar(&f.dir, "dir", "", dirUsage)
	command.Flags().StringVar(&f.root, "root", config.DefaultRoot, "without a configuration: the `DIRECTORY` of the models, as git.root")
	command.Flags().BoolVar(&f.coa, "coa", false, "without a configuration: leave the rendering of models to COA")
}

// configured reports whether the configuration counts. With a working copy it does only if --config is given.
func (f *checkoutFlags) configured() bool { return f.dir == "" || f.command.Flags().Changed("config") }

func (f *checkoutFlags) validate() error {
	switch {
	case f.dir == "" && (f.coa || f.root != config.DefaultRoot):
		return usageError{errors.New("--root and --coa go with --dir; without it the configuration decides")}
	case !config.ValidRoot(f.root):
		return usageError{errors.New("--root " + config.RootRule)}
	}
	return nil
}

// openFor is open, and refuses flags that say something else than the configuration.
func (c *cli) openFor(f checkoutFlags) (*system, error) {
	s, err := c.open()
	if err != nil {
		return nil, err
	}
	otherRoot := f.command.Flags().Changed("root") && f.root != s.config.Git.Root
	otherPipeline := f.coa && s.config.Pipeline.Kind != config.COA
	if otherRoot || otherPipeline {
		return nil, usageError{errors.New("--root or --coa differs from the configuration, which decides; leave them out")}
	}
	return s, nil
}

// open refuses symbolic links that leave the checkout, which the broker cannot follow either.
func (f *checkoutFlags) open() (*os.Root, error) {
	dir, err := os.OpenRoot(f.dir)
	if err != nil {
		return nil, fmt.Errorf("--dir must name a working copy of the templates repository: %w", err)
	}
	return dir, nil
}

func (f *checkoutFlags) deployer() broker.Deployer {
	if f.coa {
		return broker.COA
	}
	return broker.Builtin
}
