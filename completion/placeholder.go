package completion

import "bytes"

// PlaceholderHead starts a file that has only the name and the marker of a manifest.
const PlaceholderHead = "# The manifest of this epoq is not available.\n"

// IsPlaceholder reports whether a file stands in for a manifest, and so says nothing of its machines.
func IsPlaceholder(manifest []byte) bool { return bytes.HasPrefix(manifest, []byte(PlaceholderHead)) }
