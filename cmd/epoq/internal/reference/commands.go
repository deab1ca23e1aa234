package reference

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func commands(root *cobra.Command) string {
	leaves := leavesOf(root)
	common := commonFlags(leaves)
	var page strings.Builder
	page.WriteString("## Common flags\n\nEvery command takes the first two.\n\n")
	root.PersistentFlags().VisitAll(func(f *pflag.Flag) { page.WriteString(explain(f)) })
	for _, name := range slices.Sorted(maps.Keys(common)) {
		page.WriteString(common[name])
	}
	for _, command := range leaves {
		page.WriteString(section(command, common))
	}
	return page.String()
}

// commonFlags explains, by name, the flags that three or more commands have, all in the same sense.
func commonFlags(commands []*cobra.Command) map[string]string {
	senses := map[string][]string{}
	for _, command := range commands {
		for _, f := range flagsOf(command) {
			senses[f.Name] = append(senses[f.Name], explain(f))
		}
	}
	common := map[string]string{}
	for name, all := range senses {
		if len(all) >= 3 && len(slices.Compact(all)) == 1 {
			common[name] = all[0]
		}
	}
	return common
}

func section(command *cobra.Command, common map[string]string) string {
	text := "\n## " + command.CommandPath() + "\n\n"
	if _, arguments, found := strings.Cut(command.Use, " "); found {
		text += "```\n" + command.CommandPath() + " " + strings.ReplaceAll(arguments, "\n  ", "\n") + "\n```\n\n"
	}
	text += plain(command.Short) + "."
	var own, shared []string
	for _, f := range flagsOf(command) {
		if common[f.Name] == "" {
			own = append(own, explain(f))
		} else {
			shared = append(shared, "`--"+f.Name+"`")
		}
	}
	if shared != nil {
		text += " Takes " + strings.Join(shared, ", ") + "."
	}
	if own != nil {
		return text + "\n\n" + strings.Join(own, "")
	}
	return text + "\n"
}

// leavesOf returns the commands that do something, and not those that only group others.
func leavesOf(command *cobra.Command) (leaves []*cobra.Command) {
	if !command.HasSubCommands() {
		return []*cobra.Command{command}
	}
	for _, sub := range command.Commands() {
		leaves = append(leaves, leavesOf(sub)...)
	}
	return leaves
}

func flagsOf(command *cobra.Command) (flags []*pflag.Flag) {
	command.LocalNonPersistentFlags().VisitAll(func(f *pflag.Flag) { flags = append(flags, f) })
	return flags
}

func explain(f *pflag.Flag) string {
	value, usage := pflag.UnquoteUsage(f)
	line := fmt.Sprintf("- `%s`: %s", strings.TrimSpace("--"+f.Name+" "+value), plain(usage))
	switch f.DefValue {
	case "", "0", "0s", "false", "[]":
		return line + "\n"
	}
	return line + " (default `" + f.DefValue + "`)\n"
}
