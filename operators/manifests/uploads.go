package manifests

import "strings"

// WhyNotUploaded says why the director cannot fetch and check a release or a stemcell by itself, or returns "".
func WhyNotUploaded(url, checksum string) string {
	switch {
	case strings.Contains(url+checksum, "(("):
		return "its url or sha1 has a variable that no file supplies"
	case !strings.HasPrefix(url, "https://") && !strings.HasPrefix(url, "http://"):
		return "its url is not the http or https address of a tarball"
	case checksum == "":
		return "it has no sha1"
	}
	return ""
}
