// Package examples embeds the example services, so that `epoq init` and
// `epoq demo` use the very files that the manual shows.
package examples

import "embed"

// Files has a directory for each example, laid out as a templates repository.
//
//go:embed mysql nested-broker postgres redis
var Files embed.FS
