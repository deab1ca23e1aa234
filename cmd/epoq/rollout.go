package main

import "github.com/spf13/cobra"

func (c *cli) rolloutCommands() []*cobra.Command { return nil }
