package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/coab"
	"github.com/epoq-broker/epoq/cmd/epoq/internal/scaffold"
)

func (c *cli) importCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "import",
		Short:   "Make a configuration from another broker's",
		Example: "  epoq import coab manifest.yml --out redis-broker\n  epoq import odb broker.yml --out redis",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("import needs the kind of broker: epoq import coab MANIFEST --out DIR, or epoq import odb BROKER.yml --out DIR")
		},
	}
	command.AddCommand(c.importCOABCommand(), c.importODBCommand())
	return command
}

func (c *cli) importCOABCommand() *cobra.Command {
	var out string
	command := &cobra.Command{
		Use:   "coab MANIFEST --out DIR",
		Short: "Turn COAB's Cloud Foundry manifest into epoq.yml and service files",
		Long: `Turn COAB's Cloud Foundry manifest into epoq.yml and service files.

It writes DIR/epoq.yml and DIR/services/<name>.yml, or with several COAB
applications the same under DIR/<application>/ for each. Passwords become
${NAME} references. It overwrites nothing, and contacts nothing.`,
		Example: "  cf create-app-manifest redis-broker -p coab.yml\n  epoq import coab coab.yml --out redis-broker",
		Args:    takes("COAB's manifest"),
		RunE: c.runs(func(_ context.Context, args []string) error {
			if out == "" {
				return usageError{errors.New("coab needs --out DIR, the directory to write to")}
			}
			data, err := os.ReadFile(args[0])
			if err != nil {
				return fmt.Errorf("reading the manifest: %w", err)
			}
			result, err := coab.Read(args[0], data)
			if err == nil {
				err = result.Write(out)
			}
			if err != nil {
				return err
			}
			if c.json {
				return printJSON(c.stdout, result)
			}
			fmt.Fprint(c.stdout, printable(describeImport(result, out)))
			return nil
		}),
	}
	command.Flags().StringVar(&out, "out", "", "write the files under `DIR`")
	c.jsonFlag(command)
	return command
}

func describeImport(result *coab.Import, out string) string {
	var text strings.Builder
	if n := len(result.Brokers); n > 1 {
		fmt.Fprintf(&text, "The manifest has %d COAB applications, and each gets its own directory. An Epoq writes to one\n"+
			"instances branch and answers as one broker, so run one `epoq serve` in place of each.\n\n", n)
	}
	for _, broker := range result.Brokers {
		fmt.Fprintf(&text, "%s, with instances on the branch %s\n\nWritten:\n", broker.Application, broker.Branch)
		for _, file := range broker.Files {
			fmt.Fprintf(&text, "  %s\n", filepath.Join(out, file.Path))
		}
		text.WriteString("\nSet these variables wherever Epoq runs:\n")
		for _, variable := range broker.Variables {
			fmt.Fprintf(&text, "  %-23s to %s\n", variable.Name, variable.From)
		}
		describeUnused(&text, "\nNot used:\n", broker.Unused)
		if len(broker.Notes) > 0 {
			fmt.Fprintf(&text, "\nMind:\n  - %s\n", strings.Join(broker.Notes, "\n  - "))
		}
		fmt.Fprintf(&text, "\nNext, commit services/ to the branch %s of the templates repository, and run:\n  epoq check --config %s\n\n",
			broker.ModelsBranch, scaffold.ShellWord(filepath.Join(out, broker.Files[0].Path)))
	}
	describeUnused(&text, "Also not used:\n", result.Unused)
	return strings.TrimSpace(text.String()) + "\n"
}

// describeUnused lists unused keys. Consecutive keys with the same reason share one line for it.
func describeUnused(text *strings.Builder, heading string, unused []scaffold.Unused) {
	for i, entry := range unused {
		if i == 0 {
			text.WriteString(heading)
		}
		fmt.Fprintf(text, "  %s\n", entry.Key)
		if i+1 == len(unused) || unused[i+1].Reason != entry.Reason {
			fmt.Fprintf(text, "      (%s)\n", entry.Reason)
		}
	}
}
