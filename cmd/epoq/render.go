package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/config"
	"github.com/epoq-broker/epoq/gitstore"
)

func (c *cli) renderCommand() *cobra.Command {
	var overPath string
	var does []string
	command := &cobra.Command{
		Use:   "render ID",
		Short: "Print an instance's manifest",
		Long: `Print the manifest for an instance's desired state, as the pipeline would deploy it.

With --over it prints nothing and exits 1 if the director's manifest is another's,
was changed by hand, or is missing for an instance that has been deployed, or if
the deploy may lose data.

With pipeline.kind external it checks for a loss of data even without --over. It
also fails while the pending deploy has pre_upgrade or recreate, unless --does names
that. So a script that knows neither reports no success for what it has left out.`,
		Example: `  epoq render 7c1d6f0e-2b4a-4c57-9d3e-5a8b1f0c9e21 > manifest.yml
  epoq render "$id" --over deployed.yml > manifest.yml`,
		Args: takes("an instance ID"),
	}
	command.RunE = c.runs(func(ctx context.Context, args []string) error {
		if n := slices.IndexFunc(does, func(part string) bool { return part != "pre_upgrade" && part != "recreate" }); n >= 0 {
			return usageError{fmt.Errorf("--does takes pre_upgrade and recreate, and not %.40q", does[n])}
		}
		s, err := c.open()
		if err != nil {
			return err
		}
		if err := c.findInstances(ctx, s, args); err != nil {
			return err
		}
		d, err := s.directorOf(ctx, args[0])
		if err != nil {
			return err
		}
		var manifest, held []byte
		switch {
		case command.Flags().Changed("over"):
			if held, err = readManifest(overPath); err == nil || errors.Is(err, errEmpty) {
				manifest, err = d.ci.RenderOver(ctx, args[0], held)
			}
		case s.config.Pipeline.Kind == config.External:
			manifest, err = d.ci.RenderGuarded(ctx, args[0])
		default:
			manifest, err = d.ci.Render(ctx, args[0])
		}
		if err == nil && s.config.Pipeline.Kind == config.External {
			err = d.checkDoes(ctx, args[0], does)
		}
		if err != nil {
			return err
		}
		if c.json {
			return printJSON(c.stdout, map[string]string{"instance_id": args[0], "manifest": string(manifest)})
		}
		_, err = c.stdout.Write(manifest)
		return err
	})
	command.Flags().StringVar(&overPath, "over", "", "check it against the director's manifest in `FILE`, which is empty if there is none (- for standard input)")
	command.Flags().StringSliceVar(&does, "does", nil, "the caller does these `PARTS` of pending work: pre_upgrade, recreate")
	c.jsonFlag(command)
	return command
}

// checkDoes refuses a pending deploy that has a part which the caller does not do.
func (d *wiredDirector) checkDoes(ctx context.Context, id string, does []string) error {
	work, err := d.ci.Pending(ctx)
	if errors.Is(err, gitstore.ErrUnavailable) { // any other is about another instance: this one has been rendered
		return err
	}
	for _, w := range work {
		for part, needed := range map[string]bool{"pre_upgrade": w.PreUpgrade != nil, "recreate": w.Recreate} {
			if w.InstanceID == id && needed && !slices.Contains(does, part) {
				return fmt.Errorf("the pending deploy of %s has %s, which `epoq pending --json` shows: have the pipeline do that, and say so with --does %[2]s", w.Deployment, part)
			}
		}
	}
	return nil
}
