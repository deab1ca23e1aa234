package service

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"

	"github.com/epoq-broker/epoq/templates/internal/repofs"
)

const (
	maxDeploymentName = 63 // a DNS label
	maxAlias          = 20
)

var (
	aliasPattern = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`)
	// The director ignores case and some symbols when it compares names, so only
	// ids of this form are sure to give distinct ones.
	canonicalID = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)
	// The manifest is <name>.yml, and pipelines tell other files by these endings.
	fileKind = regexp.MustCompile(`-(operators|vars|tpl)$`)
)

// DeploymentName returns the name of a new instance's deployment: the
// Prefix and the id. An id that would not make a legal and distinct BOSH name is
// replaced by its digest. So is one that looks like a digest, so that no id can
// be chosen to take another's name, and one that would give the manifest the
// name of another kind of file.
func (s *Service) DeploymentName(id string) string {
	name := s.Prefix() + id
	likeVariant := s.Alias == s.Model && s.Plan(id) != nil
	misleading := repofs.DigestSuffix.MatchString(id) || fileKind.MatchString(id) || likeVariant
	if len(name) <= maxDeploymentName && canonicalID.MatchString(id) && !misleading {
		return name
	}
	sum := sha256.Sum256([]byte(id))
	return fmt.Sprintf("%sx--%x", s.Prefix(), sum[:16])
}

// Prefix returns what the names of the service's deployments start with.
func (s *Service) Prefix() string { return s.Alias + cmp.Or(s.Separator, "_") }
