package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by the Makefile.
var version string

func currentVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

func (c *cli) versionCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  epoq version --json",
		Args:    takes(),
		RunE: c.action(func(context.Context, []string) error {
			if asJSON {
				return printJSON(c.stdout, map[string]string{"version": currentVersion(), "go": runtime.Version()})
			}
			fmt.Fprintf(c.stdout, "epoq %s (%s)\n", currentVersion(), runtime.Version())
			return nil
		}),
	}
	jsonFlag(command, &asJSON)
	return command
}
