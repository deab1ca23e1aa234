package bump

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/epoq-broker/epoq/operators/manifests"
)

// A Target is a stemcell or a release, with the version that it is to have.
type Target struct {
	Kind manifests.ArtifactKind
	// Name is a stemcell's operating system.
	Name, Version string
	// URL and SHA1 are those of the new tarball, if they are known. A URL needs a SHA1.
	URL, SHA1 string
}

func (t Target) String() string { return fmt.Sprintf("the %s %s", t.Kind, t.Name) }

// wanted returns what an artifact of a manifest is to become. written is its version as its file spells it.
// A checksum is never kept for another version, and a URL never loses its checksum: the bosh
// CLI would fetch it unchecked. So without a new checksum both go, and upload is the likely URL.
func (t Target) wanted(was manifests.Artifact, written string) (is manifests.Artifact, upload string, _ error) {
	is = was
	is.Version = t.Version
	if t.URL != "" {
		is.URL, is.SHA1 = t.URL, t.SHA1
		return is, "", nil
	}
	if was.Version == t.Version && (t.SHA1 == "" || was.URL == "") {
		return is, "", nil
	}
	if strings.HasPrefix(was.URL, "git+") { // the version says what to take from the repository
		return is, "", nil
	}
	is.URL, is.SHA1 = withVersion(was.URL, written, t.Version), ""
	switch {
	case t.SHA1 != "" && is.URL != "":
		is.SHA1 = t.SHA1
	case t.SHA1 != "" && was.URL != "":
		return is, "", fmt.Errorf("its url does not show the version %s, so the new one cannot be worked out: give --url", written)
	case was.SHA1 != "":
		upload, is.URL = is.URL, ""
	}
	return is, upload, nil
}

// withVersion returns a URL with another version in its path and query, or "" if it shows none there.
func withVersion(url, old, next string) string {
	server := serverOfURL.FindString(url)
	rest := url[len(server):]
	var result strings.Builder
	copied := 0
	for _, found := range regexp.MustCompile(regexp.QuoteMeta(old)).FindAllStringIndex(rest, -1) {
		if !endsInVersion.MatchString(rest[:found[0]]) && !continuesVersion.MatchString(rest[found[1]:]) {
			result.WriteString(rest[copied:found[0]] + next)
			copied = found[1]
		}
	}
	if copied == 0 {
		return ""
	}
	return server + result.String() + rest[copied:]
}

var (
	serverOfURL = regexp.MustCompile(`^\w+://[^/?]*`)
	// 1.2 is not in 11.2, 3.1.2, s1.2, 1.25 or 1.2.3, and is in v1.2 and 1.2.tgz.
	endsInVersion    = regexp.MustCompile(`(\d\.|[0-9A-Za-uw-z]|[A-Za-z]v)$`)
	continuesVersion = regexp.MustCompile(`^(\.\d|[0-9A-Za-z])`)
)

// tarballOf tells the URLs of different files apart, and not those of mirrors.
func tarballOf(url, version string) string {
	file, _, _ := strings.Cut(url, "?")
	return strings.ReplaceAll(path.Base(file), version, "")
}
