package service

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/templates/record"
)

// SecretPaths returns the dotted paths of the secrets among some parameters: all that the
// file lists, and those that are secret by default. The schemas of every plan count, as the
// file has them and as they were frozen for any of versions. A nil service goes by names alone.
func (s *Service) SecretPaths(parameters map[string]any, versions ...record.Values) []string {
	if s == nil {
		s = &Service{}
	}
	if len(parameters) == 0 {
		return slices.Clone(s.SecretParameters)
	}
	search := s.newSecretSearch(versions)
	search.inValue(search.top, parameters)
	paths := slices.Concat(s.SecretParameters, search.paths())
	if s.alsoSecret != nil {
		paths = append(paths, s.alsoSecret.SecretPaths(parameters, versions...)...)
	}
	return paths
}

// BindingSecretPaths is SecretPaths for the parameters of a binding.
func (s *Service) BindingSecretPaths(parameters map[string]any) []string {
	var schemas []Schema
	for _, plan := range s.Catalog.Plans {
		schemas = append(schemas, plan.Schemas.Binding.Create)
	}
	search := s.searchIn(schemas)
	search.inValue(search.top, parameters)
	return slices.Concat(s.SecretParameters, search.paths())
}

// WithSecretsOf returns the service with the secrets of another state of it too, which may be nil.
func (s *Service) WithSecretsOf(other *Service) *Service {
	with := *s
	with.alsoSecret = other
	return &with
}

// SecretByDefault returns, sorted, the dotted paths of the parameters that are secret though
// secret_parameters does not list them. It finds those that a schema names, and those among the
// stored values. "*" stands for any key. Each path may be written into public_parameters as it is.
func (s *Service) SecretByDefault(stored ...record.Values) []string {
	search := s.newSecretSearch(stored)
	search.inSchemas(search.top, nil)
	for _, v := range stored {
		search.inValue(search.top, v.Parameters)
	}
	return search.paths()
}

// HasSecrets reports whether the file lists a secret parameter, or a schema names one.
func (s *Service) HasSecrets() bool { return len(s.SecretParameters)+len(s.SecretByDefault()) > 0 }

// isSecret reports whether a text at a dotted path would be a secret.
func (s *Service) isSecret(path string) bool {
	sample := any("sample")
	for _, key := range slices.Backward(strings.Split(path, ".")) {
		sample = map[string]any{key: sample}
	}
	return liesIn(s.SecretPaths(sample.(map[string]any)), path)
}

// liesIn reports whether a dotted path is one of some paths, or lies inside one.
func liesIn(paths []string, path string) bool {
	return slices.ContainsFunc(paths, func(outer string) bool { return strings.HasPrefix(path+".", outer+".") })
}

// isPublic is liesIn for public_parameters, in which "*" stands for any key.
func (s *Service) isPublic(path string) bool {
	keys := strings.Split(path, ".")
	return slices.ContainsFunc(s.PublicParameters, func(public string) bool {
		outer := strings.Split(public, ".")
		return len(outer) <= len(keys) && slices.EqualFunc(outer, keys[:len(outer)], func(want, key string) bool { return want == key || want == anyKey })
	})
}

func (c *checker) secrets() {
	for n, path := range c.SecretParameters {
		key := fmt.Sprintf("secret_parameters[%d]", n)
		c.parameterPath(path, key)
		first, _, _ := strings.Cut(path, ".")
		c.require(!slices.Contains(reservedKeys, first), key, "%s cannot be secret, since the broker or the platform reads it", first)
	}
	for n, path := range c.PublicParameters {
		key := fmt.Sprintf("public_parameters[%d]", n)
		c.parameterPath(path, key)
		c.require(!liesIn(c.SecretParameters, path), key, "%s is secret by secret_parameters; take it out of one of the lists", path)
	}
	c.usesOfSecrets(func(path string) bool { return liesIn(c.SecretParameters, path) }, "")
}

// usesOfDefaultSecrets is for the review, so that the instances of such a service are still served.
func (c *checker) usesOfDefaultSecrets() {
	c.usesOfSecrets(c.isSecret, "; if it is no secret, list it under public_parameters")
}

// usesOfSecrets finds the keys that need a parameter's value, which git does not have of a secret.
func (c *checker) usesOfSecrets(isSecret func(path string) bool, advice string) {
	for _, path := range slices.Sorted(maps.Keys(c.ParameterRules)) {
		c.require(c.ParameterRules[path] != OnlyIncrease || !isSecret(path), "parameter_rules."+path, "a secret parameter has no order: use %s, or no rule%s", Immutable, advice)
	}
	for _, name := range placeholdersIn(c.DashboardURL) {
		path, isParameter := strings.CutPrefix(name, "parameters.")
		c.require(!isParameter || !isSecret(path), "dashboard_url", "must not show the secret parameter %s%s", path, advice)
	}
}

// secretsHaveParameters finds a misspelt name, which would keep nothing out of git.
func (c *checker) secretsHaveParameters() {
	for n, path := range c.SecretParameters {
		c.inASchema(path, fmt.Sprintf("secret_parameters[%d]", n))
	}
}
