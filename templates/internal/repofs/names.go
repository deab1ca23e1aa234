package repofs

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
)

var (
	// PlainName matches the names that an operator may choose for a file or directory.
	PlainName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$`)
	// DigestSuffix matches the digest that stands for an unsuitable id in a deployment's name.
	DigestSuffix = regexp.MustCompile(`x--[0-9a-f]{32}$`)
)

// ShardedName spreads files over 256 directories, which keeps git's trees small.
func ShardedName(id string) string {
	sum := sha256.Sum256([]byte(id))
	return hex.EncodeToString(sum[:1]) + "/" + FileName(id)
}

// FileName is an id where that is a safe, distinct name on any file system,
// case-insensitive ones included, and otherwise "_" and the id's SHA-256.
func FileName(id string) string {
	plain := id != "" && len(id) <= 100
	for i := 0; plain && i < len(id); i++ {
		c := id[i]
		plain = 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || i > 0 && (c == '-' || c == '_')
	}
	if plain {
		return id
	}
	sum := sha256.Sum256([]byte(id))
	return "_" + hex.EncodeToString(sum[:])
}
