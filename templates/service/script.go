package service

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/epoq-broker/epoq/templates/record"
)

// DatabaseVariable is the variable of a script that says where the instance's database is.
const DatabaseVariable = "database"

// scriptKeys are the keys of the variables that only a script has. The user is made for one run of it.
var scriptKeys = map[string][]string{
	DatabaseVariable: {"admin.password", "admin.username", "ca_cert", "host", "name", "owner", "port"},
	BindingVariable:  {"password", "username"},
}

// A Script is a command for bash, with ((variables)). Its other double brackets are the shell's.
type Script string

// Variables returns the names of the script's variables, each once.
func (s Script) Variables() []string {
	return slices.Compact(slices.Sorted(slices.Values(placeholdersIn(string(s)))))
}

// Template returns the script's variables as a template for Fill, by their names. It leaves out those of the database and its user.
func (s Script) Template() map[string]any {
	template := map[string]any{}
	for _, name := range s.Variables() {
		if first, _, _ := strings.Cut(name, "."); scriptKeys[first] == nil {
			template[name] = "((" + name + "))"
		}
	}
	return template
}

// NeedsUser reports whether the script logs in as a user of its own.
func (s Script) NeedsUser() bool { return s.uses(BindingVariable) }

// NeedsDatabase reports whether the script names any part of the instance's database.
func (s Script) NeedsDatabase() bool { return s.uses(DatabaseVariable) || s.NeedsUser() }

func (s Script) uses(variable string) bool {
	return slices.ContainsFunc(s.Variables(), func(name string) bool { return strings.HasPrefix(name, variable+".") })
}

// With returns the script with the values of its variables, by their names. No value is put into the script's own
// text: each is a shell variable, set beforehand. So wherever it is used, it is one word and never code.
func (s Script) With(values map[string]any) (string, error) {
	quoted, err := s.singleQuoted()
	if err != nil {
		return "", err
	}
	names := s.Variables()
	var script strings.Builder
	for n, name := range names {
		text, err := AsText(values[name], name)
		if err != nil {
			return "", err
		}
		word, err := syntax.Quote(text, syntax.LangBash)
		if err != nil {
			return "", fmt.Errorf("((%s)) has a character that no shell can take", name)
		}
		fmt.Fprintf(&script, "epoq_value_%d=%s\n", n, word)
	}
	done := 0
	for _, match := range record.Placeholder.FindAllStringSubmatchIndex(string(s), -1) {
		// This form is one word with or without double quotes around it, and in a here-document.
		use := fmt.Sprintf(`${epoq_value_%[1]d+"$epoq_value_%[1]d"}`, slices.Index(names, string(s[match[2]:match[3]])))
		if quoted[match[0]] {
			use = "'" + use + "'"
		}
		script.WriteString(string(s[done:match[0]]) + use)
		done = match[1]
	}
	return script.String() + string(s[done:]), nil
}

func (s Script) check() error {
	for _, name := range s.Variables() {
		if strings.Contains(string(s), "$(("+name+"))") {
			return fmt.Errorf("$((%s)) may be arithmetic or a variable: write $(( %[1]s )), or leave out the $", name)
		}
	}
	_, err := s.singleQuoted()
	return err
}

// singleQuoted parses the script, and returns the offsets of the variables that stand in single quotes.
func (s Script) singleQuoted() (quoted map[int]bool, err error) {
	// Each variable stands in as a shell's of the same length.
	plain := record.Placeholder.ReplaceAllStringFunc(string(s), func(variable string) string { return "${" + strings.Repeat("v", len(variable)-3) + "}" })
	file, err := syntax.NewParser().Parse(strings.NewReader(plain), "")
	if err != nil {
		return nil, fmt.Errorf("is no command for bash: %w", err)
	}
	quoted, expanded := map[int]bool{}, map[int]bool{}
	variables := record.Placeholder.FindAllStringIndex(string(s), -1)
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.ParamExp:
			expanded[int(node.Pos().Offset())] = true
		case *syntax.SglQuoted:
			for _, at := range variables {
				inside := int(node.Pos().Offset()) < at[0] && at[0] < int(node.End().Offset())
				quoted[at[0]] = quoted[at[0]] || inside && !node.Dollar
			}
		}
		return true
	})
	for _, at := range variables {
		if !expanded[at[0]] && !quoted[at[0]] {
			err = errors.Join(err, fmt.Errorf("%s stands where the shell takes no value: in a comment, after a backslash, in $'…' or in a quoted here-document", s[at[0]:at[1]]))
		}
	}
	return quoted, err
}
