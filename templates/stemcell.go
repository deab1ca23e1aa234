package templates

import (
	"bytes"
	"cmp"
	"io/fs"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/epoq-broker/epoq/templates/internal/repofs"
)

// Stemcells reads which stemcells manifests name, once for each version of a
// file. The zero value is ready, and safe for concurrent use.
type Stemcells struct{ manifests repofs.Memo[string] }

// Of returns the stemcells of the manifest at a path, as "os/version, ...".
// It is empty when the manifest is missing, cannot be read or names none.
func (s *Stemcells) Of(secrets fs.FS, path string) string {
	names, _, _ := s.manifests.Parse(secrets, path, func(manifest []byte) (string, error) {
		// Parsing the whole takes far longer, and is needed if the section uses an anchor from elsewhere.
		if names := stemcellsIn(Section(manifest, "stemcells")); names != "" {
			return names, nil
		}
		return stemcellsIn(manifest), nil
	})
	return names
}

// Section cuts a top-level key out of a manifest in block style, or is nil.
func Section(manifest []byte, key string) []byte {
	start := bytes.Index(manifest, []byte("\n"+key+":")) + 1
	if start == 0 || bytes.Contains(manifest[:start], []byte("\n---")) { // the latter may be in a second document
		return nil
	}
	end := start
	for line := range bytes.Lines(manifest[start:]) {
		if end > start && strings.IndexByte(" -#\r\n", line[0]) < 0 {
			break
		}
		end += len(line)
	}
	return manifest[start:end]
}

func stemcellsIn(document []byte) string {
	var manifest struct {
		Stemcells []struct{ OS, Name, Version string }
	}
	if yaml.Unmarshal(document, &manifest) != nil {
		return ""
	}
	var names []string
	for _, stemcell := range manifest.Stemcells {
		if name := cmp.Or(stemcell.OS, stemcell.Name) + "/" + stemcell.Version; !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}
