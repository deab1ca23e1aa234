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
	command := &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  epoq version --json",
		Args:    takes(),
		RunE: c.runs(func(context.Context, []string) error {
			if c.json {
				return printJSON(c.stdout, map[string]string{"version": currentVersion(), "go": runtime.Version()})
			}
			fmt.Fprintf(c.stdout, "epoq %s (%s)\n", currentVersion(), runtime.Version())
			return nil
		}),
	}
	c.jsonFlag(command)
	return command
}
