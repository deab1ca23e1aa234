package adapter

import (
	"errors"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// WithFilled returns the deployment with the values of some variables in its manifest,
// for an adapter that wrote them there in clear. The others stay as references.
func (d Deployment) WithFilled(names []string) (Deployment, error) {
	if len(names) == 0 {
		return d, nil
	}
	var manifest yaml.Node
	err := yaml.Unmarshal(d.Manifest, &manifest)
	if err == nil {
		d.fill(&manifest, names)
		d.Manifest, err = yaml.Marshal(&manifest)
	}
	if err != nil { // the library's message may quote a password
		return d, errors.New("the director's manifest cannot be read as YAML")
	}
	return d, nil
}

func (d Deployment) fill(node *yaml.Node, names []string) {
	for _, child := range node.Content {
		d.fill(child, names)
	}
	filled := reference.ReplaceAllStringFunc(node.Value, func(text string) string {
		name, _, _ := strings.Cut(reference.FindStringSubmatch(text)[1], ".")
		if value, known := d.Secrets[text]; known && slices.Contains(names, name) {
			return value
		}
		return text
	})
	if filled != node.Value {
		node.Value, node.Tag, node.Style = filled, "!!str", yaml.DoubleQuotedStyle
	}
}
