package main

import (
	"context"

	"github.com/spf13/cobra"
)

func (c *cli) renderCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:     "render ID",
		Short:   "Print an instance's manifest",
		Long:    "Print the manifest for an instance's desired state, as the pipeline would deploy it.",
		Example: "  epoq render 7c1d6f0e-2b4a-4c57-9d3e-5a8b1f0c9e21 > manifest.yml",
		Args:    takes("an instance ID"),
		RunE: c.action(func(ctx context.Context, args []string) error {
			s, err := c.open()
			if err != nil {
				return err
			}
			manifest, err := s.pipeline.Render(ctx, args[0])
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(c.stdout, map[string]string{"instance_id": args[0], "manifest": string(manifest)})
			}
			_, err = c.stdout.Write(manifest)
			return err
		}),
	}
	jsonFlag(command, &asJSON)
	return command
}
