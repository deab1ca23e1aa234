package main

import "github.com/spf13/cobra"

func (c *cli) importCommands() []*cobra.Command { return nil }
