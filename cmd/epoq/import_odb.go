package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/config"
	"github.com/epoq-broker/epoq/cmd/epoq/internal/odb"
	"github.com/epoq-broker/epoq/cmd/epoq/internal/scaffold"
	"github.com/epoq-broker/epoq/operators/director"
)

func (c *cli) importODBCommand() *cobra.Command {
	var out, directorName string
	command := &cobra.Command{
		Use:   "odb BROKER.yml --out DIR",
		Short: "Turn an on-demand broker's configuration into a service file and a model",
		Long: `Turn an on-demand broker's configuration into a service file and a model.

BROKER.yml is /var/vcap/jobs/broker/config/broker.yml on that broker's VM. The
service file gets its ids, plans, quotas and errands. The model is drafted from
its deployments, with variables where they differ and for what may be a secret.

It reads them from the director in BROKER.yml, or with --config or --director
from Epoq's own. It changes nothing there, and overwrites no file.`,
		Example: "  epoq import odb broker.yml --out redis",
		Args:    takes("the on-demand broker's configuration"),
	}
	command.RunE = c.runs(func(ctx context.Context, args []string) error {
		if out == "" {
			return usageError{errors.New("odb needs --out DIR, the directory to write to")}
		}
		data, err := os.ReadFile(args[0])
		if err != nil {
			return fmt.Errorf("reading the broker's configuration: %w", err)
		}
		source := odbSource{root: config.DefaultRoot}
		if source.broker, err = odb.ReadConfig(args[0], data); err != nil {
			return err
		}
		if command.Flags().Changed("config") || directorName != "" {
			if err := c.useOwnDirectors(&source, directorName); err != nil {
				return err
			}
		}
		return c.importODB(ctx, source, out)
	})
	command.Flags().StringVar(&out, "out", "", "write the files under `DIR`")
	command.Flags().StringVar(&directorName, "director", "", "read the deployments from the director of this `NAME` in Epoq's configuration")
	c.jsonFlag(command)
	return command
}

// An odbSource is what an import reads. With no directors of Epoq's it has the broker's own.
type odbSource struct {
	broker    *odb.Config
	directors []*director.Client
	root      string
}

func (c *cli) useOwnDirectors(source *odbSource, name string) error {
	s, err := c.open()
	if err != nil {
		return err
	}
	directors, err := s.directorsNamed(name)
	if err != nil {
		return err
	}
	for _, d := range directors {
		if d.client != nil {
			source.directors = append(source.directors, d.client)
		}
	}
	source.root = s.config.Git.Root
	if name != "" {
		return s.requireAddresses(directors, "to read its deployments")
	}
	return nil
}

func (s odbSource) manifests(ctx context.Context) (map[string][]byte, error) {
	if len(s.directors) == 0 {
		own, err := s.broker.Director()
		if err != nil {
			return nil, err
		}
		s.directors = append(s.directors, own)
	}
	return odb.Manifests(ctx, s.directors)
}

// importODB writes the service file even if there is no model to draft, and then fails.
func (c *cli) importODB(ctx context.Context, source odbSource, out string) error {
	manifests, unread := source.manifests(ctx)
	result, err := source.broker.Convert(manifests, source.root)
	if err == nil {
		err = scaffold.WriteNew(out, result.Files)
	}
	if err != nil {
		return err
	}
	if c.json {
		err = printJSON(c.stdout, result)
	} else {
		fmt.Fprint(c.stdout, printable(describeODBImport(result, out)))
	}
	if err != nil || len(result.DraftedFrom) > 0 {
		return err
	}
	if unread == nil {
		unread = errors.New("the director has no deployment of this broker's that is not adopted yet")
	}
	return fmt.Errorf("no model was drafted: %w. Write one, or import again into another directory", unread)
}

func describeODBImport(result *odb.Import, out string) string {
	var text strings.Builder
	text.WriteString("Written:\n")
	for _, file := range result.Files {
		fmt.Fprintf(&text, "  %s\n", filepath.Join(out, file.Path))
	}
	if n := len(result.DraftedFrom); n > 0 {
		fmt.Fprintf(&text, "\nThe model is drafted from %s. What is the same in all of them was judged by its looks, so read it for secrets.\n", count(n, "deployment"))
	}
	describeVariables(&text, "\nThese are variables in CredHub. An adopted instance keeps its value, and a new one gets a random one:\n", result.Generated)
	describeVariables(&text, "\nThese differ within a plan, and are tenants' parameters. Add any other that the adapter took:\n", result.Parameters)
	describeUnused(&text, "\nNot used:\n", result.Unused)
	if len(result.Notes) > 0 {
		fmt.Fprintf(&text, "\nMind:\n  - %s\n", strings.Join(result.Notes, "\n  - "))
	}
	fmt.Fprintf(&text, "\nNext, commit the files to the templates repository, and run:\n  epoq adopt --service %s --dry-run\n", result.Service)
	return text.String()
}

func describeVariables(text *strings.Builder, heading string, variables []odb.Variable) {
	var rows [][]string
	for _, v := range variables {
		rows = append(rows, []string{v.Name, v.Path})
	}
	if len(rows) > 0 {
		text.WriteString(heading)
		printRows(text, "  ", rows)
	}
}
