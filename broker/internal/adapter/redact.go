package adapter

import (
	"strings"
	"unicode"

	"gopkg.in/yaml.v3"

	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// maxQuoted is how many characters of an adapter's text are passed on.
const maxQuoted = 2000

// AddSecrets adds those that a run may print, and that CredHub does not have: the
// program's own environment, and passwords that the manifest has in clear.
func (p *Program) AddSecrets(secrets *record.Redaction, d Deployment) {
	for name, value := range p.Env {
		addValue(secrets, name, value)
	}
	var manifest yaml.Node
	_ = yaml.Unmarshal(d.Manifest, &manifest) // the director has parsed it
	addPasswords(secrets, &manifest)
}

func addValue(secrets *record.Redaction, name, value string) {
	if service.IsPasswordName(name) {
		secrets.AddPassword(value)
	}
	secrets.AddVariable(value)
}

func addPasswords(secrets *record.Redaction, node *yaml.Node) {
	for n, child := range node.Content {
		addPasswords(secrets, child)
		isValue := node.Kind == yaml.MappingNode && n%2 == 1
		if !isValue || !service.IsPasswordName(node.Content[n-1].Value) {
			continue
		}
		if child.Alias != nil {
			child = child.Alias
		}
		if !reference.MatchString(child.Value) {
			secrets.AddPassword(child.Value)
		}
	}
}

// Quote returns the end of a text, where a program says why it has failed, with no secrets and no control characters.
func Quote(secrets *record.Redaction, text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' {
			return ' '
		}
		return r
	}, secrets.Apply(text))
	characters := []rune(strings.TrimSpace(text))
	if extra := len(characters) - maxQuoted; extra > 0 {
		return "…" + string(characters[extra:])
	}
	return string(characters)
}
