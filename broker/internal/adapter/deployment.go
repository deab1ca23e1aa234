package adapter

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/operators/manifests"
)

// A Deployment is what an adapter is told of an instance.
type Deployment struct {
	Name     string
	IPs      map[string][]string // by instance group
	Manifest []byte
	// Secrets has the value of each variable, by its reference as the manifest spells it: "((admin.password))".
	Secrets map[string]string
}

// A Director has the questions that are put to one. They are nil if none is configured.
type Director struct {
	IPs      func(ctx context.Context, deployment string) (map[string][]string, error)
	Manifest func(ctx context.Context, deployment string) ([]byte, error)
}

// Describe returns a deployment without its Secrets.
func (d Director) Describe(ctx context.Context, name string) (Deployment, error) {
	manifest, err := d.Manifest(ctx, name)
	if err != nil {
		return Deployment{}, err
	}
	if len(manifest) == 0 {
		return Deployment{}, fmt.Errorf("the director has no manifest of %s", name)
	}
	ips, err := d.IPs(ctx, name)
	return Deployment{Name: name, IPs: ips, Manifest: manifest}, err
}

var reference = regexp.MustCompile(`\(\( ?!?([^()\s]+) ?\)\)`)

// SecretsIn returns the Secrets of a manifest. read returns a variable's deployed value, and its errors are
// passed on: an adapter could take a secret that is left out for an empty password.
func SecretsIn(manifest []byte, read func(name string) (any, error)) (map[string]string, error) {
	used := manifests.Unfilled(manifest) // which leaves out comments, and the earlier values in the marker
	secrets, values := map[string]string{}, map[string]any{}
	for _, match := range reference.FindAllStringSubmatch(string(manifest), -1) {
		if !slices.Contains(used, match[1]) {
			continue
		}
		path := strings.Split(match[1], ".")
		name := path[0]
		var err error
		if values[name] == nil {
			if values[name], err = read(name); err != nil {
				return nil, err
			}
		}
		if secrets[match[0]], err = textAt(values[name], path[1:]); err != nil {
			return nil, lifecycle.SetupError{Cause: fmt.Errorf("%s in the manifest: %w", match[0], err)}
		}
	}
	return secrets, nil
}

// textAt returns a part of a value: a string as it is, and anything else as JSON.
func textAt(value any, keys []string) (string, error) {
	for _, key := range keys {
		object, _ := value.(map[string]any)
		var has bool
		if value, has = object[key]; !has {
			return "", fmt.Errorf("CredHub's value has no key %q", key)
		}
	}
	if text, isText := value.(string); isText {
		return text, nil
	}
	text, err := json.Marshal(value)
	return string(text), err
}
