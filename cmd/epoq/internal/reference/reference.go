// Package reference writes the parts of the manual that the code already knows: the commands, the
// conditions, and the keys of service files and of epoq.yml, which it also gives as JSON Schemas
// for editors. A test in cmd/epoq compares them with docs/, and `make docs` has it write them.
package reference

import (
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"strings"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/config"
	"github.com/epoq-broker/epoq/templates/service"
)

// marker ends the part of a page that people write.
const marker = "<!-- `make docs` writes the rest of this page from the code. -->\n"

var (
	serviceFile   = document{title: "A service file of Epoq", root: reflect.TypeFor[service.Service](), notes: serviceNotes}
	configuration = document{title: "epoq.yml", root: reflect.TypeFor[config.Config](), notes: configNotes, expands: true}
)

// Files returns what the generated files of docs should hold, by their paths in it.
func Files(docs fs.FS, epoq *cobra.Command) (map[string]string, error) {
	serviceSchema, serviceErr := serviceFile.schema()
	configSchema, configErr := configuration.schema()
	if err := errors.Join(serviceErr, configErr); err != nil {
		return nil, err
	}
	files := map[string]string{}
	for path, s := range map[string]*schema{"service.schema.json": serviceSchema, "epoq.schema.json": configSchema} {
		text, err := s.encode()
		if err != nil {
			return nil, err
		}
		files[path] = text
	}
	for path, generated := range map[string]string{
		"reference/commands.md":      commands(epoq),
		"reference/conditions.md":    conditions(),
		"reference/configuration.md": keys(configSchema),
		"reference/service-files.md": keys(serviceSchema),
	} {
		page, err := fs.ReadFile(docs, path)
		if err != nil {
			return nil, err
		}
		written, _, found := strings.Cut(string(page), marker)
		if !found {
			return nil, fmt.Errorf("%s has lost its line %s", path, marker)
		}
		files[path] = written + marker + "\n" + generated
	}
	return files, nil
}

// plain keeps Markdown from reading a help text's signs as its own. Code in backquotes stays.
func plain(text string) string {
	parts := strings.Split(text, "`")
	for i := 0; i < len(parts); i += 2 {
		parts[i] = markdownSigns.Replace(parts[i])
	}
	return strings.Join(parts, "`")
}

var markdownSigns = strings.NewReplacer("<", `\<`, "*", `\*`, "|", `\|`)
